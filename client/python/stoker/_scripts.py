"""The console scripts, each of which becomes the native program of its name."""

import os
import sys
from pathlib import Path


def _become(name: str) -> None:
    program = str(Path(__file__).parent / "bin" / name)
    os.execv(program, [program, *sys.argv[1:]])


def stoker() -> None:
    _become("stoker")


def stokerd() -> None:
    _become("stokerd")
