"""Samplers and weights mean the same whether the daemon or Python makes the samples."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest
import torch
import yaml
from torch.utils import data

import stoker
from support.batches import indices, interleaved

pytestmark = pytest.mark.filterwarnings("ignore:this loader runs in Python")


@pytest.fixture(params=[True, False], ids=["native", "python"])
def counting(request):
    """Makes a dataset whose sample i is (i,)."""
    if request.param:
        return lambda size: data.TensorDataset(torch.arange(size))
    return lambda size: [(number,) for number in range(size)]


def values(batches):
    return [batch[0].tolist() for batch in batches]


def seeded():
    return torch.Generator().manual_seed(5)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda dataset: {"sampler": data.SequentialSampler(dataset), "batch_size": 4},
        lambda dataset: {"sampler": data.SequentialSampler(range(7)), "batch_size": 4},
        lambda dataset: {
            "sampler": data.DistributedSampler(dataset, 3, 1, seed=9),
            "batch_size": 2,
        },
        lambda dataset: {
            "sampler": data.SubsetRandomSampler([9, 2, 5, 7], seeded()),
            "batch_size": 3,
        },
        lambda dataset: {"sampler": data.WeightedRandomSampler(range(20), 33, generator=seeded())},
        lambda dataset: {
            "sampler": data.RandomSampler(dataset, True, 9, seeded()),
            "batch_size": 2,
        },
        lambda dataset: {
            "sampler": [3, -1, np.int32(4), torch.tensor(3)],
            "batch_size": 3,
            "drop_last": True,
        },
        lambda dataset: {"batch_sampler": [[1], [5, 2, 19], (0, 0)]},
        lambda dataset: {
            "batch_sampler": data.BatchSampler(data.DistributedSampler(dataset, 2, 0), 3, True)
        },
    ],
)
def test_the_batches_are_torchs_index_for_index(counting, arguments):
    dataset = counting(20)
    ours, theirs = (
        kind(dataset, **arguments(dataset)) for kind in (stoker.DataLoader, data.DataLoader)
    )
    assert ours.native == isinstance(dataset, data.TensorDataset)
    assert (len(ours), ours.batch_size) == (len(theirs), theirs.batch_size)
    for epoch in range(2):
        for loader in (ours, theirs):
            if hasattr(sampler := getattr(loader.batch_sampler, "sampler", None), "set_epoch"):
                sampler.set_epoch(epoch)
        assert values(ours) == values(theirs)


@pytest.mark.parametrize(
    "sampler",
    [
        data.RandomSampler(range(50)),
        data.RandomSampler(range(50), num_samples=30),
        data.SubsetRandomSampler(range(10, 40)),
        data.WeightedRandomSampler(range(50), 40, replacement=False),
    ],
)
def test_torchs_random_samplers_change_with_the_epoch_and_resume(counting, sampler):
    loader = stoker.DataLoader(counting(50), 4, sampler=sampler)
    first = indices(loader)
    assert len(set(first)) == len(first) == len(sampler)
    batches = iter(loader)
    begun = indices(itertools.islice(batches, 3))
    torch.manual_seed(torch.initial_seed() + 1)
    resumed = stoker.DataLoader(counting(50), 4, sampler=sampler)
    resumed.load_state_dict(loader.state_dict())
    assert indices(resumed) == indices(batches)
    assert begun != first[:12]


class Endless:
    def __init__(self, is_batched):
        self.is_batched = is_batched

    def __iter__(self):
        for step in itertools.count():
            yield [step % 11] * (1 + step % 3) if self.is_batched else step % 11


@pytest.mark.parametrize("name", ["sampler", "batch_sampler"])
def test_an_endless_sampler_runs_and_resumes(counting, name):
    options = {name: Endless(name != "sampler")} | ({"batch_size": 3} if name == "sampler" else {})
    expected = values(itertools.islice(data.DataLoader(counting(11), **options), 900))
    loader, resumed = (stoker.DataLoader(counting(11), **options) for _ in range(2))
    assert values(itertools.islice(loader, 600)) == expected[:600]
    resumed.load_state_dict(loader.state_dict())
    assert values(itertools.islice(resumed, 300)) == expected[600:]


def test_a_sampler_without_a_length_may_end_anywhere(counting):
    for size in (0, 511, 512, 513):
        loader = stoker.DataLoader(counting(600), 2, sampler=iter(range(size)))
        assert indices(loader) == list(range(size))
        assert loader.state_dict()["finished"]


def test_weights_draw_one_order_that_the_ranks_share(counting):
    dataset, weights = counting(3000), np.tile([0, 1, 3], 1000)
    whole = indices(stoker.DataLoader(dataset, 100, weights=weights, seed=2))
    assert np.bincount(np.array(whole) % 3) / 3000 == pytest.approx([0, 0.25, 0.75], abs=0.03)
    assert all(index % 3 for index in whole)
    ranks = [
        stoker.DataLoader(dataset, 70, weights=weights, seed=2, rank=rank, world_size=3)
        for rank in range(3)
    ]
    assert list(ranks[0].sampler) == whole[::3]
    assert interleaved(map(indices, ranks)) == whole
    assert indices(ranks[0]) != whole[::3]
    sampler = data.DistributedSampler(dataset, 3, 1, seed=2)
    assert indices(stoker.DataLoader(dataset, 70, sampler=sampler, weights=weights)) == whole[1::3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "2 weights for 3 samples"),
        ({"weights": [1, -1, 1]}, "not negative"),
        ({"weights": [0, 0, 0]}, "not all 0"),
        ({"weights": []}, "empty"),
        ({"weights": [1, 1, 1], "sampler": [0]}, "weights decide the order"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "leave batch_size out"),
        ({"batch_sampler": [[0], []]}, "empty batch"),
    ],
)
def test_what_cannot_work_is_refused(counting, options, message):
    with pytest.raises(stoker.ConfigError, match=message):
        list(stoker.DataLoader(counting(3), **options))


def test_loaders_that_are_made_anew_draw_anew_or_warn(counting):
    dataset, sampler = counting(100), data.WeightedRandomSampler([1] * 100, 20)
    first, second = (indices(stoker.DataLoader(dataset, 8, sampler=sampler)) for _ in range(2))
    assert first != second
    dataset = data.Subset(dataset, range(50))
    for _ in range(2):
        stoker.DataLoader(dataset, shuffle=True)
    with pytest.warns(UserWarning, match="pass seed=epoch"):
        stoker.DataLoader(dataset, shuffle=True)


def test_edits_to_a_loaders_samplers_count(counting):
    dataset = counting(12)
    loader, twin = (stoker.DataLoader(dataset, size, True, seed=1) for size in (2, 4))
    list(loader), list(twin)
    loader.batch_sampler.batch_size = 4
    assert (len(loader), values(loader)) == (3, values(twin))
    loader.batch_sampler.sampler = [1, 3]
    assert values(loader) == [[1, 3]]
    sampler = data.DistributedSampler(dataset, 2, 1)
    loader = stoker.DataLoader(dataset, 6, shuffle=0, sampler=sampler)
    sampler.shuffle = False
    assert values(loader) == [[1, 3, 5, 7, 9, 11]]


class Repeating:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


@pytest.mark.parametrize("edit", [{"batch_size": 5}, {"batch_size": 5, "sampler": [1, 3, 8]}])
def test_a_copy_has_those_edits(counting, edit):
    loader = stoker.DataLoader(counting(12), 2, True, seed=1)
    vars(loader.batch_sampler).update(edit)
    twin = copy.deepcopy(loader)
    assert (len(twin), values(twin)) == (len(loader), values(loader))


def test_a_batch_sampler_that_is_wrapped_afterwards_goes_on_shuffling(counting):
    loader, twin = (stoker.DataLoader(counting(12), 4, True, seed=1) for _ in range(2))
    object.__setattr__(loader, "batch_sampler", Repeating(loader.batch_sampler))
    assert values(itertools.islice(loader, 9)) == values(twin) + values(twin) + values(twin)


def test_loaders_and_batches_can_be_copied_and_saved(counting, tmp_path):
    loader = stoker.DataLoader[int](counting(12), 4, True, seed=1)
    batch = next(iter(loader))
    copies = copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))
    assert [values(each) for each in copies] == 2 * [values(loader)]
    torch.save(batch, tmp_path / "batch")
    assert values([torch.load(tmp_path / "batch")]) == [batch.indices.tolist()]


def test_a_samplers_epoch_stays_a_plain_number(counting):
    dataset = counting(12)
    sampler = data.DistributedSampler(dataset, 2, 0)
    untouched = set(vars(sampler))
    loader = stoker.DataLoader(dataset, 6, sampler=sampler)
    for epoch in (None, 0, 0, 3):
        if epoch is not None:
            sampler.set_epoch(epoch)
        assert values(loader) == [list(sampler)]
        assert (type(sampler.epoch), set(vars(sampler))) == (int, untouched)
        torch.save({"epoch": sampler.epoch}, file := io.BytesIO())
        file.seek(0)
        assert torch.load(file, weights_only=True) == yaml.safe_load(
            yaml.safe_dump({"epoch": sampler.epoch})
        )


def test_an_epoch_that_the_first_release_pickled_opens():
    stored = (
        b"ccopy_reg\n_reconstructor\n(cstoker._samplers\n_ChosenEpoch\nc__builtin__\nlong\nI3\ntR."
    )
    assert pickle.loads(stored) == 3


@pytest.mark.parametrize(
    "arguments",
    [{}, {"shuffle": True}, {"shuffle": True, "rank": 1, "world_size": 2}, {"weights": range(12)}],
)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_loaders_samplers_can_be_copied(counting, arguments, clone):
    loader = stoker.DataLoader(counting(12), 5, seed=1, **arguments)
    list(loader)
    sampler, batches = clone(loader.sampler), clone(loader.batch_sampler)
    assert type(sampler) is type(loader.sampler)
    assert (len(sampler), len(batches)) == (len(loader.sampler), len(loader))
    assert [list(batches), list(batches)] == [values(loader), values(loader)]

    sampler.set_epoch(7)
    assert loader.state_dict()["epoch"] == 2
    loader.set_epoch(7)
    assert list(sampler) == list(clone(sampler)) == [*itertools.chain(*values(loader))]
