"""Runs clang-tidy on each source, in the build's batches, and on those that it leaves out."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

build = Path(sys.argv[1]).resolve()
settings = Path(".clang-tidy").resolve()


def sources_of(unit):
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


# For each source, what the compiler is given for it, and how.
units = {
    source: (Path(entry["file"]), entry["command"])
    for entry in json.loads((build / "compile_commands.json").read_text())
    for source in sources_of(Path(entry["file"]))
    if source.suffix in (".c", ".cc")
}


def unit_of(source):
    neighbour = next(built for built in units if built.parent == source.parent)
    return units.get(source, (source, units[neighbour][1]))


def check(unit, command):
    words = shlex.split(command)
    flags = [word for word in words[1 : words.index("-o")] if not word.startswith("-mtls")]
    # Each vector target repeats the same source, so one will do.
    flags += ["-DHWY_COMPILE_ONLY_STATIC", "-Wno-unknown-warning-option"]
    tidy = ["clang-tidy-19", "--quiet", f"--config-file={settings}", unit, "--", *flags]
    result = subprocess.run(tidy, cwd=build, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


listed = subprocess.check_output(["git", "ls-files", *(sys.argv[2:] or ["*.c", "*.cc"])], text=True)
chosen = dict(unit_of(Path(name).resolve()) for name in listed.splitlines())
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    passed = list(pool.map(check, chosen.keys(), chosen.values()))
print(f"clang-tidy passed {sum(passed)} of {len(passed)} sources and batches")
sys.exit(not all(passed))
