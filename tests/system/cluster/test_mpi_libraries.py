"""An installation without a module of the site's own, as the wheel is, finds the site's MPI.

tests/install/run runs these with the wheel itself, and test_slurm.py has them under Slurm.
"""

import json
import os
import re
import shutil

import pytest

import stoker
from support.batches import AUGMENT, rows
from support.manual import blocks
from support.mpi import mpich_compiler, mpich_library, mpiexec, with_mpich
from support.processes import daemons, mpirun, python, run
from support.storage import calls, storage


@pytest.fixture
def installed(like_the_wheel):
    yield like_the_wheel
    (like_the_wheel / "lib/libstoker_mpi.so").unlink(missing_ok=True)


def mpi_check(installed, **variables):
    """Without srun, which would look for this site's Slurm."""
    doctor = [installed / "bin/stoker", "doctor", "--json"]
    report = run(*doctor, check=False, **{"PATH": "/absent"} | variables).stdout
    return next(check for check in json.loads(report)["checks"] if check["name"] == "MPI")


def check_that_two_daemons_share(folder, log, **launch):
    def ranks(**arguments):
        data = stoker.ImageFolder(folder, AUGMENT)
        return [
            stoker.DataLoader(data, 4, True, rank=rank, world_size=2, seed=3, **arguments)
            for rank in (0, 1)
        ]

    with daemons("--peer-threads=2", ranks=2, **launch, **storage(log=log)) as pair:
        assert "without MPI" not in pair.log()
        found, expected = ranks(service=pair.name), ranks()
        for _ in range(3):
            assert list(map(rows, found)) == list(map(rows, expected))
        assert all(status["peers"]["requests"] > 0 for status in pair.statuses())
        assert pair.stop() == 0
    assert calls(log, "open").total() < 2 * 37


@pytest.mark.parametrize("launcher", [mpirun, mpiexec], ids=["Open MPI", "MPICH"])
def test_the_launcher_decides_between_two_libraries(installed, folder, tmp_path, launcher):
    launch = {"launcher": launcher(2), "program": installed / "bin/stokerd"}
    check_that_two_daemons_share(folder, tmp_path / "log", **launch, **with_mpich())


def test_trainers_under_mpichs_launcher_know_their_ranks(folder):
    script = """
        loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), distributed=True)
        os.write(1, f"{[int(batch.indices[0]) for batch in loader][:2]}\\n".encode())
    """
    lines = run(*mpiexec(2), *python(script, folder), **with_mpich()).stdout.splitlines()
    assert sorted(lines) == ["[0, 2]", "[1, 3]"]


def test_doctor_names_the_library_that_the_user_has_loaded(installed, tmp_path):
    assert mpi_check(installed)["finding"].startswith("Open MPI v")
    finding = mpi_check(installed, **with_mpich())["finding"]
    assert finding.startswith("MPICH Version: 4.")
    assert finding.endswith(f"({mpich_library()})")

    # As a conda environment has it.
    for name in ("bin", "lib"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/mpiexec").touch()
    (tmp_path / "lib/libmpi.so.12").symlink_to(mpich_library())
    assert f"{tmp_path}/lib/libmpi.so.12" in mpi_check(installed, PATH=tmp_path / "bin")["finding"]


def test_doctor_says_why_none_will_do(installed, tmp_path):
    (tmp_path / "libmpi.so.12").write_text("a library that is damaged")
    check = mpi_check(installed, PMI_RANK=0, LD_LIBRARY_PATH=tmp_path)
    assert f"{tmp_path}/libmpi.so.12: " in check["finding"]
    assert "Open MPI cannot start from PMI-2" in check["finding"]
    assert "stoker build-mpi" in check["remedy"]
    check = mpi_check(installed, STOKER_MPI_MODULE=mpich_library())
    assert "not a module for this version of Stoker" in check["finding"]


def test_one_command_builds_the_module_that_daemons_then_take(installed, folder, tmp_path):
    compiler = mpich_compiler(tmp_path / "sites cc")
    before = set(os.listdir(installed / "lib"))
    assert "MPICH" in run(installed / "bin/stoker", "build-mpi", MPICC=compiler).stdout
    assert set(os.listdir(installed / "lib")) - before == {"libstoker_mpi.so"}
    assert mpi_check(installed)["finding"].startswith("MPICH")
    launch = {"launcher": mpiexec(2), "program": installed / "bin/stokerd", "UCX_TLS": "tcp,self"}
    check_that_two_daemons_share(folder, tmp_path / "log", **launch)


def test_it_may_go_elsewhere_as_the_manual_shows(installed, tmp_path, monkeypatch):
    (script,) = [each for each in blocks("install", "sh") if "STOKER_MPI_MODULE" in each]
    home = {"HOME": tmp_path / "new", "PATH": f"{installed}/bin:{os.environ['PATH']}"}
    output = run("bash", "-c", f"{script}stoker doctor; true", **home, **with_mpich()).stdout
    assert "set STOKER_MPI_MODULE" in output
    assert re.search(r"ok +MPI +Open MPI.* through .*/stoker-mpi.so", output)
    monkeypatch.chdir(tmp_path / "new")
    assert mpi_check(installed, STOKER_MPI_MODULE="stoker-mpi.so")["level"] == "ok"


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--mpicc=/absent"], 2, "load the cluster's MPI"),
        (["--mpicc", shutil.which("false")], 3, "must be the C compiler of an MPI"),
        (["--mpicc", shutil.which("true")], 3, "the new module does not load"),
        (["-o", "/dev/null/module.so"], 2, "cannot write in /dev/null"),
        (["-o", "."], 2, "is a folder"),
    ],
)
def test_a_build_that_fails_says_why_and_keeps_the_old_module(installed, flags, code, message):
    (installed / "lib/libstoker_mpi.so").write_text("old")
    before = os.listdir(installed / "lib")
    result = run(installed / "bin/stoker", "build-mpi", *flags, check=False)
    assert (result.returncode, message in result.stderr) == (code, True), result.stderr
    assert os.listdir(installed / "lib") == before
    assert (installed / "lib/libstoker_mpi.so").read_text() == "old"
