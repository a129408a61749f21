"""Where workers run. hwloc is told that this machine's first two CPUs are two NUMA nodes."""

import os
import time
from pathlib import Path

import pytest

from support.processes import daemons, python, started, wait_until

TWO_NODES = {"HWLOC_SYNTHETIC": "numa:2 pu:1", "HWLOC_THISSYSTEM": 1}
TRAINER = """
    loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], T.Resize((64, 64))), 4)
    while True:
        for batch in loader:
            print()
            input()
"""


def workers(service):
    tasks = Path(f"/proc/{service.process.pid}/task").iterdir()
    return [int(task.name) for task in tasks if (task / "comm").read_text() == "stoker-worker\n"]


def test_workers_yield_to_trainers(service):
    wait_until(lambda: len(workers(service)) == service.status()["threads"])
    for worker in workers(service):
        assert os.getpriority(os.PRIO_PROCESS, worker) > os.getpriority(os.PRIO_PROCESS, 0)
        assert os.sched_getscheduler(worker) == os.SCHED_BATCH


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
@pytest.mark.parametrize("cpu", [0, 1])
def test_a_bound_trainer_is_served_by_its_own_nodes_workers(folder, cpu):
    def nanoseconds_by_cpu():
        time.sleep(0.2)
        times = {0: 0, 1: 0}
        for worker in workers(service):
            (bound_to,) = os.sched_getaffinity(worker)
            times[bound_to] += int(Path(f"/proc/{worker}/schedstat").read_text().split()[0])
        return times

    command = ["taskset", "-c", cpu, *python(TRAINER, folder)]
    with (
        daemons("--threads", 4, **TWO_NODES) as service,
        started(command, STOKER_SERVICE=service.name) as trainer,
    ):
        trainer.stdout.readline()
        before = nanoseconds_by_cpu()
        for _ in range(6):
            print(file=trainer.stdin, flush=True)
            trainer.stdout.readline()
            after = nanoseconds_by_cpu()
        assert after[cpu] > before[cpu]
        assert after[1 - cpu] == before[1 - cpu]
