"""Takes batches for ever, resumes after any error, and logs its batches and its errors."""

import itertools
import json
import os
import random
import sys
import time
import warnings
from pathlib import Path

sys.modules["torch"] = None

import stoker  # noqa: E402
from support.batches import AUGMENT_LARGE, rows  # noqa: E402

EPOCHS = 3


def make_loader(root, rank, **options):
    dataset = stoker.ImageFolder(root, AUGMENT_LARGE)
    return stoker.DataLoader(dataset, 4, True, seed=7, rank=rank, world_size=3, **options)


def train(root, out, rank, service, cache):
    log = os.open(out / f"{rank}.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    checkpoint = out / f"{rank}.json"
    loader = None
    while True:
        try:
            options = {"service": service or None, "cache": cache, "on_error": "skip", "timeout": 2}
            if loader is None or random.random() < 0.01:
                loader = make_loader(root, rank, **options)
            if checkpoint.exists():
                state = json.loads(checkpoint.read_text())
                loader.load_state_dict(state)
                loader.set_epoch((state["epoch"] + state["finished"]) % EPOCHS)
            # Most passes are abandoned.
            for batch in itertools.islice(loader, random.randint(1, 7)):
                state = loader.state_dict()
                entry = {"at": [state["epoch"], int(state["consumed"])], "rows": rows([batch])}
                os.write(log, json.dumps(entry | {"time": time.time()}).encode() + b"\n")
                checkpoint.with_suffix(".new").write_text(json.dumps(state))
                checkpoint.with_suffix(".new").replace(checkpoint)
                time.sleep(0.01)
        except stoker.Error as error:
            os.write(log, json.dumps({"error": str(error)}).encode() + b"\n")
            if isinstance(error, stoker.ConfigError):
                loader = None
            time.sleep(0.05)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    train(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), *sys.argv[4:])
