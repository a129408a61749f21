"""Measures how start-up and memory grow from a million samples to ten."""

import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas

from scale import row, table
from support.files import picture
from support.processes import python, run

PER_FOLDER = 10_000
FIRST_BATCH = """
    import psutil, numpy, pandas, pyarrow.parquet
    os.chdir(sys.argv[1])
    frame = pandas.read_parquet("list.parquet") if "frame" in sys.argv[2] else None
    # The trainer's peak counts from here.
    open("/proc/self/clear_refs", "w").write("5")
    before = psutil.Process().memory_info().rss // 1024
    began = time.perf_counter()
    loader = stoker.DataLoader(eval(sys.argv[2]), 128, True, cache="index")
    next(iter(loader))
    seconds = time.perf_counter() - began
    assert len(loader.dataset) >= int(sys.argv[3])
    for process in (*psutil.Process().children(), psutil.Process()):
        print(open(f"/proc/{process.pid}/status").read().split("VmHWM:")[1].split()[0])
    print(before, seconds)
"""
DATASETS = {
    "ImageFolder": "stoker.ImageFolder('tree')",
    "ImageList, CSV": "stoker.ImageList('list.csv', 'tree')",
    "ImageList, JSON Lines": "stoker.ImageList('list.jsonl', 'tree')",
    "ImageList, Parquet": "stoker.ImageList('list.parquet', 'tree')",
    "ImageList, pandas": "stoker.ImageList(frame, 'tree')",
    "Arrays": "stoker.Arrays('rows.npy')",
    "Tokens": "stoker.Tokens('tokens.bin', 64, 'uint16')",
    "Mix of 100 times as many windows": (
        "stoker.Mix([stoker.Tokens('tokens.bin', 64, 'uint16')] * 100, range(100))"
    ),
}


def make_datasets(root, files, samples):
    """Each class is a link to the same folder, which Stoker lists again each time."""
    (root / "tree").mkdir(parents=True)
    names = os.listdir(files)
    with (root / "list.csv").open("w") as rows:
        for label in range(samples // PER_FOLDER):
            (root / f"tree/n{label:08}").symlink_to(files)
            rows.writelines(f"n{label:08}/{name},{label}\n" for name in names)
    frame = pandas.read_csv(root / "list.csv", names=["path", "label"]).sample(
        frac=1, random_state=0
    )
    frame.to_csv(root / "list.csv", index=False)
    frame.to_json(root / "list.jsonl", orient="records", lines=True)
    frame.to_parquet(root / "list.parquet", index=False)
    np.lib.format.open_memmap(root / "rows.npy", "w+", np.float32, (samples, 16))
    (root / "tokens.bin").touch()
    os.truncate(root / "tokens.bin", 2 * (64 * samples + 1))


def measure(root, dataset, samples):
    def turn():
        with tempfile.TemporaryDirectory() as home:
            command = python(FIRST_BATCH, root, dataset, samples)
            return map(float, run(*command, XDG_CACHE_HOME=home).stdout.split())

    daemon, trainer, before, seconds = map(
        statistics.median, zip(turn(), turn(), turn(), strict=True)
    )
    return f"{seconds:.2f}", f"{daemon * 1024e-6:,.0f}", f"{(trainer - before) * 1024e-6:,.0f}"


def main():
    sizes = (10**6, 10**7)
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "files")
        files.mkdir()
        picture(0, 32, 32).save(Path(scratch, "image.jpg"))
        for number in range(PER_FOLDER):
            os.link(Path(scratch, "image.jpg"), files / f"n00000000_{number}.JPEG")
        for size in sizes:
            make_datasets(Path(scratch, str(size)), files, size)
        table("1 and 10 million samples", "Seconds", "Daemon's peak, MB", "Trainer's growth, MB")
        for name, dataset in DATASETS.items():
            results = [measure(Path(scratch, str(size)), dataset, size) for size in sizes]
            row(name, *map(" and ".join, zip(*results, strict=True)))


if __name__ == "__main__":
    main()
