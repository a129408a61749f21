"""A trainer for the Slurm tests. It writes the rows that it took to OUT/NAME-RANK.json."""

import argparse
import json
import os
import signal
import sys
import time
from pathlib import Path

# Hiding torch saves seconds in each task.
sys.modules["torch"] = None
sys.path.append(str(Path(__file__).parents[2]))

import stoker  # noqa: E402
from support.batches import AUGMENT, rows  # noqa: E402

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("out", type=Path)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--shuffle", default=True)
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--pause-at", type=int, help="waits there for OUT/go, or for a signal")
parser.add_argument("--save-at", type=int, default=0, help="the step at which to save and leave")
options = parser.parse_args()

rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
warned = []
for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, lambda *_: warned.append(True))

data = stoker.ImageFolder(options.data, AUGMENT)
loader = stoker.DataLoader(data, 1, options.shuffle, distributed=True, seed=options.seed)
checkpoint = options.out / "checkpoint"
if resumed := checkpoint.exists():
    loader.load_state_dict(json.loads(checkpoint.read_text()))

taken = []
for batch in (batch for _ in range(options.epochs) for batch in loader):
    taken.append(batch)
    if len(taken) == options.pause_at and not resumed:
        (options.out / f"paused{rank}").touch()
        while not warned and not (options.out / "go").exists():
            time.sleep(0.05)
    if len(taken) == options.save_at and not resumed:
        break
else:
    options.save_at = 0

name = "resumed" if resumed else f"seed{options.seed}"
(options.out / f"{name}-{rank}.json").write_text(json.dumps(rows(taken)))
if options.save_at:
    if rank == 0:
        (options.out / "saved").write_text(json.dumps(loader.state_dict()))
    sys.exit(75)
