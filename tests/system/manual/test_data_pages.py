"""The pages on datasets, caches and GPUs. tests/system/remote/test_s3.py runs remote.md."""

import re
from pathlib import Path

import pytest
from PIL import Image

import stoker
from support.manual import blocks, examples
from support.shards import write_tar


def make_the_layouts():
    """A block of text is a table below its name, or the paths of images."""
    images = ["aptos/train_images/000c1434d8d7.png"]
    for name, text in (block.split("\n", 1) for block in blocks("datasets", "text")):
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
@pytest.mark.parametrize("code", examples("python", "datasets"))
def test_each_layout_is_read_without_a_warning(names, code):
    make_the_layouts()
    exec(code, names)
    assert list(stoker.DataLoader(names.get("data", names.get("imagenet")), execution="native"))
