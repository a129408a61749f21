"""Where a default seed gives other randomness than torch's loader would, the user is told."""

import functools
import itertools
import random
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch.utils import data

import stoker
from support.batches import AUGMENT, indices

pytestmark = pytest.mark.filterwarnings("ignore:this loader runs in Python")
REPEATS = "repeats the order and augmentation"
SEEDS = itertools.count(987_000)
IGNORED = "generator has been seeded anew or restored"


@pytest.fixture(autouse=True)
def _a_seed_of_its_own():
    torch.manual_seed(next(SEEDS))


@contextmanager
def warned(times, text):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    found = [warning for warning in caught if text in str(warning.message)]
    assert [warning.filename for warning in found] == [__file__] * times


def counting(count):
    return data.TensorDataset(torch.arange(count))


class Noisy(data.Dataset):
    def __init__(self, noise=random.random):
        self.noise = noise

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.noise()


class Shuffling(data.IterableDataset):
    def __iter__(self):
        return iter(random.sample(range(8), 8))


BASE = counting(40)
REMADE = {
    "a new Subset": lambda _, epoch: (data.Subset(BASE, random.sample(range(40), 20)), True),
    "a growing Subset": lambda _, epoch: (data.Subset(BASE, range(10 + epoch)), True),
    "a new dataset": lambda _, epoch: (counting(20), True),
    "a list": lambda _, epoch: (list(range(20)), True),
    "augmentation alone": lambda folder, _: (stoker.ImageFolder(folder, AUGMENT), False),
    "augmentation in Python": lambda *_: (Noisy(), False),
    "a generator of its own": lambda *_: (Noisy(random.Random().random), False),
}


@pytest.mark.parametrize("make", REMADE.values(), ids=REMADE)
def test_loaders_that_are_made_for_each_epoch_warn_once(folder, make):
    with warned(1, REPEATS):
        for epoch in range(5):
            dataset, shuffle = make(folder, epoch)
            loader = stoker.DataLoader(dataset, 4, shuffle)
            list(loader)


def test_so_do_those_that_are_made_in_advance():
    loaders = [stoker.DataLoader(data.Subset(BASE, range(at, at + 20)), 4, True) for at in range(5)]
    with warned(1, REPEATS):
        list(itertools.chain(*loaders))


def test_so_do_sharded_and_iterable_ones():
    with warned(2, REPEATS):
        for _ in range(3):
            list(stoker.DataLoader(counting(20), 4, True, rank=1, world_size=2))
            list(stoker.DataLoader(Shuffling(), 4, num_workers=1))


def test_loaders_that_do_not_repeat_say_nothing(folder):
    with warned(0, REPEATS):
        for epoch in range(5):
            list(stoker.DataLoader(counting(20), 4, True, seed=epoch))
            list(
                stoker.DataLoader(
                    counting(20), 4, True, generator=torch.Generator().manual_seed(epoch)
                )
            )
            list(stoker.DataLoader(counting(20), 4, sampler=data.SubsetRandomSampler(range(20))))
            loader = stoker.DataLoader(counting(20), 4, True)
            loader.set_epoch(epoch)
            list(loader)
            # Validation.
            list(stoker.DataLoader(stoker.ImageFolder(folder, stoker.transforms.CenterCrop(8)), 4))
            list(stoker.DataLoader(Noisy(float), 4))
            list(stoker.DataLoader(Noisy(functools.partial(random.Random().choice, [1])), 4))


def test_loaders_of_other_folders_of_the_same_size_say_nothing(tmp_path):
    with warned(0, REPEATS):
        for name in "abcde":
            dataset = Noisy()
            dataset.root = tmp_path / name
            list(stoker.DataLoader(dataset, 4))


def test_loaders_for_training_validation_and_test_say_nothing():
    with warned(0, REPEATS):
        parts = data.random_split(counting(60), [20, 20, 20])
        loaders = [stoker.DataLoader(part, 4, True) for part in parts]
        for _ in range(4):
            list(itertools.chain(*loaders))


def seeded_loader(generator, as_sampler=False):
    dataset = counting(20)
    if as_sampler:
        return stoker.DataLoader(
            dataset, 4, sampler=data.RandomSampler(dataset, generator=generator)
        )
    return stoker.DataLoader(dataset, 4, True, generator=generator)


@pytest.mark.parametrize("as_sampler", [False, True])
@pytest.mark.parametrize("seeds", [(1, 2, 3), (1, 1, 1)])
def test_a_generator_that_is_seeded_anew_warns(seeds, as_sampler):
    generator = torch.Generator().manual_seed(1)
    loader = seeded_loader(generator, as_sampler)
    with warned(1, IGNORED):
        for seed in seeds:
            generator.manual_seed(seed)
            list(loader)


def test_a_generator_that_is_restored_warns():
    generator = torch.Generator().manual_seed(1)
    loader = seeded_loader(generator)
    list(loader)
    saved = generator.get_state()
    list(loader)
    with warned(1, IGNORED):
        generator.set_state(saved)
        list(loader)
    # As in the next job.
    generator = torch.Generator().manual_seed(1)
    loader = seeded_loader(generator)
    with warned(1, IGNORED):
        generator.set_state(saved)
        list(loader)


def test_a_generator_that_is_shared_or_that_counts_says_nothing():
    generator = torch.Generator().manual_seed(5)
    parts = data.random_split(counting(30), [20, 10], generator)
    loaders = [stoker.DataLoader(part, 4, True, generator=generator) for part in parts]
    sampler = data.SubsetRandomSampler(range(9), own := torch.Generator())
    following = stoker.DataLoader(counting(9), sampler=sampler, generator=own)
    orders = []
    with warned(0, IGNORED):
        for _ in range(3):
            list(itertools.chain(*loaders))
            torch.rand(3, generator=generator)
            own.manual_seed(7)
            orders.append(indices(following))
    assert orders[0] == orders[1] == orders[2]
