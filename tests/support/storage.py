"""Watches and disturbs a daemon's calls on ".jpg" files, through storage_shim.cc."""

from collections import Counter

from support.processes import BUILD


def storage(delay_ms=None, log=None, folder=None, hang_while=None):
    """Variables for the daemon, which will also crash on crash.jpg, and hang while hang.jpg exists.

    The delay is added to each open, read and stat, as on a busy network file system. All calls
    hang while the file `hang_while` exists. With `folder`, only what is below that is affected.
    """
    variables = {"LD_PRELOAD": BUILD / "lib/libstorage_shim.so"}
    variables |= {"SHIM_DELAY_MS": delay_ms, "SHIM_LOG": log}
    variables |= {"SHIM_FOLDER": folder, "SHIM_HANG_WHILE": hang_while}
    return {name: str(value) for name, value in variables.items() if value is not None}


def calls(log, kind):
    """How often each file has seen an "open" or a "stat"."""
    lines = log.read_text().splitlines() if log.exists() else []
    return Counter(line.split(" ", 1)[1] for line in lines if line.startswith(kind))
