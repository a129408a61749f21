"""Measures tar shards behind a distant server, with and without the disk cache, beside peers.

Each run is a job of its own. Its first epoch counts from before the dataset is opened.
"""

import argparse
import io
import json
import os
import shutil
import statistics
import sys
import tarfile
import tempfile
import time
import warnings
from pathlib import Path

import psutil

from contenders import BATCH, CORES, recipe
from support.processes import BIN, run, started

SHARDS, SAMPLES_PER_SHARD = 16, 1024
SAMPLES = SHARDS * SAMPLES_PER_SHARD
PATTERN = f"shards/{{00..{SHARDS - 1}}}.tar"


def make_data(photos, root):
    """The same files as tar shards, and in LitData's format."""
    from litdata.streaming.cache import Cache

    sources = sorted(p for p in photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    (root / "shards").mkdir(parents=True)
    (root / "lit/chunks").mkdir(parents=True)
    chunks = Cache(str(root / "lit/chunks"), chunk_bytes="64MB")
    for shard in range(SHARDS):
        with tarfile.open(root / f"shards/{shard:02}.tar", "w") as tar:
            for sample in range(shard * SAMPLES_PER_SHARD, (shard + 1) * SAMPLES_PER_SHARD):
                image = sources[sample % len(sources)].read_bytes()
                chunks[sample] = {"jpg": image, "cls": sample % 10}
                for extension, content in (("jpg", image), ("cls", b"%d" % (sample % 10))):
                    member = tarfile.TarInfo(f"{sample}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    chunks.done()
    chunks.merge()


def stoker_job(root, cache):
    import stoker

    data = stoker.WebDataset(f"{root}/{PATTERN}", recipe(stoker.transforms, "train"))
    return stoker.DataLoader(data, BATCH, shuffle=True, cache=cache)


def webdataset_job(root, workers):
    import torch
    import webdataset
    from torchvision import transforms

    data = webdataset.WebDataset(f"{root}/{PATTERN}", shardshuffle=SHARDS).shuffle(1000)
    data = data.decode("pil").to_tuple("jpg", "cls").map_tuple(recipe(transforms, "train"), None)
    return torch.utils.data.DataLoader(
        data.batched(BATCH), None, num_workers=workers, persistent_workers=True
    )


def litdata_job(_root, folder):
    import litdata
    from PIL import Image
    from torchvision import transforms

    # It has no setting for an endpoint without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    steps = recipe(transforms, "train")

    def transform(sample):
        return steps(Image.open(io.BytesIO(sample["jpg"])).convert("RGB")), sample["cls"]

    data = litdata.StreamingDataset("s3://lit/chunks", folder, shuffle=True, transform=transform)
    return litdata.StreamingDataLoader(data, batch_size=BATCH, num_workers=CORES)


def drop_pages(folder):
    """So that the next epoch reads the disk itself, as it would with data larger than memory."""
    for path in Path(folder).glob("*/*.*") if folder else []:
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def job(name, root, argument, epochs):
    """In a process of its own."""
    import torch
    import torchvision  # noqa: F401 - imports do not count

    __import__(name)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    began, result = time.perf_counter(), {"rates": []}
    loader = globals()[f"{name}_job"](root, argument)
    for _ in range(epochs):
        samples = 0
        for images, _ in loader:
            result.setdefault("first_batch", time.perf_counter() - began)
            samples += len(images)
        assert samples == SAMPLES
        result["rates"].append(samples / (time.perf_counter() - began))
        drop_pages(os.environ.get("COLD_FOLDER"))
        began = time.perf_counter()
    for child in psutil.Process().children() if name == "stoker" else []:
        lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
        sizes = {line.split()[0]: 1024 * int(line.split()[1]) for line in lines if "kB" in line}
        result["megabytes"] = (sizes["VmHWM:"] - sizes["RssShmem:"]) / 1e6
    print(json.dumps(result))


def measure(scratch, url, rounds, chosen):
    local, home, disk = scratch / "served", scratch / "home", scratch / "disk"
    tenth = sum(path.stat().st_size for path in local.glob("shards/*")) // 10
    small = {"STOKER_CACHE_SIZE": tenth}
    tiered = small | {"STOKER_DISK_CACHE": disk}
    s3 = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    s3 |= {"AWS_EC2_METADATA_DISABLED": "true", "LITDATA_DISABLE_VERSION_CHECK": 1}
    # For each: the job, its variables, and the folders that are emptied first.
    cases = {
        'Local files, `cache="index"`': (("stoker", local, "index", 3), {}, []),
        "No index yet, empty disk cache": (("stoker", url, "auto", 3), tiered, [home, disk]),
        "Saved index, empty disk cache": (("stoker", url, "auto", 3), tiered, [disk]),
        "Saved index, filled disk cache": (("stoker", url, "auto", 3), tiered, []),
        "Filled disk cache, past the page cache": (
            ("stoker", url, "auto", 3),
            tiered | {"COLD_FOLDER": disk},
            [],
        ),
        "Local files, past the page cache": (
            ("stoker", local, "index", 3),
            {"COLD_FOLDER": local},
            [],
        ),
        "Saved index, no disk cache": (("stoker", url, "auto", 3), small, []),
        f"`webdataset`, {CORES} workers": (("webdataset", url, CORES, 1), {}, []),
        f"`webdataset`, {2 * CORES} workers": (("webdataset", url, 2 * CORES, 1), {}, []),
        "LitData": (("litdata", url, disk / "lit", 2), s3, [disk]),
    }
    results = {label: [] for label in cases if any(word in label for word in chosen)}
    for _ in range(rounds):
        for label, runs in results.items():
            arguments, variables, emptied = cases[label]
            for folder in emptied:
                shutil.rmtree(folder, ignore_errors=True)
            os.sync()
            # The case before may have dropped them.
            for path in local.glob("shards/*"):
                path.read_bytes()
            script = f"import remote; remote.job(*{json.dumps(arguments, default=str)})"
            variables |= {"XDG_CACHE_HOME": home, "no_proxy": "127.0.0.1"}
            variables |= {"PYTHONPATH": os.pathsep.join(sys.path)}
            output = run(sys.executable, "-c", script, timeout=900, **variables).stdout
            runs.append(json.loads(output.splitlines()[-1]))
            print(label, runs[-1], file=sys.stderr)

    print(f"The shards have {tenth / 1e5:,.0f} MB, and the cache {tenth / 1e6:,.0f}.\n")
    print("| | First batch, s | First epoch, samples/s | Later epochs | Daemon's MB |")
    print("|---|--:|--:|--:|--:|")
    for label, runs in results.items():
        columns = [
            ("{:.2f}", [each["first_batch"] for each in runs]),
            ("{:,.0f}", [each["rates"][0] for each in runs]),
            ("{:,.0f}", [rate for each in runs for rate in each["rates"][1:]]),
            ("{:,.0f}", [each["megabytes"] for each in runs if "megabytes" in each]),
        ]
        cells = [
            form.format(statistics.median(values)) if values else "" for form, values in columns
        ]
        print(f"| {label} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--delay", type=int, default=30, help="milliseconds for each request")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cases", nargs="+", default=[""], help="words from the rows' labels")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        make_data(arguments.photos, scratch / "served")
        with started([BIN / "far_server", scratch / "served", arguments.delay]) as server:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}"
            measure(scratch, url, arguments.rounds, arguments.cases)


if __name__ == "__main__":
    main()
