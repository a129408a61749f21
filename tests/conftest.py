import os

import pytest

import stoker
from support import files, processes

# Before any test module imports those libraries.
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.fixture(scope="session", autouse=True)
def _private_surroundings(tmp_path_factory):
    """Tests must find neither the user's daemons nor the job that they run in."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in list(os.environ):
            if name.startswith("SLURM_") or name in ("STOKER_SERVICE", "RANK", "WORLD_SIZE"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """37 small JPEGs of unequal sizes. Tests leave it as it is."""
    root = tmp_path_factory.mktemp("folder")
    return files.make_folder(root, 37, lambda sample: (50 + 3 * sample, 120 - 2 * sample))


@pytest.fixture
def numbers(tmp_path):
    """Makes a dataset of tiny images of a given length."""
    return lambda count: stoker.Idx(*files.make_idx(tmp_path / f"idx{count}", count)[:2])


@pytest.fixture
def service():
    with processes.daemons() as running:
        yield running
