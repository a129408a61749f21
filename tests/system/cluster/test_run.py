"""`stoker run` outside Slurm, and daemons that die."""

import json
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack

import psutil
import pytest

import stoker
from support.batches import AUGMENT, rows
from support.files import make_folder, paths_in
from support.processes import BIN, ROOT, Service, has_ended, python, run, started, wait_until
from support.storage import storage

STOKER_RUN = [BIN / "stoker", "run", "--"]
TRAINER = f"""
    sys.path.append({str(ROOT / "tests")!r})
    from support.batches import AUGMENT, rows
    loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], AUGMENT), 2, True, seed=0)
    taken = []
    for batch in loader:
        taken.append(batch)
        if len(taken) % 6 == 0:
            print()
            input()
    print(json.dumps(rows(taken)))
"""


def daemon_of(process):
    children = psutil.Process(process.pid).children(recursive=True)
    (daemon,) = [child for child in children if child.name() == "stokerd"]
    return daemon


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "stoker status --json && exit 7"], 7),
        (["sh", "-c", "stoker stop && sleep 1.5 && ! stoker status"], 0),
        (["sh", "-c", "kill -9 $$"], 137),
        (["no-such-program", "--help"], 127),
    ],
)
def test_the_commands_exit_code_is_returned_and_the_daemon_is_gone(command, code):
    name = ["--service", f"run-{code}"]
    result = run(BIN / "stoker", "run", *name, "--", *command, check=False, PATH=f"{BIN}:/usr/bin")
    assert result.returncode == code, result.stderr
    assert "no daemon" in run(BIN / "stoker", "status", *name, check=False).stderr


def test_flags_reach_the_daemon_and_a_bad_one_runs_nothing():
    status = ["--", BIN / "stoker", "status", "--json"]
    result = run(BIN / "stoker", "run", "--threads", "1", "--cache-size", "1K", *status)
    (daemon,) = json.loads(result.stdout)["daemons"]
    assert (daemon["threads"], daemon["cache"]["capacity_bytes"]) == (1, 1024)
    result = run(BIN / "stoker", "run", "--threads", "many", "--", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (3, "")
    assert "--threads" in result.stderr


@pytest.mark.parametrize("launcher", [STOKER_RUN, []], ids=["run", "private"])
def test_batches_go_on_byte_for_byte_after_each_kill(folder, launcher):
    expected = rows(stoker.DataLoader(stoker.ImageFolder(folder, AUGMENT), 2, True, seed=0))
    with started([*launcher, *python(TRAINER, folder)]) as job:
        for _ in range(3):
            job.stdout.readline()
            daemon_of(job).kill()
            print(file=job.stdin, flush=True)
        assert json.loads(job.stdout.readline()) == [list(row) for row in expected]
        assert job.wait(30) == 0


@pytest.mark.parametrize("launcher", [STOKER_RUN, []], ids=["run", "private"])
def test_a_file_that_crashes_the_daemon_ends_in_an_error_and_is_named(tmp_path, launcher):
    victim = paths_in(make_folder(tmp_path, 20))[15]
    victim = victim.rename(victim.with_name("crash.jpg"))
    script = "list(stoker.DataLoader(stoker.ImageFolder(sys.argv[1])))"
    result = run(*launcher, *python(script, tmp_path), check=False, **storage())
    assert result.returncode == 1
    assert f"crashed while it worked on {victim}" in result.stderr
    assert "4 times at the same step" in result.stderr.split("ServiceError")[1]


def test_signals_go_to_the_command():
    script = "import signal as s; s.pthread_sigmask(0, [10, 15]); print(); "
    script += "print(s.sigwait([10, 15])); exit(s.sigwait([10, 15]))"
    with started([*STOKER_RUN, sys.executable, "-uc", script]) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGUSR1)
        assert job.stdout.readline() == "10\n"
        job.terminate()
        assert job.wait(30) == 15


def test_the_daemon_does_not_outlive_a_killed_stoker_run():
    with started([*STOKER_RUN, "sh", "-c", "echo; read line"]) as job:
        job.stdout.readline()
        daemon = daemon_of(job)
        job.kill()
        wait_until(lambda: has_ended(daemon))


def member(name, *flags):
    """A run whose command waits for a line, and then exits with it."""
    command = [BIN / "stoker", "run", "--service", name, *flags, "--"]
    return started([*command, "sh", "-c", "echo; read code; exit $code"], subprocess.PIPE)


def leave(job, code=0):
    """Its output must end when it does."""
    errors = job.communicate(f"{code}\n", 30)[1]
    assert job.returncode == code
    return errors


@pytest.fixture(params=["name", "path"])
def sweep(request, tmp_path_factory):
    name = f"sweep-{uuid.uuid4().hex[:8]}"
    return Service(
        name if request.param == "name" else f"{tmp_path_factory.mktemp('s')}/s", None, None
    )


def test_a_second_run_joins_the_first_and_the_service_ends_with_the_last(folder, sweep):
    def files_read():
        dataset = stoker.ImageFolder(folder, AUGMENT)
        rows(stoker.DataLoader(dataset, 8, service=sweep.name, cache="encoded", seed=0))
        return sweep.status()["flow"]["totals"]["files_read"]

    with member(sweep.name) as first:
        first.stdout.readline()
        daemon, before = psutil.Process(sweep.status()["pid"]), files_read()
        with member(sweep.name, "--threads", "1") as second:
            second.stdout.readline()
            assert "joining" not in leave(first, 3)
            assert sweep.status()["pid"] == daemon.pid
            assert files_read() == before >= 37
            errors = leave(second)
    assert has_ended(daemon)
    assert "keeps the flags that it has" in errors
    assert "served" in errors


def test_runs_that_start_together_have_one_daemon(sweep):
    with ExitStack() as stack:
        jobs = [stack.enter_context(member(sweep.name)) for _ in range(6)]
        assert [job.stdout.readline() for job in jobs] == ["\n"] * 6
        daemon = psutil.Process(sweep.status()["pid"])
        assert sum("joining" in leave(job) for job in jobs) == 5
    assert has_ended(daemon)


def test_runs_that_follow_each_other_closely_all_have_a_daemon(sweep):
    one = f"{BIN}/stoker run --service {sweep.name} -- {BIN}/stoker status"
    lane = f"for _ in 1 2 3 4 5 6; do {one} || exit 1; sleep 0.0$1; done"
    with (
        started(["sh", "-c", lane, "sh", "1"]) as one,
        started(["sh", "-c", lane, "sh", "7"]) as other,
    ):
        assert [job.wait(60) for job in (one, other)] == [0, 0]


def test_a_shared_service_survives_kills_but_not_its_last_run(sweep):
    def next_daemon(before=None):
        def find():
            return [each["pid"] for each in sweep.statuses() if each["pid"] != before]

        return psutil.Process(*wait_until(find))

    with member(sweep.name) as first, member(sweep.name) as second:
        first.stdout.readline(), second.stdout.readline()
        daemon = next_daemon()
        first.kill()
        daemon.kill()
        daemon = next_daemon(daemon.pid)
        daemon.parent().kill()
        daemon = next_daemon(daemon.pid)
        second.kill()
        wait_until(lambda: has_ended(daemon))


def test_a_daemon_that_was_started_by_hand_is_used_and_left_running(service):
    with member(service.name) as job:
        job.stdout.readline()
        assert "joining" in leave(job)
    assert service.status()["pid"] == service.process.pid


def test_a_shared_service_that_cannot_start_runs_nothing(sweep):
    flags = ["--service", sweep.name, "--threads", "many"]
    result = run(BIN / "stoker", "run", *flags, "--", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (3, "")
    assert "--threads" in result.stderr
