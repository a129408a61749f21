"""The pages on the architecture and the protocol."""

import re
import shlex
from pathlib import Path

import pytest
from PIL import Image
from torchvision.transforms.functional import center_crop, pil_to_tensor

from support.files import paths_in
from support.manual import PAGES, PATH, blocks
from support.processes import ROOT, run
from support.wire import HELLO, Client, encoded

SOURCE_FOLDERS = (".ci", "client", "common", "deploy", "proto", "server", "tests")


def test_the_batch_that_the_architecture_follows(names):
    (code,) = blocks("architecture", "python")
    exec(code, {})


def test_the_minimal_client_gets_the_first_batch(folder, tmp_path, monkeypatch):
    (code,) = blocks("protocol", "python")
    (command,) = blocks("protocol", "sh")
    monkeypatch.chdir(tmp_path)
    Path("proto").symlink_to(ROOT / "proto")
    Path("client.py").write_text(code + "open('pixels', 'wb').write(pixels)\n")
    run("sh", "-c", command.replace("/data/train", shlex.quote(str(folder))), PATH=PATH)
    crops = [center_crop(Image.open(path), [32, 32]) for path in paths_in(folder)[:4]]
    expected = b"".join(pil_to_tensor(crop).numpy().tobytes() for crop in crops)
    assert Path("pixels").read_bytes() == expected


def test_the_program_has_two_outputs(folder, service):
    (request,) = blocks("protocol", "text")
    with Client(service) as client:
        client.ask(HELLO)
        client.sendall(encoded(request.replace("/data/train/cat/1.jpg", str(paths_in(folder)[0]))))
        arrays = re.findall(r'arrays \{ name: "(\w+)"(.*?)\}', client.take_text())
    shapes = {name: " ".join(re.findall(r"shape: (\d+)", fields)) for name, fields in arrays}
    assert shapes == {"output0": "1 3 224 224", "output1": "1 1 256 320"}


@pytest.mark.parametrize("page", ["architecture", "protocol"])
def test_the_source_paths_exist(page):
    """A path is either whole, or the end of one whose folder the text has named."""
    paths = [path for top in SOURCE_FOLDERS for path in [ROOT / top, *(ROOT / top).rglob("*")]]
    known = [f"{path}/" if path.is_dir() else str(path) for path in paths]
    prose = re.sub(r"```.*?```", "", PAGES[page].read_text(), flags=re.DOTALL)
    words = {word for span in re.findall(r"`([^`]+)`", prose) for word in span.split()}
    pattern = r"\w[\w/]*(\.(c|cc|h|py|proto)|/)|(tests|\.ci)/[\w/]+"
    named = {word for word in words if re.fullmatch(pattern, word)} - {"build/", "client.py"}
    named -= {"photos/", "corpus/"}
    assert named
    missing = [
        name
        for name in named
        if not any(path.endswith((f"/{name}", f"/{name}/")) for path in known)
    ]
    assert sorted(missing) == []
