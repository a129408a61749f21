"""ImageNet's recipe on made-up photographs, through whichever Stoker is installed.

Its argument says when torch is imported: "before" stoker, "after" it, or "never".
"""

import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, features

# An older Pillow has no AVIF.
FORMATS = [
    "JPEG",
    "PNG",
    "WEBP",
    "TIFF",
    "GIF",
    "AVIF" if "avif" in features.get_supported() else "BMP",
]
(when,) = sys.argv[1:]
if when == "never":
    sys.modules["torch"] = None
for name in {"before": ["torch", "stoker"], "after": ["stoker", "torch"], "never": ["stoker"]}[
    when
]:
    importlib.import_module(name)
stoker = sys.modules["stoker"]
T = stoker.transforms if when == "never" else importlib.import_module("torchvision.transforms")
folder = (
    stoker.ImageFolder
    if when == "never"
    else importlib.import_module("torchvision.datasets").ImageFolder
)

with tempfile.TemporaryDirectory() as root:
    paths = [Path(root, str(n // 6), f"{n:02}.png") for n in range(24)]
    for number, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        coarse = np.random.default_rng(number).integers(0, 256, (9, 9, 3), np.uint8)
        Image.fromarray(coarse).resize((320, 240)).save(path, FORMATS[number % 6])

    for images, _ in (batches := list(stoker.DataLoader(folder(root, T.CenterCrop((240, 320)))))):
        expected = np.asarray(Image.open(paths.pop(0)).convert("RGB")).transpose(2, 0, 1)
        assert np.array_equal(images[0], expected)
    assert len(batches) == 24

    steps = [
        T.RandomResizedCrop(224),
        T.RandomHorizontalFlip(),
        T.ToTensor(),
        T.Normalize(0.4, 0.2),
    ]
    loader = stoker.DataLoader(folder(root, T.Compose(steps)), 8, shuffle=True, distributed=True)
    for _ in range(2):
        batches = list(loader)
        assert sorted(index for batch in batches for index in batch.indices.tolist()) == [
            *range(24)
        ]
        assert all(batch[1].tolist() == (batch.indices // 6).tolist() for batch in batches)
    assert (loader.native, loader.state_dict()["epoch"]) == (True, 1)
print(f"the main job ran with {stoker.__file__}")
