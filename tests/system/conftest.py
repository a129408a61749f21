import time

import pytest

from support import files, random_calls


@pytest.fixture(scope="session")
def settled_folders(tmp_path_factory):
    """Recording sends the bytes of a file that is under two seconds old, and not its path."""
    root = tmp_path_factory.mktemp("settled")
    files.make_folder(root / "photos", 22, lambda sample: (170 + 3 * sample, 230 - 2 * sample))
    files.make_folder(root / "damaged", 40, (180, 160))
    for sample in (5, 17, 18):
        files.truncate(files.paths_in(root / "damaged")[sample])
    for name in ("doomed", "evicted"):
        files.make_folder(root / name, 12, (180, 160))
    random_calls.make_files(root / "mixed")
    time.sleep(2.05)
    return root


@pytest.fixture
def photos(settled_folders):
    """22 JPEGs that are large enough to be worth asking the daemon for."""
    return settled_folders / "photos"


@pytest.fixture
def damaged(settled_folders):
    """40 JPEGs, of which 5, 17 and 18 are truncated."""
    return settled_folders / "damaged"
