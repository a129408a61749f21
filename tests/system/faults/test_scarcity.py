"""Clusters that give a job few descriptors, CPUs or bytes, and jobs with very many samples."""

import json
import os
import re
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

import stoker
from support.cgroups import limited
from support.files import let_files_settle, make_folder, picture
from support.processes import DAEMON, daemons, lacking, python, run, started
from support.shards import make_shards
from support.storage import calls, storage

EPOCH = """
    data = stoker.ImageFolder(sys.argv[1], T.Compose([T.RandomResizedCrop(400), T.ToTensor()]))
    print(sum(len(images) for images, _ in stoker.DataLoader(data, 16)))
"""


def with_mount(options, target, command):
    if run("unshare", "--mount", "true", check=False).returncode != 0:
        lacking("mounting needs root, and the right to make namespaces")
    script = 'mount -t tmpfs -o "$1" none "$2" || exit; head -c 1M /dev/zero >"$2/filler"'
    script += '; shift 2; exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", options, target, *command]


def test_a_ring_may_be_larger_than_dev_shm(folder):
    assert run(*with_mount("size=64m", "/dev/shm", python(EPOCH, folder))).stdout == "37\n"


@pytest.mark.parametrize("options", ["size=4k", "ro"], ids=["full", "read-only"])
def test_a_home_that_takes_no_file(folder, tmp_path, options):
    command = with_mount(options, tmp_path, python(EPOCH, folder))
    result = run(*command, HOME=tmp_path, XDG_CACHE_HOME=tmp_path / ".cache")
    assert result.stdout == "37\n"
    assert "is not saved" in result.stderr


@pytest.mark.slow
def test_256_descriptors_serve_2000_shards_and_10000_kept_labels(tmp_path):
    script = """
        data = stoker.WebDataset(sys.argv[1])
        loader, labels, counts = stoker.DataLoader(data, 1, True, cache="none"), [], []
        for _ in range(5):
            labels += [batch[1] for batch in loader]
            counts.append(len(os.listdir("/proc/self/fd")))
        print(json.dumps([len(labels), sum(int(label[0]) for label in labels), counts]))
    """
    command = python(script, make_shards(tmp_path, 2000, 1) / "*.tar")
    kept, total, counts = json.loads(run("prlimit", "--nofile=256", *command).stdout)
    assert (kept, total, len(set(counts))) == (10_000, 5 * sum(range(2000)), 1)


def test_opens_grow_with_files_and_not_with_samples(tmp_path):
    # The shim watches only such names, and a file's name decides nothing here.
    shards = [
        shard.rename(shard.with_suffix(".jpg")) for shard in make_shards(tmp_path, 3, 50).iterdir()
    ]
    with open(tmp_path / "array.jpg", "wb") as file:
        np.save(file, np.zeros((150, 4)))
    with daemons(**storage(log=tmp_path / "log")) as service:
        for dataset in (stoker.WebDataset(shards), stoker.Arrays(tmp_path / "array.jpg")):
            assert (
                len(list(stoker.DataLoader(dataset, 1, True, cache="none", service=service.name)))
                == 150
            )
    assert list(calls(tmp_path / "log", "open").values()) == [1] * 4


def test_listing_100000_files_touches_none_of_them(tmp_path):
    first = make_folder(tmp_path / "set", 1) / "class0"
    for number in range(1, 1000):
        os.link(first / "00000.jpg", first / f"{number:05}.jpg")
    for label in range(1, 100):
        first.with_name(f"class{label}").symlink_to(first)
    let_files_settle()
    with daemons(**storage(log=tmp_path / "log")) as service:
        assert (
            len(stoker.DataLoader(stoker.ImageFolder(first.parent), service=service.name))
            == 100_000
        )
    assert not calls(tmp_path / "log", "open") + calls(tmp_path / "log", "stat")


@pytest.mark.slow
def test_a_list_of_5_million_rows_is_held_once(tmp_path):
    picture(0, 8, 8).save(tmp_path / "a.png")
    (tmp_path / "list.csv").write_bytes(b"a.png,1\n" * 5_000_000)
    megabytes = []
    with daemons("--threads", 8) as service, ExitStack() as stack:
        dataset = stoker.ImageList(tmp_path / "list.csv")
        for rank in range(8):
            options = {"rank": rank, "world_size": 8, "cache": "none", "service": service.name}
            batches = iter(
                stack.enter_context(stoker.DataLoader(dataset, 500, True, num_workers=8, **options))
            )
            for _ in range(10):
                next(batches)
            megabytes.append(psutil.Process(service.process.pid).memory_full_info().pss >> 20)
    assert len(dataset) == 5_000_000
    assert max(megabytes) < 1.2 * megabytes[0]


def test_jobs_start_together_straight_after_one_was_killed(folder):
    endless = python(EPOCH + "    time.sleep(100)", folder)
    with started(endless) as first:
        assert first.stdout.readline() == "37\n"
    with ExitStack() as stack:
        jobs = [stack.enter_context(started(python(EPOCH, folder))) for _ in range(4)]
        assert [(job.stdout.read(), job.wait()) for job in jobs] == [("37\n", 0)] * 4


def test_a_private_daemon_holds_none_of_its_trainers_descriptors(folder, tmp_path):
    script = (
        "    os.set_inheritable(os.open(sys.argv[2], os.O_CREAT), True)" + EPOCH + "    input()"
    )
    with started(python(script, folder, tmp_path / "held")) as trainer:
        trainer.stdout.readline()
        (daemon,) = psutil.Process(trainer.pid).children()
        holders = [[file.path for file in each.open_files()] for each in (daemon.parent(), daemon)]
    assert [str(tmp_path / "held") in paths for paths in holders] == [True, False]


def test_one_allowed_cpu_is_named_and_the_trainers_mask_is_left_alone(folder):
    allowed = os.sched_getaffinity(0)
    with daemons("--threads", 8, launcher=["taskset", "-c", min(allowed)]) as service:
        list(stoker.DataLoader(stoker.ImageFolder(folder), service=service.name))
        assert "only 1 CPU(s) are usable" in service.log()
    assert os.sched_getaffinity(0) == allowed


def test_local_ranks_share_the_allowed_cpus_and_not_the_nodes():
    allowed = sorted(os.sched_getaffinity(0))[:4]
    launcher = ["taskset", "-c", ",".join(map(str, allowed))]
    job = {"SLURM_JOB_CPUS_PER_NODE": "24(x2)", "RANK": 0, "WORLD_SIZE": 2}
    with daemons(
        "--private", launcher=launcher, LOCAL_RANK=0, LOCAL_WORLD_SIZE=2, **job
    ) as service:
        assert service.status()["threads"] == max(len(allowed) // 2, 1)


def test_a_loader_that_asks_for_more_threads_than_there_are_is_told(folder):
    script = "stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), threads=8)"
    result = run("taskset", "-c", min(os.sched_getaffinity(0)), *python(script, folder))
    assert "threads is 8, but the daemon has 1 worker(s)" in result.stderr


SEVERAL_LOADERS = """
    data = stoker.ImageFolder(sys.argv[1], T.Resize((96, 96)))
    loaders = []
    for _ in range(4):
        loaders.append(stoker.DataLoader(data, 8, cache="none", timeout=20))
        print(sum(len(images) for images, _ in loaders[-1]))
"""


@pytest.fixture
def many(tmp_path):
    return make_folder(tmp_path / "many", 300, (16, 16))


def test_more_workers_than_the_limit_of_tasks_allows(many):
    with (
        limited(tasks=40) as cgroup,
        daemons("--threads", 64, launcher=cgroup.wrap(), **storage(delay_ms=10)) as service,
    ):
        command = cgroup.wrap(python(SEVERAL_LOADERS, many))
        result = run(*command, STOKER_SERVICE=service.name, OPENBLAS_NUM_THREADS=1)
        assert result.stdout.split() == ["300"] * 4
        assert re.search(r"limits leave room for \d+ of 64 worker", service.log())
        assert cgroup.read("pids", "pids.events").split() == ["max", "0"]


@pytest.mark.slow
def test_readers_leave_threads_for_later_loaders_under_ulimit(many, tmp_path):
    """Root is exempt, so this runs as a user that has no other process."""
    if os.geteuid() != 0:
        lacking("changing the user needs root")
    user = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
    reading = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    command = ["prlimit", "--nproc=30", *user, *reading, *python(SEVERAL_LOADERS, many)]
    variables = {"OPENBLAS_NUM_THREADS": 1, "XDG_CACHE_HOME": tmp_path, "STOKER_DAEMON": DAEMON}
    assert run(*command, **storage(delay_ms=10), **variables).stdout.split() == ["300"] * 4


@pytest.mark.parametrize("tasks", [1, 2, 3, 4, 5, 8])
@pytest.mark.slow
def test_too_few_tasks_are_named_and_no_daemon_stays(folder, tasks):
    with limited(tasks=tasks) as cgroup:
        command = cgroup.wrap(python(EPOCH, folder))
        result = run(*command, check=False, OPENBLAS_NUM_THREADS=1)
    assert result.stdout == "37\n" or "limit of tasks" in result.stderr, result.stderr


def test_slow_reads_leave_descriptors_for_rings(many):
    command = ["prlimit", "--nofile=64", *python(SEVERAL_LOADERS, many)]
    assert run(*command, **storage(delay_ms=20)).stdout.split() == ["300"] * 4
