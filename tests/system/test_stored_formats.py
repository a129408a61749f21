"""What version 1 of each format holds, in tests/formats, must keep its meaning in every release."""

import hashlib
import json

import numpy as np

import stoker
from stoker import transforms as T
from support.batches import indices
from support.files import write_idx
from support.processes import ROOT, daemons
from support.wire import Client

FORMATS = ROOT / "tests/formats"


def resumable(root):
    pixels = np.arange(20 * 12 * 12).reshape(20, 12, 12) % 251
    files = write_idx(root / "images", pixels), write_idx(root / "labels", np.arange(20))
    steps = [T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.RandAugment(), T.RandomErasing()]
    return stoker.DataLoader(stoker.Idx(*files, T.Compose(steps)), 4, shuffle=True)


def test_a_resume_state_goes_on_with_the_same_samples_and_bytes(tmp_path):
    loader = resumable(tmp_path)
    loader.load_state_dict(json.loads((FORMATS / "state-1.json").read_text()))
    batches = list(loader)
    assert indices(batches) == [3, 2, 14, 5, 9, 11, 19, 7, 10, 17, 8, 18]
    pixels = b"".join(images.numpy().tobytes() for images, _ in batches)
    assert hashlib.md5(pixels).hexdigest() == "55c0b5cd37e67f0920cfc7c2e0f1367b"


def test_a_conversation_gets_the_same_answers():
    lines = (FORMATS / "protocol-1.txt").read_text().splitlines()
    frames = [(line[0], bytes.fromhex(line[1:])) for line in lines if not line.startswith("#")]
    assert len(frames) == 8
    with daemons("--threads", 1) as service, Client(service) as client:
        for direction, content in frames:
            if direction == ">":
                client.sendall(content)
            else:
                assert client.read(len(content)) == content
