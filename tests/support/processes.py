"""Real daemons and trainers, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("STOKER_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
DAEMON = Path(os.environ.get("STOKER_DAEMON", BIN / "stokerd"))


def lacking(reason):
    """CI must run everything that can run without a GPU."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_until(condition, seconds=30, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(pause)
    return result


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def environment(**variables):
    return os.environ | {name: str(value) for name, value in variables.items()}


def run(*command, check=True, timeout=100, **variables):
    result = subprocess.run(
        list(map(str, command)),
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def python(script, *arguments, torch=False):
    """A command. Hiding torch saves seconds, and is how a machine without it behaves."""
    prelude = "import sys\n" if torch else "import sys; sys.modules['torch'] = None\n"
    prelude += "import json, os, time, stoker\nfrom stoker import transforms as T\n"
    return [sys.executable, "-u", "-c", prelude + textwrap.dedent(script), *map(str, arguments)]


def mpirun(ranks, transports="self,vader"):
    network = ["--mca", "btl", transports, "--mca", "btl_tcp_if_include", "lo"]
    return ["mpirun", "--bind-to", "none", *network, "-n", str(ranks)]


@contextmanager
def started(command, stderr=None, **variables):
    """On leaving, kills the process and those that it has started."""
    with subprocess.Popen(
        list(map(str, command)),
        env=environment(**variables),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                process.kill()


class Service:
    def __init__(self, name, process, log):
        self.name = name
        self.process = process
        self._log = log

    def statuses(self):
        result = run(BIN / "stoker", "status", "--json", "--service", self.name, check=False)
        return json.loads(result.stdout)["daemons"] if result.returncode == 0 else []

    def status(self):
        (only,) = self.statuses()
        return only

    def totals(self):
        return [status["flow"]["totals"] for status in self.statuses()]

    def log(self):
        return self._log.read_text(errors="replace")

    def stop(self):
        run(BIN / "stoker", "stop", "--service", self.name)
        return self.process.wait(30)


@contextmanager
def daemons(*flags, ranks=1, name=None, launcher=(), program=DAEMON, **variables):
    name = name or f"test-{uuid.uuid4().hex[:12]}"
    launcher = launcher or (mpirun(ranks) if ranks > 1 else ())
    command = [*launcher, program, "--service", name, *flags]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch) / "log"
        # Open MPI's own files go there too, since a killed job leaves them behind.
        variables |= {"TMPDIR": scratch, "OMPI_MCA_btl_vader_backing_directory": scratch}
        with log.open("w") as stderr, started(command, stderr, **variables) as process:
            service = Service(name, process, log)
            wait_until(lambda: process.poll() is not None or len(service.statuses()) == ranks)
            assert process.poll() is None, service.log()
            yield service
