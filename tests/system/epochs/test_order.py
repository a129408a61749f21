"""Promises 1 and 2: the order of samples, and equal steps."""

import itertools

import pytest
import torch
from torch.utils import data as torch_data

import stoker
from support.batches import indices, valid_indices


@pytest.mark.parametrize(("size", "world"), [(10, 1), (21, 2), (97, 4), (3, 8), (1000, 3)])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_distributed_sampler_gives_torchs_batches(numbers, size, world, shuffle):
    data = numbers(size)
    for rank, drop_tail, drop_last in itertools.product({0, world - 1}, *[(False, True)] * 2):
        ours, theirs = (
            torch_data.DistributedSampler(data, world, rank, shuffle, seed=7, drop_last=drop_tail)
            for _ in range(2)
        )
        loader = stoker.DataLoader(data, 4, sampler=ours, drop_last=drop_last)
        for epoch in (0, 5, 5, 2):
            ours.set_epoch(epoch)
            theirs.set_epoch(epoch)
            expected = list(torch_data.BatchSampler(theirs, 4, drop_last))
            assert [batch.indices.tolist() for batch in loader] == expected
            assert len(loader) == len(expected)


@pytest.mark.parametrize("world", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("size", [1, 21, 101])
def test_ranks_take_equal_steps_and_each_sample_once(numbers, size, world):
    data = numbers(size)
    loaders = [stoker.DataLoader(data, 4, True, rank=r, world_size=world) for r in range(world)]
    for _ in range(2):
        epochs = [list(loader) for loader in loaders]
        assert {len(epoch) for epoch in epochs} == {len(loaders[0])}
        assert sorted(valid_indices(itertools.chain(*epochs))) == list(range(size))


def test_rows_belong_to_their_indices(numbers):
    for batch in stoker.DataLoader(numbers(50), 8, True):
        assert batch[1].tolist() == [index % 10 for index in batch.indices.tolist()]


def test_each_pass_is_a_new_epoch_until_one_is_set(numbers):
    loader = stoker.DataLoader(numbers(50), 8, True, seed=1)
    first, second, third = (indices(loader) for _ in range(3))
    assert first != second != third
    loader.set_epoch(1)
    assert indices(loader) == indices(loader) == second
    loader.sampler.set_epoch(2)
    assert list(loader.sampler) == indices(loader) == third
    assert len(loader.sampler) == 50


def test_seed_and_epoch_do_not_add_up(numbers):
    early, late = (stoker.DataLoader(numbers(50), 50, True, seed=seed) for seed in (1, 0))
    late.set_epoch(1)
    assert indices(early) != indices(late)


def test_the_default_seed_is_the_generators_and_else_torchs(numbers):
    def order(**arguments):
        return indices(stoker.DataLoader(numbers(50), 50, True, **arguments))

    torch.manual_seed(3)
    assert order() == order(seed=3) != order(seed=4)
    assert order(generator=torch.Generator().manual_seed(4)) == order(seed=4)
    assert order(rank=0, world_size=1) == order(rank=0, world_size=1, seed=0)


def test_a_peek_does_not_split_the_ranks(numbers):
    peeker, other = (stoker.DataLoader(numbers(40), 4, True, rank=r, world_size=2) for r in (0, 1))
    next(iter(peeker))
    assert sorted(indices(peeker) + indices(other)) == list(range(40))


def test_abandoned_passes_of_a_sharded_loader_warn(numbers):
    loader = stoker.DataLoader(numbers(40), 4, True, rank=0, world_size=2)
    next(iter(loader))
    next(iter(loader))
    with pytest.warns(UserWarning, match="set_epoch"):
        next(iter(loader))


def test_the_epoch_binds_at_the_first_next(numbers):
    loader = stoker.DataLoader(numbers(40), 4, True, seed=0)
    early = iter(loader)
    loader.set_epoch(9)
    assert indices(early) == indices(loader)


def test_a_sampler_without_set_epoch_calls_still_reshuffles(numbers):
    data = numbers(40)
    loader = stoker.DataLoader(data, 4, sampler=torch_data.DistributedSampler(data, 2, 0))
    assert indices(loader) != indices(loader)


def test_any_other_sampler_is_obeyed_and_not_sharded_again(numbers, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = stoker.DataLoader(numbers(20), 2, sampler=[5, 5, 19, 0, 7])
    assert len(loader) == 3
    assert indices(loader) == indices(loader) == [5, 5, 19, 0, 7]


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK": 1, "WORLD_SIZE": 3},
        {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 3},
        {"PMI_RANK": 1, "PMI_SIZE": 3, "MPI_LOCALRANKID": 0},
        {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 3},
    ],
)
def test_the_launcher_names_the_rank_but_shards_only_on_request(
    numbers, service, monkeypatch, variables
):
    for name, value in (variables | {"STOKER_SERVICE": service.name}).items():
        monkeypatch.setenv(name, str(value))
    assert indices(stoker.DataLoader(numbers(9), 2, distributed=True)) == [1, 4, 7]
    with pytest.warns(UserWarning, match="distributed=True"):
        assert sorted(indices(stoker.DataLoader(numbers(9), 2, True))) == list(range(9))


def test_a_node_shuffle_refuses_a_rank_that_is_not_the_launchers(numbers, service, monkeypatch):
    step = {"PROCID": 0, "STEP_NUM_TASKS": 2, "LOCALID": 0, "NODEID": 0, "GTIDS": "0,1"}
    for name, value in (step | {"STEP_TASKS_PER_NODE": 2}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    with pytest.raises(stoker.ConfigError, match="is rank 1 and was launched as 0"):
        stoker.DataLoader(numbers(9), shuffle="node", rank=1, world_size=2, service=service.name)


def test_a_thousand_tiny_epochs(numbers):
    loader = stoker.DataLoader(numbers(3), 2, True)
    assert all(sorted(indices(loader)) == [0, 1, 2] for _ in range(1000))


def test_interleaved_passes_each_keep_their_epoch(numbers):
    loader, twin = (stoker.DataLoader(numbers(20), 4, True, seed=0) for _ in range(2))
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    assert [indices(first), indices(second)] == [indices(twin), indices(twin)]
