"""A spread of pipelines, and the digests of their batches.

tests/formats/batches-1.json is what this prints under the release 9bb8858. batches-2.json has
the pipelines that changed when resizing became exact.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset
from torchvision import datasets, transforms
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from support.files import let_files_settle, make_idx, paths_in, picture
from support.shards import make_shards

CROP = T.RandomResizedCrop(32)
NORMALIZE = T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])
MOVES = [
    T.RandomRotation(40, "bilinear", expand=True, fill=(9, 8, 7)),
    T.RandomAffine(20, (0.1, 0.2), (0.8, 1.3), (-9, 9, -5, 5), "bicubic", center=(11, 7)),
    T.RandomCrop(40, (1, 2, 3, 4), pad_if_needed=True, fill=5),
]
STEPS = {
    "train": [CROP, T.RandomHorizontalFlip(), T.ToTensor(), NORMALIZE],
    "eval": [T.Resize(40), T.CenterCrop(36), T.ToTensor(), NORMALIZE],
    "fixed, then random": [T.Resize(41, "bicubic", 60), T.Pad(3, 0, "reflect"), CROP],
    "two resizes": [T.Resize((50, 20), "nearest"), T.RandomVerticalFlip(), T.Resize((21, 33))],
    "padded": [T.CenterCrop((70, 150)), T.RandomCrop(64, 9, padding_mode="symmetric")],
    "colours": [
        CROP,
        T.ColorJitter(0.4, 0.4, 0.4, 0.1),
        T.RandomGrayscale(0.3),
        T.RandomApply([T.GaussianBlur((5, 7))]),
        T.RandomSolarize(128),
    ],
    "some colours": [CROP, T.ColorJitter(contrast=0.5, hue=0.4), T.Grayscale()],
    "moves": MOVES,
    "rand augment": [T.RandAugment(3, 17, interpolation="bilinear", fill=99), CROP],
    "trivial augment": [CROP, T.TrivialAugmentWide(), T.TrivialAugmentWide(9, "bicubic")],
    "choice": [T.RandomChoice([CROP, T.CenterCrop(32), T.Resize((32, 32))], [1, 2, 3])],
    "erased levels": [CROP, T.RandomErasing(0.8, value=(1, 2, 3)), T.RandomHorizontalFlip()],
    "erased values": [CROP, T.ToTensor(), T.RandomErasing(0.8, value=0.5), NORMALIZE],
    "noise": [CROP, T.ToTensor(), T.RandomCrop(30), NORMALIZE, T.RandomErasing(value="random")],
    "views": [
        T.Resize(48),
        T.RandomHorizontalFlip(),
        T.Views([CROP, T.Compose([T.RandomCrop(20), T.Grayscale()])]),
        T.ToTensor(),
        T.RandomErasing(),
    ],
}


def make_files(root):
    kinds = [("jpg", {}), ("jpg", {"progressive": True}), ("png", {}), ("jpg", {"subsampling": 0})]
    for sample in range(24):
        suffix, saving = kinds[sample % 4]
        size = 50 + 5 * sample, 130 - 3 * sample
        exif = Image.Exif()
        exif[0x0112] = 1 + sample % 8
        for folder in ("images", "masks"):
            (root / folder / f"class{sample % 3}").mkdir(parents=True, exist_ok=True)
        name = f"class{sample % 3}/{sample:02}"
        picture(sample, *size).save(root / f"images/{name}.{suffix}", exif=exif, **saving)
        classes = np.asarray(picture(sample, *size).convert("L")) // 32
        Image.fromarray(classes).save(root / f"masks/{name}.png")
    listed = [f"{path},{number / 4},1" for number, path in enumerate(paths_in(root / "images"))]
    (root / "list.csv").write_text("\n".join(listed))
    make_shards(root, 2, 9)
    np.save(root / "pixels.npy", [np.asarray(picture(sample, 40, 36)) for sample in range(12)])
    np.save(root / "tokens.npy", np.arange(999, dtype="u2") * 31)
    make_idx(root / "idx", 20, 28)
    let_files_settle()
    return root


def _folder(steps, **arguments):
    return lambda root: stoker.ImageFolder(root / "images", T.Compose(steps), **arguments)


def _masked(steps, **arguments):
    return lambda root: stoker.SegmentationFolder(
        root / "images", root / "masks", T.Compose(steps), **arguments
    )


def _joined(root):
    steps = [v2.RandomResizedCrop(32), v2.RandAugment(), v2.PILToTensor()]
    first = datasets.ImageFolder(root / "images", v2.Compose(steps))
    steps = [transforms.Resize((32, 32)), transforms.PILToTensor()]
    second = datasets.ImageFolder(root / "images", transforms.Compose(steps))
    return ConcatDataset([Subset(first, range(1, 24, 2)), second])


MIX = T.RandomChoice([T.MixUp(0.5, 3), T.CutMix(1.0, 3)])
# Each has what makes its dataset, and the loader's arguments.
PIPELINES = {name: (_folder(steps), {}) for name, steps in STEPS.items()} | {
    "gray": (_folder([CROP, T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandAugment()], mode="L"), {}),
    "upright": (_folder(STEPS["eval"], exif_transpose=True), {}),
    "half": (_folder(STEPS["noise"]), {"dtype": torch.float16, "channels_last": True}),
    "mixed": (_folder(STEPS["erased values"]), {"batch_transform": MIX}),
    "shard": (_folder(STEPS["train"]), {"rank": 1, "world_size": 5}),
    "masks": (_masked([T.Resize(60), *MOVES, T.ColorJitter(0.3), T.RandAugment()]), {}),
    "upright masks": (_masked(STEPS["padded"], exif_transpose=True, mask_fill=77), {}),
    "erased masks": (_masked(STEPS["erased levels"]), {}),
    "list": (lambda root: stoker.ImageList(root / "list.csv", transform=CROP), {}),
    "shards": (lambda root: stoker.WebDataset(root / "*.tar", CROP), {}),
    "arrays": (lambda root: stoker.Arrays(root / "pixels.npy", transform=T.Compose(MOVES)), {}),
    "tokens": (lambda root: stoker.Tokens(root / "tokens.npy", 16), {}),
    "idx": (lambda root: stoker.Idx(root / "idx/images", root / "idx/labels", CROP), {}),
    "torchvision": (_joined, {}),
}


def digest_of_files(root):
    contents = [path.read_bytes() for path in paths_in(root / "images")]
    return hashlib.md5(b"".join(contents)).hexdigest()


def digest_of_batches(name, root, **more):
    make_dataset, arguments = PIPELINES[name]
    digest = hashlib.md5()
    with stoker.DataLoader(make_dataset(root), 5, True, seed=7, **arguments, **more) as loader:
        assert loader.native
        for batch in (batch for _ in range(4) for batch in loader):
            for array in [*torch.utils._pytree.tree_leaves(batch), batch.indices, batch.valid]:
                digest.update(repr((array.shape, array.stride())).encode())
                digest.update(array.numpy().tobytes())
    return digest.hexdigest()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        files = make_files(Path(scratch))
        digests = {name: digest_of_batches(name, files) for name in PIPELINES}
        json.dump({"files": digest_of_files(files), "batches": digests}, sys.stdout, indent=1)
        print()
