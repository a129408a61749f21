"""MPICH, beside the Open MPI that the machine has installed."""

import os
from pathlib import Path


def mpich_library():
    (library,) = Path(os.environ["STOKER_TOOLS"]).glob("mpi-mpich/usr/lib/*/libmpich.so.12")
    return library


def with_mpich():
    """The variables that `module load mpich` would set."""
    return {"LD_LIBRARY_PATH": mpich_library().parent, "UCX_TLS": "tcp,self"}


def mpiexec(ranks):
    hydra = mpich_library().parents[2] / "bin/mpiexec.hydra"
    return [hydra, "-launcher", "fork", "-hosts", "127.0.0.1", "-n", str(ranks)]


def mpich_compiler(path):
    """Debian's mpicc works only where its package installs it."""
    library = mpich_library()
    (headers,) = library.parents[2].glob("include/*/mpich")
    flags = f"-I{headers} {library} -Wl,-rpath,{library.parent}"
    path.write_text(f'#!/bin/sh\nexec cc "$@" {flags}\n')
    path.chmod(0o755)
    return path
