"""Watches and disturbs a daemon's storage, through faulty_storage.cc."""

from collections import Counter

from support.processes import BUILD


def storage(delay_ms=None, log=None, folder=None, hang_while=None, fail_while=None, shared=None):
    """Variables for the daemon, which will also crash on crash.jpg, and hang while hang.jpg exists.

    They affect ".jpg" and ".tar" files, or with `folder` only those below it. The delay is added to
    each open, read and stat, as on a busy network file system. Opens and stats hang while the file
    `hang_while` exists, and reads fail while `fail_while` does. With `shared=True`, all files pass
    for those of a network file system.
    """
    variables = {"STOKER_STORAGE_MODULE": BUILD / "lib/libfaulty_storage.so"}
    variables |= {"FAULTS_DELAY_MS": delay_ms, "FAULTS_LOG": log, "FAULTS_FOLDER": folder}
    variables |= {
        "FAULTS_HANG_WHILE": hang_while,
        "FAULTS_FAIL_WHILE": fail_while,
        "FAULTS_SHARED": shared,
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


def calls(log, kind):
    """How often each file has seen an "open" or a "stat"."""
    lines = log.read_text().splitlines() if log.exists() else []
    return Counter(line.split(" ", 1)[1] for line in lines if line.startswith(kind))
