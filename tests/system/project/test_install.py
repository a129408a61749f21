"""The quicker ways to install, each used outside the checkout. tests/install/run has the rest."""

import os
import re
import sys
import tarfile
from pathlib import Path

import pytest
import torch

from support.processes import BUILD, ROOT, mpirun, python, run, started

pytestmark = pytest.mark.slow


@pytest.mark.timeout(1200)
def test_pip_brings_the_package_and_both_programs(folder, tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    # As deep as the main build and with its settings, so that ccache has nearly all objects.
    alike = {"CXX": os.environ.get("CXX", "c++"), "CMAKE_ARGS": os.getenv("STOKER_CMAKE_ARGS", "")}
    run(*pip, f"-Cbuild-dir={BUILD}-wheel", f"--target={site}", ROOT, timeout=1100, **alike)

    script = """
        assert stoker.__file__.startswith(os.environ["PYTHONPATH"])
        print(len(list(stoker.DataLoader(stoker.ImageFolder(sys.argv[1])))))
    """
    assert run(*python(script, folder), PYTHONPATH=site).stdout == "37\n"
    installed = {"PYTHONPATH": site, "STOKER_SERVICE": tmp_path.name}
    with started([*mpirun(2), site / "bin/stokerd"], **installed) as launcher:
        assert run(*python(script, folder), **installed).stdout == "37\n"
        assert "rank 0 of 2" in run(site / "bin/stoker", "status", **installed).stdout
        run(site / "bin/stoker", "stop", **installed)
        assert launcher.wait(30) == 0
    run(
        sys.executable,
        ROOT / "tests/install/main_job.py",
        "before",
        PYTHONPATH=site,
        TORCH_USE_RTLD_GLOBAL=1,
    )
    (module,) = site.glob("stoker/_core*.so")
    assert "nccl" not in run("ldd", module).stdout


def test_a_source_package_has_all_the_sources_and_nothing_built(tmp_path):
    script = "import sys, scikit_build_core.build as b; print(b.build_sdist(sys.argv[1]))"
    name = run("env", "-C", ROOT, sys.executable, "-c", script, tmp_path).stdout.split()[-1]
    with tarfile.open(tmp_path / name) as package:
        held = {name.partition("/")[2] for name in package.getnames()}
    sources = [ROOT / part for part in ("client", "common", "proto", "server")]
    kinds = {".c", ".cc", ".cu", ".h", ".html", ".proto", ".py", ".pyi", ".txt", ".typed"}
    needed = [path for part in sources for path in part.rglob("*") if path.suffix in kinds]
    assert {str(path.relative_to(ROOT)) for path in needed} | {"deploy/dependencies.cmake"} <= held
    assert not [name for name in held if name.startswith(("build", "dist"))]


def test_all_missing_libraries_are_named_at_once(tmp_path):
    lacking = ["-DCMAKE_DISABLE_FIND_PACKAGE_GIF=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"]
    result = run("cmake", "-S", ROOT, "-B", tmp_path, *lacking, check=False, PKG_CONFIG_LIBDIR="/")
    assert result.returncode != 0
    assert "apt-get install libcli11-dev libgif-dev libavif-dev" in result.stderr
    assert "conda-forge cli11 giflib libavif" in result.stderr
    assert "libpng-dev" not in result.stderr


def test_find_package_gives_a_client_that_also_links_behind_libtorch(folder, tmp_path):
    libraries = Path(torch.__file__).parent / "lib"
    includes, body = re.search(
        r"```cpp\n(#.*?\n)\n(.*?)```", (ROOT / "docs/interface.md").read_text(), re.DOTALL
    ).groups()
    (tmp_path / "documented.cc").write_text(
        f"{includes}void step(float*, std::int64_t*, void*);\nvoid train(void* stream) {{\n{body}}}"
    )
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        find_package(stoker REQUIRED)
        add_executable(user {ROOT}/client/examples/read_folder.cc)
        target_link_libraries(user stoker::client)
        add_executable(torchs {ROOT}/client/examples/read_folder.cc)
        target_link_libraries(torchs -Wl,--no-as-needed {libraries}/libtorch_cpu.so stoker::client)
        add_library(documented OBJECT documented.cc)
        target_link_libraries(documented stoker::client)
    """)
    build = tmp_path / "build"
    run("cmake", "-GNinja", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    run("ninja", "-C", build)
    for program in ("user", "torchs"):
        assert "took 37 samples" in run(build / program, folder, 1).stdout
    assert "libtorch_cpu" in run("ldd", build / "torchs").stdout
    assert "protobuf" not in run("ldd", build / "user").stdout
    assert "nccl" not in run("ldd", build / "user").stdout
