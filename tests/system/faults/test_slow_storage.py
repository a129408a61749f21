"""One dataset's storage is slow or hangs, and another's is well. tests/bench has the speeds."""

import itertools
import threading
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

import stoker
from support.batches import AUGMENT, rows
from support.control import Port
from support.files import make_folder
from support.processes import daemons, wait_until
from support.shards import make_shards
from support.storage import calls, storage


@pytest.fixture
def troubled(tmp_path):
    return make_folder(tmp_path / "troubled", 300, (16, 16))


def loader_of(root, service, **arguments):
    data = stoker.ImageFolder(root, AUGMENT)
    return stoker.DataLoader(data, 8, service=service.name, cache="none", seed=0, **arguments)


@contextmanager
def training(loader):
    """On a thread of its own, until the loader is closed on leaving."""

    def train():
        with suppress(stoker.ConfigError):
            for _ in itertools.chain.from_iterable(itertools.repeat(loader)):
                pass

    thread = threading.Thread(target=train)
    thread.start()
    try:
        yield
    finally:
        loader.close()
        thread.join()


def threads_named(service, name):
    tasks = psutil.Process(service.process.pid).threads()
    names = []
    for task in tasks:
        with suppress(OSError), open(f"/proc/{service.process.pid}/task/{task.id}/comm") as file:
            names.append(file.read().strip())
    return names.count(name)


@pytest.mark.parametrize(("hung_loaders", "descriptors"), [(1, 64), (5, 1024)])
def test_a_healthy_stream_goes_on_beside_hung_ones_and_after_them(
    folder, troubled, tmp_path, hung_loaders, descriptors
):
    (flag := tmp_path / "flag").touch()
    shim, launcher = (
        storage(folder=troubled, hang_while=flag),
        ["prlimit", f"--nofile={descriptors}"],
    )
    with daemons("--threads", 2, launcher=launcher, **shim) as service:
        healthy = loader_of(folder, service, timeout=10)
        healthy.set_epoch(0)
        expected = rows(healthy)
        with ExitStack() as stack:
            for _ in range(hung_loaders):
                stack.enter_context(training(loader_of(troubled, service)))
            wait_until(lambda: service.status().get("slow_call", {}).get("seconds", 0) > 0.3, 5)
            assert [rows(healthy) for _ in range(5)] == [expected] * 5
        assert [rows(healthy) for _ in range(5)] == [expected] * 5

        flag.unlink()
        assert len(rows(loader_of(troubled, service))) == 300
        wait_until(lambda: threads_named(service, "stoker-worker") == 2)
        wait_until(lambda: threads_named(service, "stoker-reader") == 0)


@pytest.mark.parametrize("descriptors", [1024, 64])
def test_a_healthy_stream_does_not_take_turns_with_a_slow_one(
    folder, troubled, tmp_path, descriptors
):
    log, launcher = tmp_path / "log", ["prlimit", f"--nofile={descriptors}"]
    with daemons(
        "--threads", 2, launcher=launcher, **storage(1000, log, folder=troubled)
    ) as service:
        slow, healthy = loader_of(troubled, service), loader_of(folder, service)
        with training(slow):
            wait_until(lambda: len(calls(log, "open")) > 8)
            for _ in range(30):
                list(healthy)
            # By turns, it would have had more samples than the healthy one.
            assert slow.stats()["samples"] < healthy.stats()["samples"]


@pytest.mark.parametrize("is_hung", [False, True], ids=["slow", "hung"])
def test_the_verdict_names_the_storage_and_the_path_before_any_batch(
    folder, troubled, tmp_path, is_hung
):
    (flag := tmp_path / "flag").touch()
    shim = storage(3000, folder=troubled, hang_while=flag if is_hung else None)
    with daemons(**shim) as service:
        port, slow = Port(service.name), loader_of(troubled, service)
        with training(loader_of(folder, service)), training(slow):
            wait_until(lambda: port.job()["verdict"]["cause"] == "storage", 5)
            assert f"on {troubled}/class0/0000" in port.job()["verdict"]["finding"]
            assert slow.stats()["batches"] == 0


@pytest.mark.slow
def test_storage_that_is_slow_but_keeps_up_is_not_blamed(troubled):
    with daemons(**storage(30)) as service:
        loader, port, causes = loader_of(troubled, service), Port(service.name), set()
        for _ in itertools.islice(loader, 20):
            threading.Event().wait(0.1)
            causes.add(port.job()["verdict"]["cause"])
    assert "storage" not in causes
    assert "trainer" in causes


@pytest.mark.parametrize("kind", ["files", "shards"])
def test_reads_that_fail_are_named_and_leave_nothing_wrong_behind(troubled, tmp_path, kind):
    shards = make_shards(tmp_path, 2, 8) / "*.tar"
    data = stoker.ImageFolder(troubled, AUGMENT) if kind == "files" else stoker.WebDataset(shards)
    with daemons(**storage(fail_while=(flag := tmp_path / "flag"))) as service:
        loader = stoker.DataLoader(data, 8, service=service.name, seed=0)
        flag.touch()
        with pytest.raises(stoker.SampleError, match=r"0\.(jpg|png): Input/output error"):
            rows(loader)
        flag.unlink()
        healthy = stoker.DataLoader(data, 8, seed=0)
        for each in (loader, healthy):
            each.set_epoch(5)
        assert rows(loader) == rows(healthy)
