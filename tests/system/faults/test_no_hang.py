"""Promise 7: no hang and no litter."""

import os
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest

import stoker
from support.batches import AUGMENT, rows
from support.processes import daemons, has_ended, python, started, wait_until

TRAINER = """
    steps = T.Compose([T.Resize((96, 96)), T.ToTensor()])
    loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], steps), 2)
    walk = iter(loader)
    held = next(walk)
    print("running")
    input()
"""


def make(folder, **arguments):
    return stoker.DataLoader(stoker.ImageFolder(folder, AUGMENT), 2, True, seed=0, **arguments)


def rings_of(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("stoker-ring")


def test_a_named_service_is_awaited_and_never_started(folder):
    with pytest.raises(stoker.ServiceError, match="stokerd --service absent"):
        make(folder, service="absent", timeout=0.3)


def test_a_trainer_may_start_before_its_daemon(folder):
    name = f"late-{os.getpid()}"
    with started(python("    print()" + TRAINER, folder), STOKER_SERVICE=name) as trainer:
        trainer.stdout.readline()
        time.sleep(0.5)
        with daemons(name=name):
            assert trainer.stdout.readline() == "running\n"


def test_a_stopped_daemon_gives_a_timeout_and_then_goes_on(folder, service):
    walk = iter(make(folder, service=service.name, timeout=1))
    taken = [next(walk)]
    service.process.send_signal(signal.SIGSTOP)
    with pytest.raises(stoker.ServiceError, match="within 1 s"):
        taken.extend(walk)
    service.process.send_signal(signal.SIGCONT)
    assert rows(taken) + rows(walk) == rows(make(folder))


def test_a_killed_daemon_gives_an_error(folder, service):
    walk = iter(make(folder, service=service.name, timeout=0.5))
    service.process.kill()
    with pytest.raises(stoker.ServiceError, match=service.name):
        list(walk)


def test_waiting_releases_the_gil_and_close_ends_it(folder, service):
    loader = make(folder, service=service.name)
    walk = iter(loader)
    service.process.send_signal(signal.SIGSTOP)
    threading.Timer(0.5, loader.close).start()
    with pytest.raises(stoker.ConfigError, match="closed"):
        list(walk)


def test_ctrl_c_ends_a_wait(folder, service):
    script = TRAINER + "\n    try: list(walk)\n    except KeyboardInterrupt: print('interrupted')"
    with started(python(script, folder), STOKER_SERVICE=service.name) as trainer:
        trainer.stdout.readline()
        service.process.send_signal(signal.SIGSTOP)
        print(file=trainer.stdin, flush=True)
        time.sleep(0.5)
        trainer.send_signal(signal.SIGINT)
        assert trainer.communicate(timeout=10)[0] == "interrupted\n"


def test_python_exits_while_a_thread_waits():
    script = """
        import threading
        data = stoker.ImageFolder("/")
        threading.Thread(target=stoker.DataLoader, args=[data], daemon=True).start()
        class Slow:
            def __del__(self, sleep=time.sleep): sleep(0.3)
        slow = Slow()
        time.sleep(0.3)
    """
    with started(python(script), STOKER_SERVICE="absent") as trainer:
        assert trainer.wait(20) == 0


def test_prefetch_goes_on_while_the_trainer_holds_the_gil(folder, service):
    script = """
        import ctypes
        loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], T.CenterCrop(8)), 10)
        for batch in loader: pass
        del batch
        print()
        ctypes.PyDLL(None).sleep(100)
    """
    with started(python(script, folder), STOKER_SERVICE=service.name) as trainer:
        trainer.stdout.readline()
        # The ring's four slots fill with the next epoch.
        wait_until(lambda: service.totals()[0]["samples"] == 2 * 37)


def test_a_killed_trainers_ring_is_freed(folder, service):
    with started(python(TRAINER, folder), STOKER_SERVICE=service.name) as trainer:
        trainer.stdout.readline()
        assert rings_of(service.process.pid) == 1
    wait_until(lambda: rings_of(service.process.pid) == 0 and not service.status()["streams"])
    assert len(rows(make(folder, service=service.name))) == 37


def test_a_private_daemon_dies_with_its_trainer_despite_a_forked_child(folder, tmp_path):
    script = f"""
    os.set_inheritable(os.open({str(tmp_path / "trainers-file")!r}, os.O_CREAT), True)
    {TRAINER.replace('print("running")', "os.fork() and print()")}
    """
    shared_before = set(os.listdir("/dev/shm"))
    with started(python(script, folder)) as trainer:
        trainer.stdout.readline()
        (daemon,) = [c for c in psutil.Process(trainer.pid).children() if c.name() == "stokerd"]
        assert not any("trainers-file" in file.path for file in daemon.open_files())
        trainer.kill()
        wait_until(lambda: has_ended(daemon), 10)
    assert set(os.listdir("/dev/shm")) <= shared_before


def test_a_killed_private_daemon_is_replaced(folder):
    walk = iter(make(folder))
    first = next(walk)
    (daemon,) = [child for child in psutil.Process().children() if child.name() == "stokerd"]
    daemon.kill()
    assert rows([first]) + rows(walk) == rows(make(folder))


def test_a_killed_daemons_name_is_free_at_once(tmp_path, folder):
    for name in (f"again-{os.getpid()}", str(tmp_path / "s")):
        for _ in range(2):
            with daemons(name=name):
                assert len(rows(make(folder, service=name))) == 37


@pytest.mark.slow
def test_an_idle_daemon_sleeps_and_frees_its_ring(folder, service):
    loader = make(folder, service=service.name)
    first = rows(loader)
    wait_until(lambda: rings_of(service.process.pid) == 0)

    def wakeups():
        tasks = Path(f"/proc/{service.process.pid}/task").glob("*/status")
        return [line for task in tasks for line in task.read_text().splitlines() if "ctxt" in line]

    twin = make(folder)
    assert (first, rows(loader)) == (rows(twin), rows(twin))
    loader.close()
    time.sleep(1.5)
    before = wakeups()
    time.sleep(1.5)
    assert wakeups() == before
