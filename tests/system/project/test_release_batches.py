"""Whatever changes inside, the batches stay those of the release."""

import json

import pytest

from support.processes import ROOT
from support.release_batches import PIPELINES, digest_of_batches, digest_of_files, make_files

RELEASED = json.loads((ROOT / "tests/formats/batches-1.json").read_text())
# That release resized to within a level or two of Pillow, which later ones equal.
CORRECTED = json.loads((ROOT / "tests/formats/batches-2.json").read_text())
DIGESTS = RELEASED["batches"] | CORRECTED["batches"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = make_files(tmp_path_factory.mktemp("released"))
    assert digest_of_files(root) == RELEASED["files"], "this Pillow writes other test files"
    return root


@pytest.mark.parametrize("cache", ["none", "auto"])
@pytest.mark.parametrize("name", PIPELINES)
def test_the_bytes_are_the_releases(files, name, cache):
    assert digest_of_batches(name, files, cache=cache) == DIGESTS[name]
