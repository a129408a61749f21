"""`stoker check`, `preview` and `bench` on tables, masks, shards and mixes."""

import os
import pty
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from support.commands import cli, counts, report
from support.files import make_folder, picture
from support.processes import BIN
from support.shards import make_shards, write_tar
from support.storage import storage

FRAME = pd.DataFrame(
    {"id": ["01", "02"], "fold": [0, 1], "tags": ["a b", "b"], "caption": ["one", "\x1b[31mtwo"]}
)
FLAGS = ["--image={id}.png", "--label=tags", "--label-separator", " ", "--text=3"]


@pytest.fixture
def root(tmp_path):
    for number, name in enumerate(FRAME.id):
        picture(number, 120, 20).save(tmp_path / f"{name}.png")
    return tmp_path


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_check_says_how_it_read_a_table(root, form):
    table, python = root / f"table.{form}", {"STOKER_PYTHON": sys.executable}
    options = {"orient": "records", "lines": True} if form == "jsonl" else {"index": False}
    getattr(FRAME, "to_" + form.removesuffix("l"))(table, **options)
    found = report("check", table, *FLAGS, **python)
    assert [tuple(column.values()) for column in found["columns"]] == [
        *(("id", "image"), ("fold", "ignored"), ("tags", "label"), ("caption", "text"))
    ]
    assert found["first_rows"][0] == {
        "path": f"{root}/01.png",
        "label": "a, b",
        "text": "one",
        "mask": "",
    }
    assert (counts(found["classes"]), found["warnings"]) == ({"a": 1, "b": 2}, [])
    shown = cli("check", table, *FLAGS, **python).stdout
    assert "id: image; fold: ignored" in shown
    assert "\x1b" not in shown
    assert report("bench", table, *FLAGS, "--seconds=0.05", "--batch-size=2", **python)["trials"]
    assert "(on the command line: --image)" in cli("check", table, code=2, **python).stderr


def test_flags_that_cannot_work_are_named(root):
    assert "does not apply" in cli("check", root, "--text=caption", code=2).stderr
    assert "'1=2'" in cli("check", root, "--mask", root, "--mask-values=1=2", code=2).stderr
    (root / "t.parquet").touch()
    stderr = cli("check", root / "t.parquet", code=2, STOKER_PYTHON=sys.executable).stderr
    assert "as Parquet" in stderr


def test_a_flat_folder(root):
    assert report("check", root)["samples"] == 2
    assert [cell["legend"] for cell in preview(root)[0]] == ["", ""]
    assert report("bench", root, "--seconds=0.05", "--batch-size=2")["trials"]
    make_folder(root, 3)
    assert [report("check", root, *flags)["samples"] for flags in ([], ["--no-label"])] == [3, 5]


def preview(dataset, *flags):
    """The cells, by sample, and the sheet."""
    sheet = dataset.parent / f"{dataset.name}-sheet.png"
    words = [dataset, "--preset=none"] if dataset.suffix != ".pipeline" else ["--pipeline", dataset]
    found = report("preview", *words, *flags, "--count=2", "-o", sheet)
    return sorted(found["cells"], key=lambda cell: cell["sample"]), np.array(Image.open(sheet))


def test_preview_writes_each_label_under_its_picture(root):
    (root / "t.csv").write_text("01.png,T\n02.png,L\n")
    cells, sheet = preview(root / "t.csv")
    letters = [sheet[cell["top"] + 24 :, cell["left"] :][:7, :5, 0] == 255 for cell in cells]
    assert [cell["legend"] for cell in cells] == ["T", "L"]
    assert (letters[0][0].all(), letters[0][:, 2].all(), letters[0].sum()) == (True, True, 11)
    assert (letters[1][-1].all(), letters[1][:, 0].all(), letters[1].sum()) == (True, True, 11)
    FRAME.assign(caption=["né " * 200, "two"]).to_csv(root / "t.csv", index=False)
    assert preview(root / "t.csv", *FLAGS)[0][1]["legend"] == "b: two"


def test_preview_shows_masks_by_the_flags(root):
    for name in FRAME.id:
        Image.new("RGB", (120, 20), (9, 8, 255)).save(root / f"{name}_seg.png")
    cells, sheet = preview(root, "--mask-suffix=_seg.png", "--mask-values=#0908ff:2")
    assert (sheet[cells[0]["top"] + 24 :, cells[0]["left"] :][:20, :120] == (0, 128, 0)).all()


@pytest.mark.parametrize(
    ("dtype", "flags", "expected"),
    [
        (np.uint8, [], {"0": 2, "9": 1, "200": 1}),
        (np.uint16, [], {"0": 2, "9": 1, "200": 1}),
        (np.uint8, ["--mask-values=0:-100,9:1,200:1"], {"-100": 2, "1": 2}),
    ],
)
def test_check_counts_the_masks_that_each_class_occurs_in(root, dtype, flags, expected):
    for name, value in zip(FRAME.id, (200, 9), strict=True):
        mask = np.zeros((20, 120), dtype)
        mask[-1, -1] = value
        Image.fromarray(mask).save(root / f"{name}_seg.png")
    words = "check", root, "--mask-suffix=_seg.png", *flags
    assert list(counts(report(*words)["mask_classes"]).items()) == list(expected.items())
    assert f"masks:    {len(expected)} classes: " in cli(*words).stdout


def test_shards_with_a_label_and_a_caption(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"a.png": 0, "a.cls": "cat", "a.txt": "asleep"})
    assert preview(shard, "--label=cls", "--text=txt")[0][0]["legend"] == "cat: asleep"


def test_pipeline_files_keep_columns_parquet_and_mixes(root, monkeypatch):
    monkeypatch.setenv("STOKER_PYTHON", sys.executable)
    FRAME.to_parquet(root / "t.parquet")
    FRAME.to_csv(root / "t.csv")

    def save(*tables):
        lists = [
            stoker.ImageList(table, root, T.CenterCrop(9), image="{id}.png", label="caption")
            for table in tables
        ]
        mix = stoker.Mix(lists, [0, 1], 2)
        stoker.DataLoader(mix, 2).save_pipeline(root / "mix.pipeline")
        return root / "mix.pipeline"

    file = save(root / "t.csv", root / "t.parquet")
    assert counts(report("check", "--pipeline", file)["output_sizes"]) == {"9x9": 4}
    assert [(cell["sample"], cell["legend"]) for cell in preview(file)[0]] == [
        *enumerate(FRAME.caption, 2)
    ]
    assert report("bench", "--pipeline", file, "--seconds=0.05")["trials"]
    assert "give a DATASET" in cli("check", "--pipeline", save(FRAME, FRAME), code=2).stderr


def test_progress_has_a_rate_and_the_time_left_also_while_listing(tmp_path):
    shards = make_shards(tmp_path, 48, 1) / "*.tar"
    ours, theirs = pty.openpty()
    slow = os.environ | storage(delay_ms=25)
    subprocess.run([BIN / "stoker", "check", shards], stderr=theirs, env=slow, check=True)
    shown = os.read(ours, 10000).decode()
    os.close(ours), os.close(theirs)
    assert re.search(r"Listing \[#+ *\] \d+, [\d.,]+/s, 0:\d\d left", shown)
    assert re.search(r"Checking \[#+\] 48 of 48, [\d.,]+/s, 0:00 left", shown)
