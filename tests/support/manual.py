"""The examples in the README and the docs, for the tests that run them."""

import os
import re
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


def run_example(code, names):
    exec(code if torch.cuda.is_available() else code.replace('"cuda"', '"cpu"'), names)
