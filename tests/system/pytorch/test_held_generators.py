"""Generators that a Python dataset holds are seeded for each sample, as the global ones are."""

import functools
import random

import albumentations as A
import numpy as np
import pytest
import torch
from torch.utils import data

import stoker

pytestmark = pytest.mark.filterwarnings("ignore:this loader runs in Python")
RAMP = np.arange(200 * 200, dtype=np.float32).reshape(200, 200, 1)
AT_MODULE_LEVEL = np.random.default_rng()


class Drawing(data.Dataset):
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return float(self.draw())


def crop_with(transform):
    return transform(image=RAMP)["image"][0, 0, 0]


def cropping():
    return Drawing(functools.partial(crop_with, A.Compose([A.OneOf([A.RandomCrop(8, 8)], p=1)])))


def in_closure():
    generator = torch.Generator()
    generator.seed()
    return Drawing(lambda: torch.rand((), generator=generator))


class Lazy(Drawing):
    def __getitem__(self, index):
        self.draw = self.draw or random.Random().random
        return self.draw()


KINDS = {
    "albumentations": cropping,
    "NumPy's": lambda: Drawing(np.random.default_rng().random),
    "NumPy's old": lambda: Drawing(np.random.RandomState().rand),
    "NumPy's old, with other bits": lambda: Drawing(np.random.RandomState(np.random.PCG64()).rand),
    "Python's": lambda: Drawing(random.Random().random),
    "torch's, in a closure": in_closure,
    "a global": lambda: Drawing(lambda: AT_MODULE_LEVEL.random()),
    "made late": lambda: Lazy(None),
    "joined": lambda: data.Subset(cropping() + in_closure(), range(6, 18)),
}


def values(batches):
    return [value for batch in batches for value in batch.tolist()]


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_draws_follow_seed_epoch_and_position_alone(make):
    runs = []
    for workers, batch_size in ((0, 4), (2, 3)):
        loader = stoker.DataLoader(make(), batch_size, True, num_workers=workers, seed=1)
        runs.append(values(loader) + values(loader))
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 24

    loader, resumed = (stoker.DataLoader(make(), 4, True, seed=1) for _ in range(2))
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert values(resumed) == runs[0][4:12]


class Pair(data.Dataset):
    def __init__(self, *seeds):
        self.transforms = [A.Compose([A.RandomCrop(8, 8)], seed=seed) for seed in seeds]

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return [crop_with(transform) for transform in self.transforms]


@pytest.mark.parametrize("workers", [0, 1])
def test_generators_that_were_in_step_stay_so_and_others_stay_apart(workers):
    for image, mask, view in stoker.DataLoader(Pair(3, 3, 4), 4, num_workers=workers, seed=0):
        assert torch.equal(image, mask)
        assert not torch.equal(image, view)


def test_the_trainers_own_draws_are_left_alone():
    generator = np.random.default_rng(0)
    list(stoker.DataLoader(Drawing(generator.random), 4))
    assert generator.random() == np.random.default_rng(0).random()


class Streamed(data.IterableDataset):
    def __init__(self):
        self.transform = A.Compose([A.RandomCrop(8, 8)])
        self.shuffling = random.Random(0)

    def __iter__(self):
        worker = data.get_worker_info()
        for sample in self.shuffling.sample(range(12), 12)[worker.id :: worker.num_workers]:
            yield sample, crop_with(self.transform)


def test_an_iterable_gets_new_crops_and_keeps_its_shards():
    loader = stoker.DataLoader(Streamed(), 3, num_workers=2, seed=0)
    samples, crops = (values(column) for column in zip(*loader, *loader, strict=True))
    assert sorted(samples) == sorted([*range(12)] * 2)
    assert len(set(crops)) == 24


class LazySplit(data.Dataset):
    def __init__(self):
        self.generator, self.chosen = np.random.default_rng(0), None

    def __len__(self):
        return 16

    def __getitem__(self, index):
        if self.chosen is None:
            self.chosen = self.generator.permutation(64)[:16]
        return self.chosen[index]


@pytest.mark.parametrize("workers", [0, 2])
def test_what_is_drawn_once_follows_the_users_own_seed(workers):
    loader = stoker.DataLoader(LazySplit() + LazySplit(), 4, num_workers=workers)
    expected = np.random.default_rng(0).permutation(64)[:16].tolist()
    assert values(loader) + values(loader) == 4 * expected


def test_a_sample_seeds_only_its_own_parts_generators():
    class Counted(random.Random):
        seeds = 0

        def seed(self, *args):
            Counted.seeds += 1
            super().seed(*args)

    class Module:
        parts = data.ConcatDataset([Drawing(Counted().random) for _ in range(20)])

        def collate(self, samples):
            return samples

    list(stoker.DataLoader(Module.parts, 4, collate_fn=Module().collate))
    assert Counted.seeds < 2 * len(Module.parts)
