import os
import shutil
from pathlib import Path

import pytest

from support.processes import BIN, BUILD


@pytest.fixture(scope="session")
def like_the_wheel(tmp_path_factory):
    """The programs and the modules for both ABIs. STOKER_WHEEL names an installed wheel's."""
    if installed := os.environ.get("STOKER_WHEEL"):
        return Path(installed)
    prefix = tmp_path_factory.mktemp("installed")
    modules = [BUILD / f"lib/libstoker_mpi_{abi}.so" for abi in ("openmpi", "mpich")]
    for path in [BIN / "stoker", BIN / "stokerd", *modules]:
        (prefix / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, prefix / path.parent.name)
    return prefix
