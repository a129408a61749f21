"""The examples in the README and the docs, for the tests that run them."""

import os
import re
import subprocess
import sys

import pytest
import torch

from support.processes import BIN, ROOT

PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# As after `pip install`, with `python`, `stoker` and `stokerd` on it.
PATH = f"{BIN}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"


def blocks(page, language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return pattern.findall(PAGES[page].read_text())


def examples(language, *pages):
    """As parameters of a test."""
    found = [pytest.param(code, id=page) for page in pages for code in blocks(page, language)]
    assert found, f"{pages} have no example in {language}"
    return found


def write_tutorial(folder, is_changed=False):
    """Its scripts and its dataset. `is_changed` makes the change of its fourth step."""
    maker, trainer = blocks("tutorial", "python")
    if is_changed:
        (change,) = blocks("tutorial", "diff")
        old, new = ("".join(re.findall(rf"^{sign}(.*\n)", change, re.M)) for sign in ("-", r"\+"))
        assert old in trainer
        trainer = trainer.replace(old, new)
    (folder / "train.py").write_text(trainer)
    if not (folder / "photos").exists():
        subprocess.run([sys.executable, "-c", maker], cwd=folder, check=True)


def run_example(code, names):
    exec(code if torch.cuda.is_available() else code.replace('"cuda"', '"cpu"'), names)
