"""The pages on the loader, transforms and frameworks."""

import os
import textwrap

import pytest
import torch

import stoker
from support.manual import PATH, blocks, examples, run_example
from support.processes import run
from support.ranks import announcements


@pytest.mark.filterwarnings("error:this loader runs in Python", "ignore:This DataLoader will")
@pytest.mark.parametrize("code", examples("python", "pytorch", "recording", "transforms", "interface"))
def test_python_examples_run_in_the_daemon(names, code):
    run_example(code, names)
    assert len(list(names["loader"])) == len(names["loader"])


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("python", "frameworks"))
def test_the_frameworks_examples_run_as_their_page_says(names, code, capsys):
    try:
        run_example(code, names)
        assert len(list(names["loader"])) == len(names["loader"])
    finally:
        stoker.uninstall()
    lines = [line.split(": ")[1] for line in announcements(capsys.readouterr().err)]
    if "install()" in code:
        assert lines in ([["left to torch"]] if "torchdata" in code else [["recorded"], ["native"]])
    else:
        assert names["all_labels"].tolist() == names["labels"].tolist()
        assert (names["images"].dtype, names["loader"].native) == (torch.bfloat16, True)


@pytest.mark.slow
def test_the_sweep(names, tmp_path):
    (sweep,) = (code for code in blocks("frameworks", "sh") if "sweep" in code)
    script = """
        import os, sys, time, torch, torchvision
        from torchvision import transforms as T
        steps = T.Compose([T.CenterCrop(8), T.ToTensor()])
        list(torch.utils.data.DataLoader(torchvision.datasets.ImageFolder("train", steps)))
        open(sys.argv[2], "w")
        while not (os.path.exists("0.1") and os.path.exists("0.01")):
            time.sleep(0.1)
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(script))
    log = run("sh", "-c", sweep.replace("sweep", f"sweep{os.getpid()}"), PATH=PATH).stderr
    assert announcements(log) == ["ImageFolder: native"] * 2
    assert "served 74 batches" in log


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("change", examples("diff", "pytorch"))
def test_the_one_line(names, change):
    labels = []
    for line in change.splitlines():
        exec(line[2:], names)
        labels.append(sorted(label for _, batch in names["loader"] for label in batch.tolist()))
    assert names["loader"].native
    assert labels[0] == labels[1]
