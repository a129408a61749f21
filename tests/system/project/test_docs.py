"""The examples and links in the README and the docs."""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from PIL import Image
from torchvision import datasets, transforms

import stoker
from support.processes import BIN, ROOT, run
from support.ranks import announcements
from support.shards import write_tar

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


FRAMEWORKS = ROOT / "docs/frameworks.md"
DATASETS = ROOT / "docs/datasets.md"
# tests/system/remote/test_s3.py runs its example.
REMOTE = ROOT / "docs/remote.md"


def examples(language, pages=None):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [
        pytest.param(code, id=page.stem)
        for page in pages or [page for page in PAGES if page not in (FRAMEWORKS, DATASETS, REMOTE)]
        for code in pattern.findall(page.read_text())
    ]


@pytest.fixture
def names(folder, tmp_path, monkeypatch):
    """What the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train").symlink_to(folder)
    steps = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])
    dataset = datasets.ImageFolder("train", steps)
    return {"stoker": stoker, "torch": torch, "T": stoker.transforms, "root": "train"} | {
        "dataset": dataset,
        "Image": Image,
        "transform": steps,
        "paths": [path for path, _ in dataset.samples],
        "labels": dataset.targets,
        "loader": stoker.DataLoader(dataset),
        "accelerator": Accelerator(cpu=True),
    }


def make_the_layouts():
    """A block of text is a table below its name, or the paths of images."""
    blocks = [example.values[0] for example in examples("text", [DATASETS])]
    images = ["aptos/train_images/000c1434d8d7.png"]
    for name, text in (block.split("\n", 1) for block in blocks):
        if name.endswith(".png"):
            images += name, *text.split()
            continue
        Path(name).parent.mkdir()
        Path(name).write_text(text)
        images += [
            f"{Path(name).parent}/{path}" for path in re.findall(r"[\w/]+\.(?:jpg|png)", text)
        ]
    for path in map(Path, images):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (40, 40)).save(path)
    for name in ("shards", "web", "code"):
        Path(name).mkdir()
        Path(name, "0.bin").write_bytes(bytes(2000))
    for shard in range(2):
        write_tar(f"shards/part-000{shard}.tar", {"a.png": 0, "a.cls": "1", "a.txt": "a caption"})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", examples("python", [DATASETS]))
def test_each_layout_is_read_without_a_warning(names, code):
    make_the_layouts()
    exec(code, names)
    assert list(stoker.DataLoader(names.get("data", names.get("imagenet")), execution="native"))


@pytest.mark.filterwarnings("error:this loader runs in Python", "ignore:This DataLoader will")
@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run_in_the_daemon(names, code):
    exec(code if torch.cuda.is_available() else code.replace('"cuda"', '"cpu"'), names)
    assert len(list(names["loader"])) == len(names["loader"])


@pytest.mark.slow
@pytest.mark.parametrize("code", examples("python", [FRAMEWORKS]))
def test_the_frameworks_examples_run_as_their_page_says(names, code, capsys):
    try:
        exec(code if torch.cuda.is_available() else code.replace('"cuda"', '"cpu"'), names)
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
    (sweep,) = (
        each.values[0] for each in examples("sh", [FRAMEWORKS]) if "sweep" in each.values[0]
    )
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
    path = f"{BIN}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    log = run("sh", "-c", sweep.replace("sweep", f"sweep{os.getpid()}"), PATH=path).stderr
    assert announcements(log) == ["ImageFolder: native"] * 2
    assert "served 74 batches" in log


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("change", examples("diff"))
def test_the_one_line(names, change):
    labels = []
    for line in change.splitlines():
        exec(line[2:], names)
        labels.append(sorted(label for _, batch in names["loader"] for label in batch.tolist()))
    assert names["loader"].native
    assert labels[0] == labels[1]


def test_the_readmes_commands_outside_slurm(names, tmp_path):
    """tests/system/cluster/test_slurm.py runs the same with srun."""
    commands = re.findall(r"^(stoker .*?) +#", PAGES[0].read_text(), re.MULTILINE)
    check, job, status = (command.replace("srun ", "") for command in commands)
    epoch = "list(stoker.DataLoader(stoker.ImageFolder('train')))"
    (tmp_path / "train.py").write_text(f"import os, stoker\n{epoch}\nos.system({status!r})")
    path = {"PATH": f"{BIN}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    assert "37 samples in 3 classes" in run("sh", "-c", check, **path).stdout
    assert "rank 0 of 1" in run("sh", "-c", job, **path).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / name if name else page).read_text()
        titles = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles
        ]
