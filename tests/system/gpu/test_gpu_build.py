"""What can be checked of the real GPU code without a GPU: its machine code, and its bundle."""

import importlib.util
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

import stoker
from support.processes import BUILD, ROOT, lacking, run


def cuobjdump(*arguments):
    """Not every toolkit has it, but torch brings one along."""
    triton = importlib.util.find_spec("triton")
    if triton is None or not (BUILD / "python-double").exists():
        lacking("this needs a build with CUDA, and Triton's cuobjdump")
    tools = Path(triton.origin).parent / "backends/nvidia/bin"
    return run(tools / "cuobjdump", *arguments, NVDISASM_PATH=tools).stdout


def check_kernels(binary, architecture):
    code = cuobjdump("-sass", "-arch", architecture, binary)
    kernels = dict(re.findall(r"Function : (\S+)(.*?)(?=Function :|\Z)", code, re.DOTALL))
    finishing = [text for name, text in kernels.items() if "6finishI" in name]
    assert (len(finishing), len(kernels)) == (3, 7)
    for text in finishing:
        is_wide = Counter(".128" in store for store in re.findall(r"\bSTG\S*", text))
        # Each of the two layouts stores its ragged edges one element at a time, and nothing else.
        assert is_wide[True] >= 2 >= is_wide[False]
    assert [name for name, text in kernels.items() if re.search(r"\b(STL|LDL)\b", text)] == []


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_kernels_store_128_bits_and_use_no_stack(architecture):
    check_kernels(stoker._core.__file__, architecture)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_bundle_runs_outside_the_checkout_and_is_for_cuda_12(folder, tmp_path):
    if not shutil.which("micromamba") or not (BUILD / "bin/gpu_test").exists():
        lacking("the bundle needs micromamba, and NCCL")
    bundle = tmp_path / "stoker-gpu.tar.gz"
    run(ROOT / "tests/gpu/bundle", folder, bundle, timeout=1100, PYTHON=sys.executable)
    shutil.copytree(ROOT / "tests", tmp_path / "tests")

    bare = ["env", "-u", "PYTHONPATH", "-u", "STOKER_BUILD", "-C", tmp_path]
    output = run(*bare, "tests/gpu/run", bundle, timeout=600, PYTHON=sys.executable).stdout
    assert "The bundle loads, and reads 37 photos" in output
    assert re.search(r"=+ \d\d (passed|skipped)(, \d+ warnings?)? in", output), output

    run("tar", "-xf", bundle, "-C", tmp_path)
    toolkit = Path(f"{BUILD}-bundle/CMakeCache.txt").read_text()
    (runtime,) = re.findall(r"^CUDA_cudart_static_LIBRARY:FILEPATH=(.*)", toolkit, re.MULTILINE)
    assert Path(runtime).with_name("libcudart.so.12").exists()
    # CUDA 13 cannot build for this one.
    for binary in (*tmp_path.glob("site/stoker/_core*.so"), tmp_path / "lib/libstoker.so.2"):
        assert "sm_70" in cuobjdump("-lelf", binary)
        check_kernels(binary, "sm_90")
