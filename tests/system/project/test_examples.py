import re
import socket
import sys

import pytest

from support.files import FASHION
from support.processes import BIN, ROOT, lacking, run
from support.ranks import on_gloo


def final_accuracy(output):
    return float(re.findall(r"test accuracy ([\d.]+)%", output)[-1])


@pytest.mark.slow
def test_the_demo_learns_fashion_mnist():
    result = run(ROOT / "deploy/demo")
    assert final_accuracy(result.stdout) >= 80
    assert "samples/s" in result.stdout
    served = re.findall(r"served (\d+) batches", result.stderr)
    assert len(served) == 2
    assert all(int(batches) >= 900 for batches in served)


def test_the_demo_reads_a_folder(folder):
    assert run(ROOT / "deploy/demo", folder).stdout.count("took 57 samples in 3 epoch(s)") == 2


def test_the_gpu_trainer_says_when_it_finds_no_gpu():
    if not (BIN.parent / "lib/libstoker_nccl.so").exists():
        lacking("this build has no NCCL")
    result = run(BIN / "train_fashion", FASHION, "cuda", check=False, CUDA_VISIBLE_DEVICES="")
    assert result.returncode != 0
    assert "NCCL needs a GPU" in result.stderr


@pytest.mark.slow
def test_the_ddp_example_learns(service):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    script = [ROOT / "client/examples/train_ddp.py", FASHION, "--epochs=1"]
    result = run(*torchrun, *script, STOKER_SERVICE=service.name, **on_gloo())
    assert 78 <= final_accuracy(result.stdout) < 95
