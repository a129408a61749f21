"""The pages on the loader, transforms and frameworks."""

import json
import os
import re
import textwrap

import pytest
import torch

import stoker
from support.manual import PATH, blocks, examples, run_example
from support.processes import run
from support.ranks import announcements

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will")


def run_opening_example(page):
    """It must bring its own imports. Gives its variables."""
    variables = {}
    run_example(blocks(page, "python")[0], variables)
    return variables


def promised_output(page):
    """The comment on the opening example's print()."""
    return re.search(r"print\(.*  # (.*)", blocks(page, "python")[0])[1].removesuffix("...")


def assert_same(batches, expected):
    torch.testing.assert_close(list(map(list, batches)), list(map(list, expected)), rtol=0, atol=0)


@pytest.mark.usefixtures("names")
def test_torchvisions_classes_run_natively(capsys):
    example = run_opening_example("pytorch")
    assert capsys.readouterr().out.strip() == promised_output("pytorch")
    assert example["images"].shape == (37, 3, 224, 224)
    assert sorted(example["labels"].tolist()) == example["dataset"].targets


@pytest.mark.usefixtures("names")
def test_your_own_dataset_is_recorded_and_gives_pythons_batches(capsys):
    loader = run_opening_example("recording")["loader"]
    assert capsys.readouterr().out.startswith(promised_output("recording"))
    plain = stoker.DataLoader(loader.dataset, loader.batch_size, shuffle=True, execution="python")
    assert_same(loader, plain)
    assert loader.explain().execution == "recorded"


@pytest.mark.usefixtures("names")
def test_the_transforms_give_normalised_floats():
    example = run_opening_example("transforms")
    images = example["images"]
    assert (images.dtype, images.shape) == (torch.float32, (8, 3, 224, 224))
    assert images.min() < 0
    assert example["loader"].native


@pytest.mark.usefixtures("names")
def test_the_resumed_loader_goes_on_with_the_third_batch():
    example = run_opening_example("interface")
    example["loader"].set_epoch(0)
    assert len(example["remaining"]) == 3
    assert_same(example["remaining"], list(example["loader"])[2:])


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=page)
        for page in ("pytorch", "recording", "transforms", "interface")
        for code in blocks(page, "python")[1:]
    ],
)
def test_the_later_examples_run_in_the_daemon(names, code):
    del names["loader"]
    run_example(code, names)
    assert names["loader"].native
    assert len(list(names["loader"])) == len(names["loader"])


@pytest.mark.slow
def test_an_unchanged_script_runs_natively(names, tmp_path):
    (tmp_path / "train.py").write_text(blocks("frameworks", "python")[0])
    result = run("sh", "-c", blocks("frameworks", "sh")[0].splitlines()[0], PATH=PATH)
    assert blocks("frameworks", "text")[0].splitlines()[0] in result.stderr.splitlines()
    labels = [label for line in result.stdout.splitlines() for label in json.loads(line)]
    assert sorted(labels) == names["labels"]


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("python", "frameworks")[1:])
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


@pytest.mark.parametrize("change", examples("diff", "pytorch"))
def test_the_one_line(names, change):
    labels = []
    for line in change.splitlines():
        exec(line[2:], names)
        labels.append(sorted(label for _, batch in names["loader"] for label in batch.tolist()))
    assert names["loader"].native
    assert labels[0] == labels[1]
