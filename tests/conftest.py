import os

import pytest

import stoker
from support import files, processes

# Before any test module imports those libraries.
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(AWS_EC2_METADATA_DISABLED="true", no_proxy="127.0.0.1", NO_PROXY="127.0.0.1")


@pytest.fixture(scope="session", autouse=True)
def _private_surroundings(tmp_path_factory):
    """Tests must find neither the user's daemons and keys nor the job that they run in."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in list(os.environ):
            is_users = name.startswith(("SLURM_", "AWS_", "STOKER_DISK_", "STOKER_HTTP_"))
            if is_users or name in ("STOKER_SERVICE", "RANK", "WORLD_SIZE"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        # A test that forgets its own endpoint gets nowhere.
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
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
