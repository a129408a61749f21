"""Scripts on two CPU processes, each of which prints one line of JSON."""

import hashlib
import json
import os
import socket
import sys

from support.outline import outline
from support.processes import ROOT, run

TORCHRUN = [
    *("-m", "torch.distributed.run", "--nproc-per-node=2"),
    *("--master-addr=127.0.0.1", "--master-port={port}"),
]


def on_gloo():
    """The environment for processes that use Gloo."""
    folders = [os.environ.get("PYTHONPATH"), ROOT / "tests", ROOT / "tests/support/gloo"]
    path = os.pathsep.join(str(folder) for folder in folders if folder)
    return {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": path}


def launch(*words):
    """Takes Python's arguments. Gives the reports by rank, and Stoker's lines on stderr."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    local = on_gloo() | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    words = [str(word).format(port=port) for word in words]
    result = run(sys.executable, *words, timeout=250, OMP_NUM_THREADS=1, HF_HUB_OFFLINE=1, **local)
    reports = [json.loads(line) for line in result.stdout.splitlines() if line.startswith('{"rank')]
    assert sorted(report["rank"] for report in reports) == [0, 1]
    return sorted(reports, key=lambda report: report["rank"]), announcements(result.stderr)


def announcements(stderr):
    """Each as the dataset's class and the first word on how its loader runs."""
    lines = [line.partition("stoker: loader of ")[2] for line in stderr.splitlines()]
    return [line.split(",")[0] for line in lines if line]


def digest(batch):
    return hashlib.md5(repr(outline(batch)).encode()).hexdigest()


def report(rank, **values):
    # Another rank may be in the middle of a line.
    sys.stdout.write("\n" + json.dumps({"rank": rank} | values) + "\n")
    sys.stdout.flush()
