"""Each verdict, by causing it. The network's is in test_slurm.py."""

import os
import re
import time

import pytest

import stoker
from stoker import transforms as T
from support.control import Port
from support.files import make_folder
from support.processes import BIN, BUILD, daemons, lacking, mpirun, python, run, wait_until
from support.recording import Files
from support.storage import storage


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("large"), 24, (900, 700), suffix="png")


def train(root, service, seconds=1.5, step=0.0, batch_size=4, size=32, ranks=1, **arguments):
    """The ranks keep in step, as they do in DDP."""
    data = stoker.ImageFolder(root, T.Compose([T.Resize((size, size)), T.ToTensor()]))
    arguments = {"cache": "none", "world_size": ranks, "service": service.name} | arguments
    loaders = [stoker.DataLoader(data, batch_size, rank=r, **arguments) for r in range(ranks)]
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in zip(*loaders, strict=True):
            time.sleep(step)
    return loaders


def on_the_double():
    package = BUILD / "python-double"
    return package if package.exists() else lacking("this build has no CUDA")


def verdict(service):
    time.sleep(0.2)
    return Port(service.name).job()["verdict"]


def test_without_trainers_there_is_none(service):
    assert verdict(service)["cause"] == "idle"
    service.stop()
    assert "verdict" not in service.log()


def test_the_trainer(folder, service):
    train(folder, service, step=0.1)
    assert verdict(service)["cause"] == "trainer"
    assert (
        "trainer is the bottleneck"
        in run(BIN / "stoker", "status", "--service", service.name).stdout
    )
    service.stop()
    assert re.search("verdict on .*: The trainer is the bottleneck", service.log())


def test_decoding(large):
    with daemons("--threads", 1) as service:
        train(large, service, step=0.01)
        found = verdict(service)
    assert found["cause"] == "decoding"
    assert f"{found['more_cores']} more would end the wait" in found["finding"]
    assert re.search("--threads|--cpus-per-task", found["remedy"])


def test_the_remedy_names_the_loaders_own_limit(large):
    with daemons("--threads", 2) as service:
        loaders = train(large, service, threads=1)
        assert "threads=" in verdict(service)["remedy"]
        assert loaders


def test_storage(folder):
    with daemons(**storage(delay_ms=100)) as service:
        train(folder, service)
        assert verdict(service)["cause"] == "storage"


@pytest.mark.slow
def test_storage_behind_a_peer_is_not_the_network(tmp_path):
    make_folder(tmp_path, 400, (16, 16))
    with daemons(ranks=2, **storage(delay_ms=40)) as service:
        train(tmp_path, service, seconds=3, batch_size=20, shuffle=True, cache="encoded")
        assert verdict(service)["cause"] == "storage"


def test_the_copy_of_batches_that_the_trainer_keeps(folder, service):
    data = stoker.ImageFolder(folder, T.Compose([T.CenterCrop(600), T.ToTensor()]))
    loader = stoker.DataLoader(data, 12, service=service.name, drop_last=True)
    kept = list(loader)
    for _ in range(12):
        for batch in loader:
            kept = [*kept[:3], batch]
            time.sleep(0.05)
    assert loader.stats()["host_copies"] > 30
    found = verdict(service)
    assert (found["cause"], "let go" in found["remedy"]) == ("copy", True)


def test_the_copy_to_the_gpu_on_the_double_whose_staging_has_nvtx_ranges(folder, service):
    script = """
        import ctypes
        ctypes.CDLL(stoker._core.__file__).double_slow_copies(40)
        data = stoker.ImageFolder(sys.argv[1], T.Compose([T.CenterCrop(8), T.ToTensor()]))
        with stoker.DataLoader(data, device="cuda:0") as loader:
            for _ in range(2):
                for batch in loader: pass
    """
    variables = {"PYTHONPATH": on_the_double(), "STOKER_SERVICE": service.name}
    variables["NVTX_INJECTION64_PATH"] = BUILD / "lib/libnvtx_listener.so"
    ranges = run(*python(script, folder), **variables).stderr
    assert "copy to the GPU is the bottleneck" in verdict(service)["finding"]
    assert set(re.findall("push stoker: (.*)", ranges)) == {
        "pin ring",
        "copy",
        "finish",
        "hand over",
    }
    assert ranges.count("push") == ranges.count("pop")


@pytest.mark.parametrize("arguments", ["'device': 'cuda:0'", "'pin_memory': True"])
@pytest.mark.slow
def test_a_trainer_that_runs_ahead_of_a_busy_gpu_is_not_waiting_for_the_loader(
    folder, service, arguments
):
    script = f"""
        import ctypes
        gpu = ctypes.CDLL(stoker._core.__file__)
        data = stoker.ImageFolder(sys.argv[1], T.Compose([T.CenterCrop(100), T.ToTensor()]))
        with stoker.DataLoader(data, **{{{arguments}}}) as loader:
            walk = stoker._core.NativeEpoch(loader._driver.engine)
            # As under torch, the batches are for the default stream.
            while walk.next(0, None):
                gpu.double_launch(60)
            assert loader.stats()["wait_seconds"] > 1
    """
    run(*python(script, folder), PYTHONPATH=on_the_double(), STOKER_SERVICE=service.name)
    assert verdict(service)["cause"] == "trainer"


def test_one_slow_node(folder):
    shim = " ".join(f"{name}={value}" for name, value in storage(delay_ms=300).items())
    second_is_slow = f'[ $OMPI_COMM_WORLD_RANK = 1 ] && export {shim}; exec "$@"'
    with daemons(ranks=3, launcher=[*mpirun(3), "sh", "-c", second_is_slow, "sh"]) as service:
        train(folder, service, seconds=3, step=0.01, ranks=3)
        found = verdict(service)
        assert found["cause"] == "slow_node"
        assert re.search(r"\(daemon 1\).* Storage is the bottleneck", found["finding"])
        service.stop()
        wait_until(lambda: re.search(r"verdict on the job: One slow node.*daemon 1", service.log()))


class Slow:
    def __init__(self, work):
        self.work = work

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        self.work()
        return index


def compute():
    end = time.thread_time() + 0.005
    while time.thread_time() < end:
        pass


def sleep():
    time.sleep(0.01)


def slow_collate(samples):
    for _ in samples:
        compute()
    return samples


def python_verdict(service, dataset, **arguments):
    """With the milliseconds of the dataset, the collation and the daemon, and the loader's row."""
    loader = stoker.DataLoader(dataset, 4, service=service.name, **arguments)
    end = time.monotonic() + 1.5
    while time.monotonic() < end:
        any(time.monotonic() > end for _ in loader)
    found = verdict(service)
    times = re.search(
        r"takes (\S+) ms in your .*, (\S+) in collation and (\S+) in", found["finding"]
    )
    row = run(BIN / "stoker", "status", "--service", service.name).stdout.split("dataset\n")[1]
    return found, list(map(float, times.groups())), row.splitlines()[0].split()


@pytest.mark.filterwarnings("ignore:this loader runs in Python", "ignore:This DataLoader will")
@pytest.mark.parametrize(
    ("work", "workers", "finding", "remedy"),
    [
        (sleep, 2, "workers sleep", "needs no more cores"),
        (
            compute,
            len(os.sched_getaffinity(0)) + 2,
            "short of cores",
            "more workers alone will not",
        ),
        (compute, 0, "in the trainer itself", "Set num_workers"),
    ],
)
def test_python_workers_that_wait_are_told_from_those_that_compute(
    service, work, workers, finding, remedy
):
    found, (dataset, collation, daemon), row = python_verdict(
        service, Slow(work), num_workers=workers
    )
    assert (found["cause"], finding in found["finding"], remedy in found["remedy"]) == (
        "python",
        True,
        True,
    )
    assert dataset > 10 * collation
    assert daemon == 0
    assert (row[1:4], row[12]) == ([str(os.getpid()), "pytest", "python"], "-")


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_time_in_collation_is_named(service):
    found, (dataset, collation, _), _ = python_verdict(
        service, Slow(int), collate_fn=slow_collate, num_workers=1
    )
    assert collation > 10 * dataset
    assert "collate_fn" in found["remedy"]


def test_a_recorded_loaders_first_wait_is_no_longer_than_its_life(photos, service):
    began = time.monotonic()
    loader = stoker.DataLoader(Files(photos), 4, service=service.name, execution="recorded")
    walk = iter(loader)
    next(walk)

    def longest_wait():
        return max((each["wait_p99_seconds"] for each in service.status()["streams"]), default=0)

    assert wait_until(longest_wait) < time.monotonic() - began


def test_a_recorded_loader_that_waits_for_the_daemon_does_not_blame_python(large):
    with daemons("--threads", 1) as service:
        found, (dataset, _, daemon), row = python_verdict(
            service, Files(large), num_workers=1, persistent_workers=True, cache="none"
        )
    assert (found["cause"], row[3]) == ("decoding", "recorded")
    assert "is recorded" in found["finding"]
    assert daemon > dataset > 0
