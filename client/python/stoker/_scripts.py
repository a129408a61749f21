"""The console scripts, each of which becomes the native program of its name."""

import os
import sys
from pathlib import Path


def _exec_program(name: str) -> None:
    program = str(Path(__file__).parent / "bin" / name)
    # The command reads Parquet through the Python that it was installed for.
    os.environ.setdefault("STOKER_PYTHON", sys.executable)
    os.execv(program, [program, *sys.argv[1:]])


def stoker() -> None:
    _exec_program("stoker")


def stokerd() -> None:
    _exec_program("stokerd")
