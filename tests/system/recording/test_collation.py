"""Whatever holds or inspects a deferred tensor, it gets what a real one would give it."""

import collections
import concurrent.futures
import inspect
from dataclasses import dataclass
from typing import Any

import pytest
import torch
from PIL import Image
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import collate
from torchvision import tv_tensors
from torchvision.transforms import functional as F
from torchvision.transforms import v2

import stoker
from support.outline import outline
from support.recording import AUGMENT, Files, assert_as_in_python, augmented, demands_of

pytestmark = pytest.mark.filterwarnings("error:this loader")

Pair = collections.namedtuple("Pair", "images labels")


@dataclass
class Holder:
    images: Any


class Forwarding:
    def __init__(self, images):
        self.images = images

    def __getattr__(self, name):
        return getattr(self.images, name)


class Scaling(dict):
    def __setitem__(self, name, value):
        super().__setitem__(name, value * 2)


def images_in(samples):
    return [image for image, _ in samples]


def with_attribute(samples):
    for image, index in samples:
        image.index = index
    return images_in(samples)


def in_a_cycle(samples):
    holder = Holder(default_collate(samples)[0])
    holder.itself = holder
    return holder


def filled_by_threads(samples):
    buffer = torch.zeros(len(samples), 3, 48, 48)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row, image: row.copy_(image).pow_(2), buffer, images_in(samples)))
    return buffer


def mixed_with_real_rows(samples):
    return torch.stack([image.pow(2) if index == 5 else image for image, index in samples])


STAYING_DEFERRED = {
    "named tuple": lambda samples: Pair(*default_collate(samples)),
    "dataclass": lambda samples: [Holder(default_collate(samples)[0])],
    "user dict": lambda samples: collections.UserDict(images=default_collate(samples)[0]),
    "rows of one tensor": lambda samples: list(default_collate(samples)[0]),
    "own table": lambda samples: collate(
        images_in(samples), collate_fn_map={torch.Tensor: lambda batch, **_: batch[::-1]}
    ),
}
OTHERS = {
    "converting dict": lambda samples: Scaling(images=default_collate(samples)[0]),
    "dlpack": lambda samples: torch.from_dlpack(torch.utils.dlpack.to_dlpack(samples[0][0])),
    "threads": filled_by_threads,
    "some rows real": mixed_with_real_rows,
}


@pytest.mark.parametrize("arguments", [{}, {"num_workers": 1, "dtype": torch.float16}])
@pytest.mark.parametrize("name", STAYING_DEFERRED | OTHERS)
def test_any_structure_arrives_as_it_was_made(photos, name, arguments):
    if name == "converting dict" and arguments:
        arguments = {"dtype": torch.float16}
    collate_fn = (STAYING_DEFERRED | OTHERS)[name]
    loader = assert_as_in_python(lambda: Files(photos), 8, collate_fn=collate_fn, **arguments)
    assert name in OTHERS or demands_of(loader) == []


def test_attributes_cycles_and_aliases_are_kept(photos):
    def first(collate_fn):
        return next(iter(stoker.DataLoader(Files(photos), 3, seed=1, collate_fn=collate_fn)))

    expected = first(default_collate)[0].detach_()
    assert [image.index for image in first(with_attribute)] == [0, 1, 2]
    for holder in (
        first(in_a_cycle).itself,
        first(lambda each: Forwarding(default_collate(each)[0])),
    ):
        assert outline(holder.images) == outline(expected)
    whole, row = first(lambda samples: [(images := default_collate(samples)[0]), images[1]])
    row.zero_()
    assert not whole[1].any()


def test_torchvisions_tables_by_class_find_deferred_objects(photos):
    fills = {Image.Image: 127, tv_tensors.Image: 50, tv_tensors.Mask: 255, "others": 0}
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    steps = [v2.Pad(2, fills), v2.ToImage(), v2.Pad(1, fills), v2.ToDtype(dtypes, scale=True)]

    def load(path):
        image = Image.open(path).resize((20, 16))
        assert list(inspect.signature(F.to_tensor).parameters) == ["pic"]
        return v2.Compose(steps)(image, tv_tensors.Mask(image.convert("L")))

    assert_as_in_python(lambda: Files(photos, load))


def test_a_generator_that_is_put_back_is_still_seeded_for_each_sample(photos):
    def load(path):
        with torch.random.fork_rng([]):
            return AUGMENT(Image.open(path)), torch.rand(())

    draws = [batch[0][1].tolist() for batch in stoker.DataLoader(Files(photos, load), 11)]
    assert len({*draws[0], *draws[1]}) == 22


def test_compiled_code_that_takes_an_address_ends_recording(photos):
    export = torch.utils.dlpack.to_dlpack
    dataset = Files(photos, lambda path: torch.from_dlpack(export(augmented(path))).clone())
    expected = list(map(outline, stoker.DataLoader(dataset, 8, seed=1, execution="python")))
    with pytest.warns(UserWarning, match="takes the address"):
        assert list(map(outline, stoker.DataLoader(dataset, 8, seed=1))) == expected
