"""The pages on the loader, transforms and frameworks."""

import contextlib
import json
import os
import re
import textwrap

import pytest
import torch
from PIL import Image

import stoker
from support.manual import PATH, blocks, examples, run_example
from support.processes import run
from support.ranks import announcements, on_gloo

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


def example_with(page, words):
    (code,) = (code for code in blocks(page, "python") if words in code)
    return code


@pytest.mark.parametrize("steps_before_the_stop", [2, 5, 7])
def test_the_loop_resumes_wherever_it_was_stopped(names, tmp_path, steps_before_the_stop):
    def batches_of_a_run(most=None):
        def train_step(*batch):
            if len(seen) == most:
                raise InterruptedError
            seen.append(batch)

        seen = []
        with contextlib.suppress(InterruptedError):
            run_example(example_with("interface", "train_step"), names | {"train_step": train_step})
        return seen

    whole = batches_of_a_run()
    (tmp_path / "checkpoint.pt").unlink()
    assert len(whole) == 15
    assert_same(batches_of_a_run(steps_before_the_stop) + batches_of_a_run(), whole)


@pytest.mark.slow
def test_the_evaluation_counts_each_sample_once(names, tmp_path):
    opening = """
        import sys, stoker, torch
        store = torch.distributed.FileStore("store", 2)
        rank = int(sys.argv[1])
        torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
        dataset = stoker.ImageFolder("train", stoker.transforms.CenterCrop(8))
        model = lambda images: torch.eye(3)[[0] * len(images)]
    """
    script = textwrap.dedent(opening) + example_with("interface", "all_reduce")
    script += "print(correct, seen)\ntorch.distributed.destroy_process_group()"
    (tmp_path / "evaluate.py").write_text(script)
    both = "python evaluate.py 1 >/dev/null & python evaluate.py 0; wait $!"
    shown = run("sh", "-ec", both, PATH=PATH, **on_gloo()).stdout
    assert shown == f"{names['labels'].count(0)} 37\n"


def test_albumentations_after_a_crop_is_recorded(names, tmp_path):
    names["mask_paths"] = [tmp_path / f"{index}.png" for index in range(len(names["paths"]))]
    for path, mask_path in zip(names["paths"], names["mask_paths"], strict=True):
        Image.open(path).convert("L").point(lambda level: level // 64).save(mask_path)
    run_example(example_with("recording", "import albumentations"), names)
    loader = names["loader"]
    plain = stoker.DataLoader(loader.dataset, 16, shuffle=True, num_workers=2, execution="python")
    assert_same(loader, plain)
    assert loader.explain().execution == "recorded"


@pytest.mark.parametrize("code", examples("python", "transforms")[1:])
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
