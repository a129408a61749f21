"""Runs each pipeline of real training code on torch's loader and on Stoker's, turn about.

Where dali_pipelines.py has the same work for DALI, and that is installed, it takes its turns too.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from compare import Runner, is_installed, python_for
from support.pipelines import PIPELINES, Corpus
from workloads import make_tree

DALI_PIPELINES = ("imagenet", "validation", "timm_rand_augment", "moco", "dino")
BATCH_SIZE = 64
# A turn is an epoch, or ends after about so long.
SECONDS = 2
# Comes before each turn, since a loader that has been idle for long has given up its ring.
WAKE = "wake\n"


def serve(name, contender, root, scratch):
    """Takes one turn for each line of input, and prints its samples."""
    import torch

    import stoker

    warnings.simplefilter("ignore")
    dataset, arguments = PIPELINES[name](Corpus(root, scratch))
    workers = {"num_workers": len(os.sched_getaffinity(0)), "persistent_workers": True}
    arguments = {"batch_size": BATCH_SIZE, "shuffle": True} | workers | arguments
    if contender == "torch":
        loader = torch.utils.data.DataLoader(dataset, **arguments)
    else:
        loader = stoker.DataLoader(dataset, cache=contender, **arguments)
    # The cache fills in the second epoch.
    for _ in range(2 if contender == "auto" else 0):
        sum(1 for _ in loader)
    print(0, flush=True)
    for line in sys.stdin:
        if line == WAKE:
            print(sum(1 for _ in islice(loader, 2)), flush=True)
            continue
        began, batches = time.perf_counter(), 0
        for batches, _ in enumerate(loader, 1):
            is_round = batches % workers["num_workers"] == 0
            if is_round and time.perf_counter() - began > SECONDS:
                break
        print(batches * BATCH_SIZE, flush=True)


def measure(name, root, scratch, rounds):
    """For each contender, each round's samples per second and CPU seconds per sample.

    Then the memory of the daemon that caches.
    """
    # Writes its files, which the contenders would otherwise all begin at once.
    PIPELINES[name](Corpus(root, scratch))
    commands = {
        contender: [sys.executable, __file__, "--serve", name, contender, root, scratch]
        for contender in ("torch", "none", "auto")
    }
    if name in DALI_PIPELINES and is_installed("dali"):
        script = Path(__file__).with_name("dali_pipelines.py")
        commands["dali"] = [python_for("dali"), script, name, root, str(BATCH_SIZE), str(SECONDS)]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = {
            contender: stack.enter_context(subprocess.Popen(command, **pipes))
            for contender, command in commands.items()
        }
        runners = {contender: Runner(process) for contender, process in processes.items()}
        results = {contender: [] for contender in runners}
        for _ in range(rounds):
            for contender, runner in runners.items():
                print(end=WAKE, file=runner.process.stdin, flush=True)
                runner.read_answer()
                runner.settle()
                results[contender].append(runner.epoch())
                runner.settle()
        return results, runners["auto"].daemon_megabytes()


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run --recorded", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photographs, at any depth")
    parser.add_argument("--cases", nargs="+", choices=PIPELINES, default=list(PIPELINES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Pipeline | torch, samples/s | DALI | none | auto | Daemon MB | CPU ms per sample |")
    print("|---|--:|--:|--:|--:|--:|---|")
    all_ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        root = make_tree("photos", arguments.photos, Path(scratch))
        for name in arguments.cases:
            results, megabytes = measure(name, root, scratch, arguments.rounds)
            rates = {each: [rate for rate, _ in turns] for each, turns in results.items()}
            ratios = {
                each: statistics.median(map(float.__truediv__, own, rates["torch"]))
                for each, own in rates.items()
            }
            all_ratios.append((ratios["none"], ratios["auto"]))
            times = (
                f"{each} {1e3 * statistics.median(cpu for _, cpu in turns):.2f}"
                for each, turns in results.items()
            )
            cells = (
                name,
                f"{statistics.median(rates['torch']):,.0f}",
                *(
                    f"{ratios[each]:.2f}" if each in ratios else ""
                    for each in ("dali", "none", "auto")
                ),
                f"{megabytes or 0:,.0f}",
                ", ".join(times),
            )
            print(f"| {' | '.join(cells)} |", flush=True)
    medians = (f"{statistics.median(column):.2f}" for column in zip(*all_ratios, strict=True))
    print(f"| Median | | | {' | '.join(medians)} | | |")


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
