"""`stoker run` outside Slurm, and daemons that die."""

import json
import signal
import sys

import psutil
import pytest

import stoker
from support.batches import AUGMENT, rows
from support.files import make_folder, paths_in
from support.processes import BIN, ROOT, has_ended, python, run, started, wait_until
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
