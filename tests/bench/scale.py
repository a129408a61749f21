"""Measures what comes with a large job: peers, start-up, recovery, monitoring and faults."""

import argparse
import itertools
import os
import signal
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from support.control import Port
from support.processes import BIN, daemons, mpirun, python, run, started, wait_until
from support.slurm import cluster_in
from support.storage import calls, storage
from workloads import SAMPLES, make_tree

# One process takes all ranks' batches in turn, so that each set-up has the same trainers.
TRAINERS = """
    root, world = sys.argv[1], int(sys.argv[2])
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor()]
    if sys.argv[3:]:
        steps = [T.CenterCrop(8), T.ToTensor()]
    data = stoker.ImageFolder(root, T.Compose([*steps, T.Normalize(0.5, 0.2)]))
    ranks = [
        stoker.DataLoader(data, 64, True, rank=rank, world_size=world, cache="encoded")
        for rank in range(world)
    ]
    # Resting within a pass, the loaders keep their rings.
    steps = (batches for _ in iter(int, 1) for batches in zip(*ranks))
    next(steps)
    for line in sys.stdin:
        for _ in range(int(line) * len(ranks[0])):
            next(steps)
        print()
"""
RANKS = 8
FIRST_BATCH = """
    from stoker import DataLoader, ImageFolder
    began = time.perf_counter()
    next(iter(DataLoader(ImageFolder(sys.argv[1], T.RandomResizedCrop(224)), 128, True)))
    print(time.perf_counter() - began)
"""
# Rank 0 kills its node's daemon.
RECOVERY = """
    import subprocess
    data = stoker.ImageFolder(sys.argv[1], T.RandomResizedCrop(224))
    longest, last = 0, None
    for step, batch in enumerate(stoker.DataLoader(data, 32, True, distributed=True)):
        longest = max(longest, time.perf_counter() - (last or time.perf_counter()))
        if step == 8 and os.environ.get("SLURM_PROCID", "0") == "0":
            status = json.loads(subprocess.check_output(["stoker", "status", "--json"]))
            os.kill(status["daemons"][0]["pid"], 9)
        last = time.perf_counter()
    print(longest)
"""


class Job:
    def __init__(self, stack, root, count, threads=None, tcp=False, is_light=False, **variables):
        """Each cache has room only for its own files. Light samples take little decoding."""
        # Between real nodes, the least that there is is TCP.
        launcher = mpirun(count, "self,tcp" if tcp else "self,vader") if count > 1 else ()
        files_bytes = sum(path.stat().st_size for path in root.glob("*/*"))
        flags = [
            f"--cache-size={round(1.06 * files_bytes / count)}",
            *([f"--threads={threads}"] if threads else []),
        ]
        self.service = stack.enter_context(
            daemons(*flags, ranks=count, launcher=launcher, **variables)
        )
        self.processes = [psutil.Process(status["pid"]) for status in self.service.statuses()]
        command = python(TRAINERS, root, RANKS, *["light"] * is_light)
        self.trainers = stack.enter_context(started(command, STOKER_SERVICE=self.service.name))

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def thread_seconds(self, is_counted):
        nanoseconds = 0
        for process in self.processes:
            for task in Path(f"/proc/{process.pid}/task").iterdir():
                # Readers come and go.
                with suppress(FileNotFoundError, ProcessLookupError):
                    if is_counted((task / "comm").read_text()):
                        nanoseconds += int((task / "schedstat").read_text().split()[0])
        return nanoseconds / 1e9

    def epochs(self, count):
        """Daemons' CPU seconds per sample, from rest to rest."""
        cpu, began = self.cpu_seconds(), time.perf_counter()
        print(count, file=self.trainers.stdin, flush=True)
        self.trainers.stdout.readline()
        self.seconds, before = time.perf_counter() - began, -1
        while (now := self.cpu_seconds()) - before > 0.05:
            before = now
            time.sleep(0.3)
        return (now - cpu) / (count * SAMPLES)


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def spread(ratios):
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def opens(root, scratch, _rounds):
    table(
        "Daemons", "Opens, start and first epoch", "Opens per later epoch", "Stats per later epoch"
    )
    for count in (1, 2, 4, 8):
        log = scratch / f"calls{count}"
        with ExitStack() as stack:
            job = Job(stack, root, count, **storage(log=log, shared=True))
            job.epochs(1)
            first = [calls(log, kind).total() for kind in ("open", "stat")]
            job.epochs(3)
            later = [calls(log, kind).total() for kind in ("open", "stat")]
        row(count, first[0], *(f"{(b - a) / 3:.0f}" for a, b in zip(first, later, strict=True)))


def cpu(root, _scratch, rounds):
    table("Daemons", "CPU ms per sample", "Of one daemon's (range)", "Idle, % of a core")
    for count, tcp in [(2, False), (8, False), (8, True)]:
        with ExitStack() as stack:
            # Side by side and with equally many workers, both meet the same drift of the machine.
            jobs = [Job(stack, root, 1, threads=count), Job(stack, root, count, threads=1, tcp=tcp)]
            pool = stack.enter_context(ThreadPoolExecutor(2))
            turns = [list(pool.map(lambda job: job.epochs(2), jobs)) for _ in range(1 + rounds)][1:]
            before = jobs[1].cpu_seconds()
            time.sleep(5)
            idle = (jobs[1].cpu_seconds() - before) / 5 / count
        ratios = [many / one for one, many in turns]
        row(
            f"{count}, {'TCP' if tcp else 'shared memory'}",
            f"{1e3 * statistics.median(many for _, many in turns):.2f}",
            spread(ratios),
            f"{100 * idle:.1f}",
        )


def traffic(root, _scratch, rounds):
    """Each of the two daemons lends as many files as it borrows, and both count as its time."""

    def turn(job):
        def now():
            borrowed = sum(each["files_borrowed"] for each in job.service.totals())
            return borrowed, job.thread_seconds(lambda name: "mpi" in name)

        before = now()
        job.epochs(4)
        files, seconds = (after - then for after, then in zip(now(), before, strict=True))
        return files / seconds, files / job.seconds

    table("Two daemons", "Files a second, for a core of the MPI threads", "On these cores in all")
    for tcp, threads in itertools.product((False, True), (1, 2)):
        with ExitStack() as stack:
            job = Job(stack, root, 2, 1, tcp, is_light=True, STOKER_PEER_THREADS=threads)
            job.epochs(2)
            columns = zip(*(turn(job) for _ in range(rounds)), strict=True)
        name = f"{'TCP' if tcp else 'Shared memory'}, {threads} thread(s)"
        row(name, *(f"{statistics.median(column):,.0f}" for column in columns))


def start(root, scratch, rounds):
    photos = sorted(root.glob("*/*"))
    million = scratch / "million"
    for folder in range(1000):
        (million / f"n{folder:08}").mkdir(parents=True)
        for file in range(1000):
            name = f"{million}/n{folder:08}/n{folder:08}_{file}.JPEG"
            os.link(photos[(folder + file) % len(photos)], name)
    table("A million files", "Seconds to the first batch", "With a saved listing")
    for count in (0, 2, 8):
        turns = []
        for number in range(rounds):
            home = {"XDG_CACHE_HOME": scratch / f"home{count}-{number}"}
            turns.append([first_batch(million, count, home) for _ in range(2)])
        medians = (f"{statistics.median(times):.2f}" for times in zip(*turns, strict=True))
        row(f"{count} daemons, running" if count else "A private daemon, with its start", *medians)


def first_batch(root, count, home):
    os.environ.update({name: str(value) for name, value in home.items()})
    if count == 0:
        return float(run(*python(FIRST_BATCH, root)).stdout)
    with daemons(ranks=count) as service:
        last = {"RANK": count - 1, "WORLD_SIZE": count, "STOKER_SERVICE": service.name}
        return float(run(*python(FIRST_BATCH, root), **last).stdout)


def recovery(root, scratch, rounds):
    def longest(runner, *launcher):
        command = [*launcher, *python(RECOVERY, root)]
        results = [runner(*command, **path).stdout.split() for _ in range(rounds)]
        return f"{max(float(wait) for result in results for wait in result):.2f}"

    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    table("After SIGKILL of a daemon", "Longest wait for a batch, seconds")
    row("Private", longest(run))
    row("stoker run", longest(run, "stoker", "run", "--"))
    if os.geteuid() == 0:
        with cluster_in(scratch) as cluster:
            words = ["salloc", "-N2", "-n4", "stoker", "run", "--", "srun"]
            row("stoker run on two Slurm nodes", longest(cluster.run, *words))


def monitoring(root, _scratch, rounds):
    """Throughput drifts by far more than these costs, so they are also given as shares of CPU."""

    def seconds(are_workers):
        return job.thread_seconds(lambda name: ("worker" in name) == are_workers)

    def turn(route):
        def ask():
            while route and not done.wait(0.1):
                port.ask(route)

        done, before = threading.Event(), [seconds(False), seconds(True)]
        threading.Thread(target=ask).start()
        job.epochs(1)
        done.set()
        return job.seconds, (seconds(False) - before[0]) / (seconds(True) - before[1])

    table("Ten queries a second", "Throughput, of that without (range)", "CPU, % of the workers'")
    with ExitStack() as stack:
        job = Job(stack, root, 1)
        port = Port(job.service.name)
        job.epochs(2)
        for route in ("/v1/status", "/metrics"):
            turns = [(turn(None), turn(route)) for _ in range(2 * rounds)]
            ratios = [calm[0] / asked[0] for calm, asked in turns]
            share = statistics.median(asked[1] - calm[1] for calm, asked in turns)
            row(route, spread(ratios), f"{100 * share:.2f}")
    print("\n" + run(BIN / "gauges_bench").stdout)


HEALTHY = """
    data = stoker.ImageFolder(sys.argv[1], T.Compose([T.RandomResizedCrop(224), T.ToTensor()]))
    loader = stoker.DataLoader(data, 64, True, cache="none")
    batches = (batch for _ in iter(int, 1) for batch in loader)
    for _ in sys.stdin:
        # What was prefetched meanwhile does not count.
        for _ in range(6):
            next(batches)
        began = time.perf_counter()
        count = sum(len(next(batches)[0]) for _ in range(32))
        print(count / (time.perf_counter() - began))
"""
TROUBLED = """
    loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], T.CenterCrop(224)), 64, cache="none")
    print()
    while True:
        for _ in loader: pass
"""


def storage_faults(root, scratch, rounds):
    def speed(healthy):
        print(file=healthy.stdin, flush=True)
        result = float(healthy.stdout.readline())
        # Its prefetching must end before the other's turn.
        time.sleep(0.3)
        return result

    def trial(shim):
        """Two daemons take turns, and one of them has the troubled loader too."""
        with ExitStack() as stack:
            services = [stack.enter_context(daemons(**shim)) for _ in range(2)]
            calm, beside = (
                stack.enter_context(started(python(HEALTHY, root), STOKER_SERVICE=service.name))
                for service in services
            )
            speed(calm), speed(beside)
            port = Port(services[1].name)
            with started(python(TROUBLED, other), STOKER_SERVICE=services[1].name) as troubled:
                troubled.stdout.readline()
                began = time.perf_counter()
                wait_until(lambda: str(other) in port.job()["verdict"]["finding"])
                named = time.perf_counter() - began
                # The slow loader's own work would otherwise be taken from both.
                during = [speed(beside) / alone(calm, services[1]) for _ in range(5 * rounds)]
            after = [speed(beside) / speed(calm) for _ in range(5 * rounds)]
        return spread(during), spread(after), f"{named:.2f}"

    def alone(healthy, other_service):
        other_service.process.send_signal(signal.SIGSTOP)
        result = speed(healthy)
        other_service.process.send_signal(signal.SIGCONT)
        return result

    (other := scratch / "other").symlink_to(root)
    (flag := scratch / "flag").touch()
    table("The other loader's storage", "Beside it", "Once it is closed", "Seconds to the verdict")
    for name, shim in {
        "1 s for each call": storage(1000, folder=other),
        "Hung": storage(folder=other, hang_while=flag),
    }.items():
        row(name, *trial(shim))


def main():
    cases = {
        case.__name__: case
        for case in (opens, cpu, traffic, start, recovery, monitoring, storage_faults)
    }
    parser = argparse.ArgumentParser(prog="tests/bench/run --scale", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photographs, at any depth")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        root = make_tree("photos", arguments.photos, Path(scratch))
        for case in arguments.cases:
            cases[case](root, Path(scratch), arguments.rounds)


if __name__ == "__main__":
    main()
