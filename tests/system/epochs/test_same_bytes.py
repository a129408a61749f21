"""Promise 3: augmentation depends on seed, epoch and position alone."""

import shutil

import pytest

import stoker
from support.batches import AUGMENT, interleaved, rows
from support.files import paths_in
from support.processes import daemons


def two_epochs(folder, batch_size=8, seed=5, **arguments):
    data = stoker.ImageFolder(folder, AUGMENT)
    loader = stoker.DataLoader(data, batch_size, True, seed=seed, **arguments)
    return rows(loader), rows(loader)


@pytest.mark.parametrize(
    "arguments",
    [{"batch_size": 1}, {"batch_size": 37}, {"threads": 1}, {"prefetch_factor": 7}],
    ids=str,
)
def test_settings_do_not_change_the_bytes(folder, arguments):
    assert two_epochs(folder, **arguments) == two_epochs(folder)


def test_nor_do_the_daemons_threads(folder):
    with daemons("--threads", "8") as service:
        assert two_epochs(folder, service=service.name) == two_epochs(folder)


@pytest.mark.parametrize("world", [2, 5])
def test_nor_does_the_world_size(folder, world):
    ranks = [two_epochs(folder, rank=rank, world_size=world) for rank in range(world)]
    for epoch, whole in enumerate(two_epochs(folder)):
        assert interleaved(rank[epoch] for rank in ranks)[:37] == whole


def test_copies_of_one_image_vary_over_samples_ranks_epochs_and_seeds(folder, tmp_path):
    (tmp_path / "class").mkdir()
    for copy in range(64):
        shutil.copy(paths_in(folder)[20], tmp_path / "class" / f"{copy}.jpg")
    digests = [
        row[-1]
        for rank, seed in [(0, 1), (1, 1), (0, 2)]
        for epoch in two_epochs(tmp_path, seed=seed, rank=rank, world_size=2)
        for row in epoch
    ]
    assert len(set(digests)) > 0.95 * len(digests)


def test_own_samplers_on_two_ranks_augment_apart(folder, monkeypatch):
    def on_rank(rank):
        monkeypatch.setenv("RANK", rank)
        monkeypatch.setenv("WORLD_SIZE", "2")
        data = stoker.ImageFolder(folder, AUGMENT)
        return rows(stoker.DataLoader(data, 4, sampler=range(8), seed=0))

    assert on_rank("0") == on_rank("0") != on_rank("1")


def test_replicas_get_one_batch_that_is_decoded_once(folder, service):
    data = stoker.ImageFolder(folder, AUGMENT)
    loaders = [
        stoker.DataLoader(data, 4, True, rank=rank, world_size=4, replicas=2, service=service.name)
        for rank in range(4)
    ]
    taken = [[] for _ in loaders]
    for _ in range(10):
        for step in zip(*loaders, strict=True):
            for rank, batch in enumerate(step):
                taken[rank] += rows([batch])
    assert taken[0] == taken[1] != taken[2] == taken[3]
    assert {row[0] for row in taken[0][:19] + taken[2][:19]} == set(range(37))
    status = service.status()
    assert status["samples_decoded"] < 0.6 * status["flow"]["totals"]["samples"]
