"""Runs Stoker and its peers turn about, and prints the medians as Markdown tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from support.storage import storage
from workloads import make_tree

HERE = Path(__file__).parent
SLOW_STORAGE = storage(delay_ms=5)


@dataclass
class Contender:
    label: str
    loader: str
    arguments: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)
    # Each round then starts a new process, with nothing cached.
    first_epoch: bool = False


def stoker(cache, note="", **more):
    arguments = {"cache": cache} | more.pop("arguments", {})
    return Contender(f"Stoker, {cache}{note}", "stoker", arguments, **more)


TORCH, DALI = Contender("torch DataLoader", "torch"), Contender("DALI", "dali")
UNCACHED = [TORCH, DALI, stoker("none"), stoker("index")]
FIRST = [stoker(cache, ", first epoch", first_epoch=True) for cache in ("index", "auto")]
OTHERS = [
    Contender("SPDL", "spdl"),
    stoker("encoded"),
    Contender("FFCV, JPEG", "ffcv", {"mode": "jpg"}),
    stoker("auto"),
    Contender("FFCV, raw", "ffcv", {"mode": "raw"}),
]
ONE_LINE = Contender("Stoker, one line changed, none", "torch", {"one_line": {"cache": "none"}})


def in_python(workers):
    arguments = {"with_lambda": True, "num_workers": workers}
    stokers = Contender(
        "Stoker, in Python", "torch", arguments | {"one_line": {"execution": "python"}}
    )
    return [Contender(TORCH.label, "torch", arguments), stokers]


# For each case: the workload, the files, and who runs. Ratios are to the first of those.
CASES = {
    "train": ("train", "photos", [*UNCACHED, *FIRST, *OTHERS]),
    "eval": ("eval", "photos", [*UNCACHED, stoker("auto")]),
    "mnist": ("mnist", "mnist", [TORCH, stoker("none")]),
    "modern": ("modern", "photos", [TORCH, ONE_LINE, stoker("auto")]),
    "simclr": ("simclr", "photos", [TORCH, stoker("none")]),
    "shards": ("train", "shards", [TORCH, ONE_LINE, stoker("none", ", from tar shards")]),
    "tokens": ("tokens", "tokens", [Contender("NumPy memmap", "memmap"), stoker("none")]),
    "lambda": ("train", "photos", in_python(2)),
    "lambda-small": ("small", "mnist", in_python(2)),
    "lambda-small-0": ("small", "mnist", in_python(0)),
    "420": ("train", "420", [*UNCACHED, stoker("auto")]),
    "12mp": ("train", "12mp", UNCACHED),
    "threads": (
        "train",
        "photos",
        [stoker("none", f", {n} thread(s)", arguments={"threads": n}) for n in (1, 2)],
    ),
    "storage": (
        "train",
        "photos",
        [stoker("index"), stoker("index", ", 5 ms per open and read", variables=SLOW_STORAGE)],
    ),
}


def python_for(loader):
    """Peers that PyPI cannot give this machine have environments of their own."""
    if loader in ("stoker", "torch", "memmap"):
        return Path(sys.executable)
    return Path(os.environ.get("STOKER_PEERS", "absent")) / loader / "bin/python"


class Runner:
    def __init__(self, process):
        self.process = process
        self.read_answer()

    def read_answer(self):
        return int(self.process.stdout.readline())

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.family())

    def epoch(self):
        """Samples per second, and CPU seconds per sample."""
        began, cpu = time.perf_counter(), self.cpu_seconds()
        print(file=self.process.stdin, flush=True)
        samples = self.read_answer()
        return samples / (time.perf_counter() - began), (self.cpu_seconds() - cpu) / samples

    def settle(self):
        """Waits for prefetching to end, so that it takes nothing from the next contender."""
        before = -1
        while (now := self.cpu_seconds()) - before > 0.03:
            before = now
            time.sleep(0.3)

    def daemon_megabytes(self):
        """All but the rings."""
        for process in self.family():
            if process.name() == "stokerd":
                maps = process.memory_maps()
                return sum(m.rss for m in maps if "stoker-ring" not in m.path) / 1e6
        return None


@contextmanager
def running(contender, workload, root):
    command = [python_for(contender.loader), HERE / "contenders.py", contender.loader, workload]
    command += [root, json.dumps(contender.arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = os.environ | contender.variables
    if contender.loader in ("spdl", "ffcv"):
        # pip does not tell their extensions where conda keeps its libraries.
        variables["LD_LIBRARY_PATH"] = str(command[0].parents[1] / "lib")
    with subprocess.Popen(command, env=variables, **pipes) as process:
        yield Runner(process)


def take_turn(contender, runner, is_first_round):
    # An epoch just before the timed one uses up what was prefetched while others ran. The others
    # prefetch nothing across epochs, and need that one only to warm up.
    prefetches = contender.loader in ("stoker", "dali") or contender is ONE_LINE
    if not contender.first_epoch and (is_first_round or prefetches):
        runner.epoch()
    result = runner.epoch()
    runner.settle()
    return *result, runner.daemon_megabytes()


def measure(workload, root, contenders, rounds):
    results = {contender.label: [] for contender in contenders}
    with ExitStack() as lasting:
        runners = {}
        for number in range(rounds):
            for contender in contenders:
                with ExitStack() as passing:
                    if number == 0 or contender.first_epoch:
                        stack = passing if contender.first_epoch else lasting
                        runners[contender.label] = stack.enter_context(
                            running(contender, workload, root)
                        )
                    results[contender.label].append(
                        take_turn(contender, runners[contender.label], number == 0)
                    )
    return results


def report(case, results):
    print(f"\n### {case}\n")
    print("| Loader | samples/s | Ratio (range) | CPU ms per sample | Daemon MB |")
    print("|---|--:|--:|--:|--:|")
    base = [rate for rate, *_ in next(iter(results.values()))]
    for label, rounds in results.items():
        rates, cpu, memory = zip(*rounds, strict=True)
        ratios = [rate / other for rate, other in zip(rates, base, strict=True)]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        cells = [label, f"{statistics.median(rates):,.0f}", spread]
        cells += [f"{1e3 * statistics.median(cpu):.2f}", f"{max(memory):,.0f}" if memory[0] else ""]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photographs, at any depth")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--loaders", nargs="+", help="default: all that are installed")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        for case in arguments.cases:
            workload, kind, contenders = CASES[case]
            chosen = [c for c in contenders if c.loader in (arguments.loaders or [c.loader])]
            present = [c for c in chosen if python_for(c.loader).exists()]
            root = make_tree(kind, arguments.photos, Path(scratch))
            report(case, measure(workload, root, present, arguments.rounds))
            for absent in (c for c in chosen if c not in present):
                print(f"Skipped, since it is not installed: {absent.label}")


if __name__ == "__main__":
    main()
