"""Six trainers and their daemons are killed, stopped and robbed of files, storage, servers, disk
caches, memory and threads, in a seeded sequence. The first peeks, the others abandon passes, and
the third opens late.

STOKER_CHAOS_SECONDS and STOKER_CHAOS_SEED give longer or other runs.
"""

import itertools
import json
import os
import random
import shutil
import statistics
import sys
import time
import uuid
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from support.cgroups import limited
from support.files import make_folder, paths_in, picture, truncate
from support.processes import DAEMON, ROOT, has_ended, python, run, started, wait_until
from support.shards import write_tar
from support.storage import storage
from support.web_server import FAULTS, web_server

LONG_SECONDS = float(os.environ.get("STOKER_CHAOS_SECONDS", 60))
SEED = int(os.environ.get("STOKER_CHAOS_SEED", 0))
HERE = Path(__file__).parent
VICTIMS = [3, 11, 12, 30, 46]
ACTIONS = ["kill", "kill private", "stop", "remove", "truncate", "replace", "mend"]
ACTIONS += ["add and restart", "remove and restart", "hang", "take memory", "take threads"]
ACTIONS += ["kill worker", "bad answers", "outage", "damage disk cache", "remove disk cache"]
# Each one's dataset, daemon and cache level. Lists and shards come from a web server.
TRAINERS = [
    ("folder", "fragile", "encoded"),
    ("folder", "steady", "auto"),
    ("folder", None, "index"),
    ("recorded", "fragile", "auto"),
    ("list", "fragile", "auto"),
    ("shards", "disk-only", "encoded"),
]
PRIVATE, RECORDED, LISTED = 2, 3, 4
# The limits of the fragile daemon, where a cgroup can be made.
MEGABYTES, TASKS = 400, 30


def make_data(root):
    """The same images as a folder, a list and shards."""
    paths = paths_in(make_folder(root, 47, (120, 90)))
    names = [str(path.relative_to(root)) for path in paths]
    (root / "names").write_text("\n".join(names))
    (root / "list.csv").write_text("".join(f"{name},{label_of(name)}\n" for name in names))
    for shard in range(4):
        members = {}
        for key, path in list(enumerate(paths))[12 * shard : 12 * shard + 12]:
            members |= {f"{key}.jpg": path.read_bytes(), f"{key}.cls": str(label_of(path))}
        write_tar(root / f"part-{shard}.tar", members)
    return paths


def label_of(path):
    return int(Path(path).parent.name[-1])


def undisturbed(*roots):
    """For each root and trainer, its rows by the position after each batch, in their order."""
    script = """
        from chaos_trainer import EPOCHS, make_loader, rows
        roots, kinds = json.loads(sys.argv[1]), sys.argv[2:]
        for root in roots:
            for number, kind in enumerate(kinds):
                in_python = {"execution": "python", "num_workers": 0} if kind == "recorded" else {}
                loader = make_loader(kind, root, number % 3, **in_python)
                places = []
                for _ in range(EPOCHS):
                    for batch in loader:
                        state = loader.state_dict()
                        places.append([[state["epoch"], int(state["consumed"])], rows([batch])])
                print(json.dumps(places))
    """
    paths = f"{os.environ['PYTHONPATH']}:{ROOT}/tests:{HERE}"
    kinds = [kind for kind, _, _ in TRAINERS]
    command = python(script, json.dumps(list(map(str, roots))), *kinds, torch=True)
    lines = run(*command, PYTHONPATH=paths).stdout.splitlines()
    found = [{tuple(at): rows for at, rows in json.loads(line)} for line in lines]
    return found[: len(kinds)], found[len(kinds) :]


class Job:
    """Trainer 0 and two of the daemons are never killed, so that any leak has time to show."""

    def __init__(self, root, out, stack):
        self.tag = f"chaos-{uuid.uuid4().hex[:8]}"
        self.hang_flag, self.disk = out / "hang", out / "disk"
        self.cgroup = stack.enter_context(limited(MEGABYTES, TASKS, is_required=False))
        self.server = stack.enter_context(web_server(root))
        self.server.log = deque(maxlen=1)
        # Two daemons share the disk cache.
        disk = ["--disk-cache", self.disk, "--disk-cache-size=2M"]
        self.commands = {
            "steady": [DAEMON, "--service", f"{self.tag}-steady"],
            "disk-only": [DAEMON, "--service", f"{self.tag}-disk-only", "--cache-size=0", *disk],
            "fragile": self.cgroup.wrap(
                ["prlimit", "--nofile=128", DAEMON, "--service", f"{self.tag}-fragile", *disk]
            ),
        }
        for number, (kind, daemon, cache) in enumerate(TRAINERS):
            location = self.server.url if kind in ("list", "shards") else root
            arguments = [out, number, kind, location, f"{self.tag}-{daemon}" if daemon else ""]
            self.commands[number] = [sys.executable, HERE / "chaos_trainer.py", *arguments, cache]
        self.stacks = {name: stack.enter_context(ExitStack()) for name in self.commands}
        self.processes, self.seen = {}, []
        for name in self.commands:
            if name != PRIVATE:
                self.start(name)

    def start(self, name):
        paths = f"{os.environ['PYTHONPATH']}:{ROOT}/tests"
        variables = {"PYTHONPATH": paths, **storage(hang_while=self.hang_flag)}
        process = self.stacks[name].enter_context(started(self.commands[name], **variables))
        self.processes[name] = psutil.Process(process.pid)
        self.seen.append(self.processes[name])

    def children_of(self, name):
        children = self.processes[name].children()
        self.seen += children
        return children

    def kill(self, name):
        assert not has_ended(self.processes[name]), f"{name} has ended by itself"
        self.children_of(name)
        self.processes[name].kill()
        wait_until(lambda: has_ended(self.processes[name]))
        self.stacks[name].close()

    def kill_children(self, name, count=None):
        """The private daemon, or the Python workers."""
        for child in self.children_of(name)[:count]:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def restart_daemons(self):
        self.kill("fragile")
        self.kill_children(PRIVATE)
        self.start("fragile")
        time.sleep(0.5)

    def crowd(self, script):
        """Another process of the job, which must get what it asks for."""
        if self.cgroup.folders:
            run(*self.cgroup.wrap([sys.executable, "-c", f"import threading, time\n{script}"]))

    def usage(self):
        lasting = (self.processes[name] for name in ("steady", "disk-only", 0))
        return [
            n for p in lasting for n in (p.memory_info().rss >> 20, p.num_fds(), p.num_threads())
        ]


def disturb(job, action, chance, files, versions):
    victim = chance.choice(VICTIMS)
    if action == "kill":
        name = chance.choice(["fragile", "fragile", *range(1, len(TRAINERS))])
        job.kill(name)
        time.sleep(chance.choice([0, 0, 0.5]))
        job.start(name)
    elif action == "kill private":
        job.kill_children(PRIVATE)
    elif action == "kill worker":
        job.kill_children(RECORDED, 1)
    elif action in ("bad answers", "outage"):
        faults = [FAULTS["503"]] if action == "outage" else [*FAULTS.values(), *[id] * len(FAULTS)]
        job.server.fault = lambda exchange: random.choice(faults)(exchange)
        # Otherwise the caches would spare the server nearly all requests.
        shutil.rmtree(job.disk, ignore_errors=True)
        time.sleep(chance.choice([0.3, 1.5, 2.5]))
        job.server.fault = lambda exchange: None
    elif action == "damage disk cache":
        for path in job.disk.glob("*/*.*"):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                file.seek(random.randint(0, path.stat().st_size))
                file.write(random.randbytes(500)) if random.random() < 0.7 else file.truncate()
    elif action == "remove disk cache":
        shutil.rmtree(job.disk, ignore_errors=True)
    elif action == "stop":
        process = job.processes[chance.choice(list(job.commands))]
        process.suspend()
        time.sleep(chance.choice([0.1, 0.1, 0.5, 2.5]))
        process.resume()
    elif action == "remove":
        files[victim].unlink()
        time.sleep(0.3)
    elif action == "truncate":
        truncate(files[victim])
    elif action == "add and restart":
        added = shutil.copyfile(files[0], files[0].with_name("0.jpg"))
        job.restart_daemons()
        added.unlink()
    elif action == "remove and restart":
        files[victim].unlink()
        job.restart_daemons()
    elif action == "hang":
        job.hang_flag.touch()
        time.sleep(chance.choice([0.2, 0.2, 2.5]))
        job.hang_flag.unlink()
    elif action == "take memory":
        job.crowd(f"held = b'x' * ({MEGABYTES - 60} << 20); time.sleep(0.2)")
    elif action == "take threads":
        job.crowd("for _ in range(8): threading.Thread(target=time.sleep, args=[0.3]).start()")
    if action in ("remove", "remove and restart", "replace", "mend"):
        shutil.copyfile(versions[action == "replace"][victim], files[victim])
    time.sleep(chance.uniform(0, 0.5))


def entries_in(log):
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def has_batches(log):
    return any("at" in entry for entry in entries_in(log))


def check_batches(batches, first, second, labels):
    places = list(first)
    for before, after in itertools.pairwise(places.index(tuple(batch["at"])) for batch in batches):
        # A trainer that is killed before its checkpoint gets that batch again.
        assert after in (before, (before + 1) % len(places))
    for batch in batches:
        at = tuple(batch["at"])
        for row, original, replaced in zip(batch["rows"], first[at], second[at], strict=True):
            is_stand_in = not row[1] and row[2] == labels[row[0]]
            is_black = row[:3] == [*original[:2], -1]
            assert row in (original, replaced) or (
                original[0] in VICTIMS and (is_stand_in or is_black)
            )


@pytest.mark.timeout(LONG_SECONDS + 180)
@pytest.mark.parametrize(
    "seconds", [0, pytest.param(LONG_SECONDS, marks=pytest.mark.slow)], ids=["once", "long"]
)
def test_what_is_delivered_is_right_or_reported_and_nothing_grows_or_stays(tmp_path, seconds):
    roots = [tmp_path / name for name in ("first", "second", "live")]
    *versions, files = map(make_data, roots)
    for victim in VICTIMS:
        picture(1000 + victim, 77, 99).save(versions[1][victim])
    first, second = undisturbed(*roots[:2])
    logs = [tmp_path / f"{number}.log" for number in range(len(TRAINERS))]
    shared_memory = set(os.listdir("/dev/shm"))
    chance, usage = random.Random(SEED), []

    with ExitStack() as stack:
        job = Job(roots[2], tmp_path, stack)
        wait_until(lambda: all(map(has_batches, logs[:2])), 60)
        job.start(PRIVATE)
        wait_until(lambda: all(map(has_batches, logs)), 60)
        end = time.monotonic() + seconds
        while not usage or time.monotonic() < end:
            for action in chance.sample(ACTIONS, len(ACTIONS)):
                disturb(job, action, chance, files, versions)
                usage.append(job.usage())
        for victim in VICTIMS:
            shutil.copyfile(versions[0][victim], files[victim])
        # Only a new loader is sure to notice at once that a file on a server has changed.
        job.kill(LISTED)
        job.start(LISTED)
        calm = time.time()

        def calm_batches(log):
            return [entry for entry in entries_in(log) if entry.get("time", 0) > calm]

        wait_until(lambda: all(len(calm_batches(log)) >= 30 for log in logs), 60, pause=0.5)
        for name in reversed(job.commands):
            job.kill(name)
    wait_until(lambda: all(map(has_ended, job.seen)), 10)
    assert job.tag not in Path("/proc/net/unix").read_text(errors="replace")
    assert not [name for name in set(os.listdir("/dev/shm")) - shared_memory if "stoker" in name]

    labels = list(map(label_of, files))
    for rank, log in enumerate(logs):
        batches = [entry for entry in entries_in(log) if "at" in entry]
        check_batches(batches, first[rank], second[rank], labels)
        assert not [entry for entry in entries_in(log) if "has changed" in entry.get("error", "")]
        # Once what was prefetched has passed, no trace of the other versions is left in any cache.
        assert all(batch["rows"] == first[rank][tuple(batch["at"])] for batch in batches[-12:])
        errors = len(entries_in(log)) - len(batches)
        print(f"{TRAINERS[rank]}: {len(batches)} batches, {errors} errors")

    quarter = len(usage) // 4
    early, late = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (usage[quarter : 2 * quarter], usage[-quarter:])
    )
    print(
        f"{len(usage)} disturbances; MiB, descriptors, threads of daemons and trainer:", early, late
    )
    # Readers come and go with slow storage, and a few disturbances show no trend.
    for before, after, slack in (
        zip(early, late, [16, 4, 64, 16, 64, 64, 16, 4, 8], strict=True) if seconds else ()
    ):
        assert after <= before + slack
