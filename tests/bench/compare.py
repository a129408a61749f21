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
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from support.processes import BUILD
from support.storage import storage
from workloads import make_tree

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("STOKER_PEERS", "absent"))
SLOW_STORAGE = storage(delay_ms=5)


@dataclass
class Contender:
    label: str
    loader: str
    arguments: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)


def stoker(cache, note="", **more):
    arguments = {"cache": cache} | more.pop("arguments", {})
    return Contender(f"Stoker, {cache}{note}", "stoker", arguments, **more)


def without_avx512(contender):
    preload = {"LD_PRELOAD": str(BUILD / "lib/libwithout_avx512.so")}
    return replace(contender, label=f"{contender.label}, AVX2", variables=preload)


TORCH, DALI = Contender("torch DataLoader", "torch"), Contender("DALI", "dali")
SIMD = Contender("Pillow-SIMD", "pillow-simd", variables={"PYTHONPATH": str(PEERS / "pillow-simd")})
TENSORS = Contender("torchvision.io and v2", "tensors")
OTHERS = [
    SIMD,
    TENSORS,
    DALI,
    Contender("SPDL", "spdl"),
    Contender("FFCV, JPEG", "ffcv", {"mode": "jpg"}),
    Contender("FFCV, raw", "ffcv", {"mode": "raw"}),
]
LEVELS = [stoker(cache) for cache in ("none", "index", "encoded", "packed", "auto")]
NONE, INDEX, _, PACKED, AUTO = LEVELS
ONE_LINE = Contender("Stoker, one line changed, none", "torch", {"one_line": {"cache": "none"}})


def in_python(workers):
    arguments = {"with_lambda": True, "num_workers": workers}
    stokers = Contender(
        "Stoker, in Python", "torch", arguments | {"one_line": {"execution": "python"}}
    )
    return [Contender(TORCH.label, "torch", arguments), stokers]


# For each case: the workload, the files, and who runs. Ratios are to the first of those.
CASES = {
    "train": (
        "train",
        "photos",
        [TORCH, *LEVELS, *map(without_avx512, (NONE, INDEX, PACKED, AUTO)), *OTHERS],
    ),
    "sizes": (
        "train",
        "photos",
        [
            stoker("auto", f", {size} MB", variables={"STOKER_CACHE_SIZE": str(size * 10**6)})
            for size in (0, 15, 150, 350, 550, 1100, 1650, 2200, 2700)
        ],
    ),
    "eval": ("eval", "photos", [TORCH, NONE, AUTO, without_avx512(NONE), without_avx512(AUTO)]),
    "420": ("train", "420", [TORCH, NONE, PACKED]),
    "progressive": ("train", "progressive", [TORCH, NONE, PACKED]),
    "12mp": ("train", "12mp", [TORCH, NONE, INDEX, PACKED, without_avx512(NONE)]),
    "png": ("train", "png", [TORCH, NONE, AUTO, without_avx512(NONE)]),
    "webp": ("train", "webp", [TORCH, NONE, AUTO, without_avx512(NONE)]),
    "modern": ("modern", "photos", [TORCH, ONE_LINE, AUTO]),
    "tokens": ("tokens", "tokens", [Contender("NumPy memmap", "memmap"), NONE]),
    "lambda": ("train", "photos", in_python(2)),
}
# These run only on request.
FURTHER_CASES = {
    "mnist": ("mnist", "mnist", [TORCH, NONE]),
    "simclr": ("simclr", "photos", [TORCH, NONE]),
    "shards": ("train", "shards", [TORCH, ONE_LINE, stoker("none", ", from tar shards")]),
    "lambda-small": ("small", "mnist", in_python(2)),
    "lambda-small-0": ("small", "mnist", in_python(0)),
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
    is_own = loader in ("dali", "spdl", "ffcv")
    return PEERS / loader / "bin/python" if is_own else Path(sys.executable)


def is_installed(loader):
    return (PEERS / loader).exists() if loader == "pillow-simd" else python_for(loader).exists()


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
    # The cache fills in the second epoch, and puts right in the third what it had misjudged.
    fills = is_first_round and contender.arguments.get("cache") == "auto"
    for _ in range(3 if fills else is_first_round or prefetches):
        runner.epoch()
    result = runner.epoch()
    runner.settle()
    return *result, runner.daemon_megabytes()


def measure(workload, root, contenders, rounds):
    with ExitStack() as stack:
        runners = [stack.enter_context(running(each, workload, root)) for each in contenders]
        results = {contender.label: [] for contender in contenders}
        for number in range(rounds):
            for contender, runner in zip(contenders, runners, strict=True):
                results[contender.label].append(take_turn(contender, runner, number == 0))
    return results


def report_first_epochs(root, rounds):
    """Each round starts a new process for each level."""
    epochs = 6
    rates = {contender.label: [] for contender in (NONE, PACKED, AUTO)}
    for _ in range(3 * rounds):
        for contender in (NONE, PACKED, AUTO):
            with running(contender, "train", root) as runner:
                count = 1 if contender is NONE else epochs
                rates[contender.label].append([runner.epoch()[0] for _ in range(count)])
    print("\n### first epochs, over the first without a cache\n")
    print(f"| Epoch | {' | '.join(map(str, range(1, epochs + 1)))} |\n|---|{'--:|' * epochs}")
    for label in (PACKED.label, AUTO.label):
        pairs = list(zip(rates[label], rates[NONE.label], strict=True))
        medians = (
            statistics.median(own[at] / base[0] for own, base in pairs) for at in range(epochs)
        )
        print(f"| {label} | {' | '.join(f'{each:.2f}' for each in medians)} |", flush=True)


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
    parser.add_argument(
        "--cases", nargs="+", choices=[*CASES, "first", *FURTHER_CASES], default=[*CASES, "first"]
    )
    parser.add_argument("--loaders", nargs="+", help="default: all that are installed")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        for case in arguments.cases:
            if case == "first":
                report_first_epochs(
                    make_tree("photos", arguments.photos, Path(scratch)), arguments.rounds
                )
                continue
            workload, kind, contenders = (CASES | FURTHER_CASES)[case]
            chosen = [c for c in contenders if c.loader in (arguments.loaders or [c.loader])]
            present = [c for c in chosen if is_installed(c.loader)]
            root = make_tree(kind, arguments.photos, Path(scratch))
            report(case, measure(workload, root, present, arguments.rounds))
            for absent in (c for c in chosen if c not in present):
                print(f"Skipped, since it is not installed: {absent.label}")


if __name__ == "__main__":
    main()
