"""Takes batches for ever, goes on after any error, and logs its batches and its errors."""

import functools
import itertools
import json
import os
import random
import sys
import time
import warnings
from pathlib import Path

# Only the recorded trainer needs it, and the others start sooner without.
if "recorded" not in sys.argv:
    sys.modules["torch"] = None

from PIL import Image

import stoker
from support.batches import AUGMENT_LARGE, rows

EPOCHS = 3


class OwnPhotos:
    """A file that cannot be read gives a black image, with a label that says so."""

    def __init__(self, root):
        from torchvision import transforms as T

        self.paths = [Path(root, name) for name in Path(root, "names").read_text().split()]
        steps = [T.RandomResizedCrop(96), T.RandomHorizontalFlip(), T.ColorJitter(0.3, 0.3)]
        self.transform = T.Compose([*steps, T.ToTensor()])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        try:
            return self.transform(Image.open(self.paths[index]).convert("RGB")), index
        except OSError:
            return self.transform(Image.new("RGB", (9, 9))), -1


def make_loader(kind, root, rank, **options):
    """`root` may be a URL."""
    if kind == "recorded":
        dataset, options = OwnPhotos(root), {"num_workers": 2, "execution": kind} | options
    elif kind == "list":
        dataset = stoker.ImageList(f"{root}/list.csv", transform=AUGMENT_LARGE)
    elif kind == "shards":
        dataset = stoker.WebDataset(f"{root}/part-{{0..3}}.tar", AUGMENT_LARGE)
    else:
        dataset = stoker.ImageFolder(root, AUGMENT_LARGE)
    return stoker.DataLoader(dataset, 4, True, seed=7, rank=rank, world_size=3, **options)


class Log:
    def __init__(self, path):
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def batch(self, batch, state):
        at = [state["epoch"], int(state["consumed"])]
        self._write({"at": at, "rows": rows([batch]), "time": time.time()})

    def error(self, error):
        self._write({"error": str(error)})
        time.sleep(0.05)

    def _write(self, entry):
        os.write(self._file, json.dumps(entry).encode() + b"\n")


def train_from_checkpoints(make, log, checkpoint):
    """Abandons most passes, and may be killed."""
    loader = None
    while True:
        try:
            if loader is None or random.random() < 0.01:
                loader = make()
            if checkpoint.exists():
                state = json.loads(checkpoint.read_text())
                loader.load_state_dict(state)
                loader.set_epoch((state["epoch"] + state["finished"]) % EPOCHS)
            for batch in itertools.islice(loader, random.randint(1, 7)):
                log.batch(batch, state := loader.state_dict())
                checkpoint.with_suffix(".new").write_text(json.dumps(state))
                checkpoint.with_suffix(".new").replace(checkpoint)
                time.sleep(0.01)
        except (stoker.Error, RuntimeError) as error:
            # As with torch, a worker's death or silence is a RuntimeError.
            is_torchs = str(error).startswith(("DataLoader worker", "DataLoader timed out"))
            if not isinstance(error, stoker.Error) and not is_torchs:
                raise
            log.error(error)
            if isinstance(error, stoker.ConfigError):
                loader = None


def train_with_peeks(make, log):
    """Never sets an epoch, and keeps one dataset. The other ranks do not peek."""

    def insist(action):
        while True:
            try:
                return action()
            except stoker.ServiceError as error:
                log.error(error)

    loader = insist(make)
    start = loader.state_dict()
    while True:
        loader.load_state_dict(start)
        for _ in range(EPOCHS):
            if random.random() < 0.2:
                insist(lambda: list(itertools.islice(loader, 2)))
            walk = insist(lambda: iter(loader))
            while (batch := insist(functools.partial(next, walk, None))) is not None:
                if random.random() < 0.2:
                    insist(lambda: next(iter(loader)))
                log.batch(batch, loader.state_dict())
                time.sleep(0.01)


def main(out, number, kind, root, service, cache):
    options = {"service": service or None, "cache": cache, "on_error": "skip", "timeout": 2}
    make = functools.partial(make_loader, kind, root, int(number) % 3, **options)
    log = Log(Path(out, f"{number}.log"))
    if number == "0":
        train_with_peeks(make, log)
    train_from_checkpoints(make, log, Path(out, f"{number}.json"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
