"""Promise 5: resuming."""

import itertools
import json
import shutil
import types
import warnings

import numpy as np
import pytest
import torch
import webdataset
from torch.utils.data import DistributedSampler, RandomSampler

import stoker
from support.batches import AUGMENT, indices, interleaved, rows
from support.files import paths_in, picture
from support.processes import python, run
from support.shards import make_shards


def make(folder, batch_size=4, **arguments):
    return stoker.DataLoader(stoker.ImageFolder(folder, AUGMENT), batch_size, True, **arguments)


def state_after(loader, batches):
    assert len(list(itertools.islice(loader, batches))) == batches
    return json.loads(json.dumps(loader.state_dict()))


def test_a_new_process_goes_on_byte_for_byte(folder):
    whole = make(folder, seed=3)
    expected = [b[0].numpy().tobytes().hex() for b in [*whole, *whole]][5:]
    script = """
        steps = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip()])
        loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], steps), 4, True, seed=99)
        loader.load_state_dict(json.loads(sys.argv[2]))
        for images, _ in [*loader, *loader]:
            print(images.tobytes().hex())
    """
    state = state_after(make(folder, seed=3), 5)
    assert run(*python(script, folder, json.dumps(state))).stdout.split() == expected


@pytest.mark.parametrize(("world", "batch_size"), [(1, 7), (2, 4), (3, 2), (5, 1)])
def test_another_world_size_and_batch_size(folder, world, batch_size):
    expected = rows(make(folder, seed=3))
    state = state_after(make(folder, seed=3, rank=1, world_size=2), 2)
    ranks = [make(folder, batch_size, rank=rank, world_size=world) for rank in range(world)]
    for loader in ranks:
        loader.load_state_dict(state)
    found = interleaved(map(rows, ranks))
    assert [row for row in found if row[1]] == expected[16:]
    assert len(found) == -(-21 // world) * world


def test_a_state_from_an_epochs_end_starts_the_next(folder):
    saved, resumed = make(folder, seed=1), make(folder)
    resumed.load_state_dict(state_after(saved, len(saved)))
    assert rows(resumed) == rows(saved)


def test_setting_the_restored_epoch_keeps_the_position(numbers):
    def loader():
        data = numbers(40)
        return stoker.DataLoader(data, 4, sampler=DistributedSampler(data, 2, 0))

    saved, resumed = loader(), loader()
    saved.sampler.set_epoch(6)
    state = state_after(saved, 2)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    resumed.sampler.set_epoch(6)
    assert indices(resumed) == indices(saved)[8:]
    for each in (saved, resumed):
        each.sampler.set_epoch(7)
    assert indices(resumed) == indices(saved)


def test_a_moved_dataset_resumes_and_a_changed_one_is_refused(folder, tmp_path):
    state = state_after(make(folder), 2)
    moved = shutil.copytree(folder, tmp_path / "moved")
    loader = make(moved)
    loader.load_state_dict(state)
    assert len(indices(loader)) == 29
    picture(0).save(paths_in(moved)[0].with_name("new.jpg"))
    with pytest.raises(stoker.ConfigError, match="another dataset"):
        make(moved).load_state_dict(state)


def test_a_changed_layout_under_a_foreign_sampler_is_refused(numbers, monkeypatch):
    state = state_after(stoker.DataLoader(numbers(9), 2, sampler=range(9)), 1)
    same = stoker.DataLoader(numbers(9), 2, sampler=range(9))
    same.load_state_dict(state)
    assert indices(same) == list(range(2, 9))
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(stoker.ConfigError, match="each of 1 ranks"):
        stoker.DataLoader(numbers(9), 2, sampler=range(9)).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"consumed": None}, "not a whole"),
        ({"consumed": -4}, "not a whole"),
        ({"order": None}, "not a whole"),
        ({"epoch": "soon"}, "not a whole"),
        ({"epoch": object()}, "not a resume state"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(folder, change, message):
    loader = make(folder, seed=1)
    with pytest.raises(stoker.ConfigError, match=message):
        loader.load_state_dict(state_after(make(folder, seed=2), 1) | change)
    assert rows(loader) == rows(make(folder, seed=1))


def test_a_sampler_that_draws_afresh_is_warned_of(numbers):
    data = numbers(40)
    sampler = type("Afresh", (RandomSampler,), {})(data)
    saved, resumed = (stoker.DataLoader(data, 4, sampler=sampler) for _ in range(2))
    resumed.load_state_dict(state_after(saved, 2))
    with pytest.warns(UserWarning, match="other indices"):
        assert len(list(resumed)) == 8


def test_a_sampler_that_counts_its_own_epochs_keeps_the_position(numbers):
    class Counting(DistributedSampler):
        def __iter__(self):
            self.epoch += 1
            return super().__iter__()

    data = numbers(40)
    loader = stoker.DataLoader(data, 4, sampler=Counting(data, 1, 0))
    list(loader)
    state = state_after(loader, 2)
    assert (state["epoch"], int(state["consumed"])) == (1, 8)


def tar_pipeline(root, seed):
    pipeline = webdataset.WebDataset(sorted(map(str, root.iterdir())), shardshuffle=False)
    shuffled = pipeline.compose(webdataset.shuffle(64, 64, seed=seed))
    return shuffled.decode("rgb8").to_tuple("png", "cls")


def resume_after_half(make, **arguments):
    """The labels before and after."""
    loader, resumed = (stoker.DataLoader(make(), 4, seed=0, **arguments) for _ in range(2))
    before = list(itertools.islice(loader, 8))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    return [label for batch in (*before, *resumed) for label in batch[1].tolist()]


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
@pytest.mark.parametrize("workers", [0, 2])
def test_an_iterable_that_replays_otherwise_says_so(tmp_path, workers):
    make_shards(tmp_path, 4, 16)
    with pytest.warns(UserWarning, match="gives other batches than before the state was saved"):
        labels = resume_after_half(lambda: tar_pipeline(tmp_path, None), num_workers=workers)
    assert len(set(labels)) < 64
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*gives other batches")
        labels = resume_after_half(lambda: tar_pipeline(tmp_path, 1), num_workers=workers)
    assert sorted(labels) == list(range(64))


class Listed(torch.utils.data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
@pytest.mark.parametrize(
    "item",
    [
        lambda number: {"image": torch.full((3, 64, 64), number, dtype=torch.bfloat16), "label": 0},
        lambda number: f"caption {number}",
        lambda number: np.full((90, 90), number),
        lambda number: picture(number, 8, 8),
        lambda number: types.SimpleNamespace(tokens=[number] * 500),
    ],
    ids=["tensor", "text", "array", "image", "object"],
)
@pytest.mark.parametrize("replay", [[0, 9, 2, 3, 4], [1, 0, 2, 3, 4], [0, 1]])
def test_any_change_in_the_replay_is_noticed(item, replay):
    loader, resumed = (
        stoker.DataLoader(Listed(list(map(item, numbers))), collate_fn=list)
        for numbers in (range(5), replay)
    )
    list(itertools.islice(loader, 3))
    resumed.load_state_dict(loader.state_dict())
    with pytest.warns(UserWarning, match="gives other batches"):
        list(resumed)
