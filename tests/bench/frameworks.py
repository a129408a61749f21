"""Unedited scripts beside an explicit stoker.DataLoader, and two trainings on one cache."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
import warnings
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import psutil

from compare import Runner
from support.pipelines import Corpus
from support.pipelines.classification import training
from support.pipelines.libraries import add_pixel_values, stack_pixel_values
from support.processes import BIN
from workloads import make_tree

BATCH_SIZE = 64
WORKERS = len(os.sched_getaffinity(0))
WAYS = ("torch", "installed", "explicit")
WAKE = "wake\n"


def of_timm(corpus):
    import torch
    from timm.data import ImageDataset, create_loader

    dataset, cpu = ImageDataset(str(corpus.root)), torch.device("cpu")
    # The prefetcher's arithmetic is for the GPU, and would only hide a difference here.
    return create_loader(dataset, 224, BATCH_SIZE, True, num_workers=WORKERS, device=cpu).loader


def of_the_trainer(corpus):
    import torch
    import transformers

    arguments = transformers.TrainingArguments(
        str(corpus.scratch / "trainer"),
        use_cpu=True,
        per_device_train_batch_size=BATCH_SIZE,
        dataloader_num_workers=WORKERS,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        report_to=[],
    )
    dataset = corpus.arrow().with_transform(functools.partial(add_pixel_values, training(224)))
    model = torch.nn.Linear(1, 1)
    trainer = transformers.Trainer(model, arguments, stack_pixel_values, dataset)
    return trainer.get_train_dataloader()


def of_a_stock_script(corpus):
    import torch
    from torchvision import datasets

    dataset = datasets.ImageFolder(corpus.root, training(224))
    return torch.utils.data.DataLoader(dataset, BATCH_SIZE, True, num_workers=WORKERS)


SCRIPTS = {"timm": of_timm, "trainer": of_the_trainer, "torchvision": of_a_stock_script}


def serve(script, way, cache, root, scratch):
    """Takes an epoch for each line of input, and prints its samples."""
    import stoker

    warnings.simplefilter("ignore")
    if way == "installed":
        stoker.install(cache=cache)
    loader = SCRIPTS[script](Corpus(root, scratch))
    if way == "explicit":
        names = ("num_workers", "collate_fn", "persistent_workers")
        same = {name: getattr(loader, name) for name in names}
        loader = stoker.DataLoader(loader.dataset, BATCH_SIZE, True, cache=cache, **same)
    for _ in range(2 if way != "torch" and cache == "auto" else 0):
        sum(1 for _ in loader)
    print(0, flush=True)
    for line in sys.stdin:
        print(BATCH_SIZE * sum(1 for _ in islice(loader, 2 if line == WAKE else None)), flush=True)


def compare_ways(script, cache, root, scratch, rounds):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        commands = [
            [sys.executable, __file__, "--serve", script, way, cache, root, scratch] for way in WAYS
        ]
        runners = [
            Runner(stack.enter_context(subprocess.Popen(each, **pipes))) for each in commands
        ]
        rates = [[] for _ in WAYS]
        for turn in range(rounds):
            # torch's is only for scale, and its epochs are long.
            for own, runner in list(zip(rates, runners, strict=True))[bool(turn) :]:
                print(end=WAKE, file=runner.process.stdin, flush=True)
                runner.read_answer()
                runner.settle()
                own.append(runner.epoch()[0])
                runner.settle()
    shares = sorted(map(float.__truediv__, *rates[1:]))
    cells = [script, cache, *(f"{statistics.median(each):,.0f}" for each in rates)]
    share = f"{statistics.median(shares):.2f} ({shares[0]:.2f} to {shares[-1]:.2f})"
    print(f"| {' | '.join(cells)} | {share} |", flush=True)


def train(root, seed):
    """Waits for the other training to be ready, and stays until it is done."""
    from torchvision import datasets

    import stoker

    dataset = datasets.ImageFolder(root, training(224))
    loader = stoker.DataLoader(dataset, BATCH_SIZE, True, seed=int(seed))
    print(0, flush=True)
    input()
    print(sum(len(batch[1]) for _ in range(3) for batch in loader), flush=True)
    input()


def sweep(root, is_shared):
    """Gives the seconds for both trainings, their daemons' memory, and the files read."""
    names = [f"sweep-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    names = names[:1] * 2 if is_shared else names
    with ExitStack() as stack:
        jobs = []
        for seed, name in enumerate(names):
            run = [BIN / "stoker", "run", "--service", name, "--cache-size", "4G", "--"]
            command = [*run, sys.executable, __file__, "--train", root, str(seed)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            jobs.append(
                stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, **pipes))
            )
        for job in jobs:
            job.stdout.readline()
        began = time.perf_counter()
        for job in jobs:
            print(file=job.stdin, flush=True)
        for job in jobs:
            job.stdout.readline()
        seconds, memory, reads = time.perf_counter() - began, 0, 0
        for name in set(names):
            status = subprocess.check_output(
                [BIN / "stoker", "status", "--json", "--service", name]
            )
            (daemon,) = json.loads(status)["daemons"]
            memory += psutil.Process(daemon["pid"]).memory_info().rss
            reads += daemon["flow"]["totals"]["files_read"]
        for job in jobs:
            print(file=job.stdin, flush=True)
    return seconds, memory / 1e9, reads


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run --frameworks", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photographs, at any depth")
    cases = [*SCRIPTS, "sweep"]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    with tempfile.TemporaryDirectory() as scratch:
        root = make_tree("photos", arguments.photos, Path(scratch))
        if "trainer" in arguments.cases:
            Corpus(root, scratch).arrow()
        print("| Script | cache | torch | installed | explicit | installed over explicit |")
        print("|---|---|--:|--:|--:|--:|")
        for script in filter(SCRIPTS.get, arguments.cases):
            for cache in ("none", "auto"):
                compare_ways(script, cache, root, scratch, arguments.rounds)
        if "sweep" not in arguments.cases:
            return
        turns = [[sweep(root, shared) for shared in (False, True)] for _ in range(arguments.rounds)]
        print("\n| Two trainings | Seconds | Daemons' GB | Files read |\n|---|--:|--:|--:|")
        for label, results in zip(("apart", "shared"), zip(*turns, strict=True), strict=True):
            seconds, memory, reads = map(statistics.median, zip(*results, strict=True))
            print(f"| {label} | {seconds:.1f} | {memory:.1f} | {reads:,.0f} |")


if __name__ == "__main__":
    roles = {"--serve": serve, "--train": train}
    roles[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in roles else main()
