"""Real limits on memory and tasks, in cgroups below the one that the tests run in."""

import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.processes import wait_until

# For each version of cgroups.
_LIMITS = {"memory": ("memory.limit_in_bytes", "memory.max"), "pids": ("pids.max", "pids.max")}


def _own_folder(controller):
    """With whether it is of version 2."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    if controller in paths:
        return Path("/sys/fs/cgroup", controller, paths[controller]), False
    return Path("/sys/fs/cgroup", paths.get("", "")), True


class Cgroup:
    def __init__(self):
        self.folders = {}

    def wrap(self, command=()):
        """The command, or a launcher for one, within the limits."""
        script = "".join(f"echo $$ >'{at}/cgroup.procs' && " for at in set(self.folders.values()))
        return ["sh", "-c", script + 'exec "$@"', "sh", *command]

    def read(self, controller, *names):
        files = (self.folders[controller] / name for name in names)
        return next(file for file in files if file.exists()).read_text()

    def oom_kills(self):
        lines = self.read("memory", "memory.events", "memory.oom_control").splitlines()
        return int(dict(map(str.split, lines))["oom_kill"])


def _remove(folder):
    with suppress(OSError):
        folder.rmdir()
    return not folder.exists()


@contextmanager
def limited(megabytes=None, tasks=None, *, is_required=True):
    """Where no cgroup can be made, it skips the test, or else limits nothing."""
    cgroup, name = Cgroup(), f"stoker-test-{uuid.uuid4().hex[:8]}"
    limits = {"memory": megabytes and megabytes << 20, "pids": tasks}
    made = set()
    try:
        try:
            for controller in filter(limits.get, limits):
                parent, is_unified = _own_folder(controller)
                (folder := parent / name).mkdir(exist_ok=True)
                made.add(folder)
                with open(folder / _LIMITS[controller][is_unified], "r+") as file:
                    file.write(str(limits[controller]))
                cgroup.folders[controller] = folder
                for swap in ("memory.swappiness", "memory.swap.max"):
                    if (folder / swap).exists():
                        (folder / swap).write_text("0")
        except OSError as error:
            if is_required:
                pytest.skip(f"this user cannot make a cgroup with limits here: {error}")
        yield cgroup
    finally:
        # This also shows that nothing is left running in it.
        wait_until(lambda: all(map(_remove, made)))
