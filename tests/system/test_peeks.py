"""Several passes of one loader at a time: a loop, peeks within it, and iterators put aside."""

import itertools
import warnings

import pytest
import torch

import stoker
from support.batches import indices, valid_indices

pytestmark = pytest.mark.filterwarnings("ignore:this loader runs in Python")

WAYS = {
    "native": {},
    "python": {"collate_fn": list},
    "persistent": {"collate_fn": list, "num_workers": 1, "persistent_workers": True},
}


@pytest.fixture(params=WAYS)
def make(request):
    data = torch.utils.data.TensorDataset(torch.arange(48))
    return lambda **more: stoker.DataLoader(data, 4, True, seed=0, **WAYS[request.param], **more)


def position(loader):
    state = loader.state_dict()
    return state["epoch"], int(state["consumed"]), state["finished"]


def glance(loader, kept):
    next(iter(loader))


def keep_a_glance(loader, kept):
    kept[:] = [iter(loader)]
    next(kept[0])


def take_two(loader, kept):
    list(itertools.islice(loader, 2))


def take_all(loader, kept):
    list(loader)


@pytest.mark.parametrize(
    ("peek", "steps"),
    [
        (glance, [0]),
        (glance, [2]),
        (glance, [5]),
        (glance, range(6)),
        (keep_a_glance, [2]),
        (take_two, [3]),
    ],
)
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_peek_within_the_loop_changes_neither_the_epochs_nor_the_state(
    make, peek, steps, sets_epoch
):
    peeker, other = (make(rank=rank, world_size=2) for rank in (0, 1))
    kept = []
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "two passes")
        for epoch in range(3):
            for loader in (peeker, other) if sets_epoch else ():
                loader.set_epoch(epoch)
            seen = []
            for step, batches in enumerate(zip(peeker, other, strict=True)):
                seen += valid_indices(batches)
                if step in steps:
                    peek(peeker, kept)
                assert position(peeker) == position(other) == (epoch, 8 * step + 8, step == 5)
            assert sorted(seen) == list(range(48))


@pytest.mark.parametrize("steps", [[2], [1, 3]])
def test_whole_passes_within_the_loop_leave_the_ranks_together(make, steps):
    peeker, other = (make(rank=rank, world_size=2) for rank in (0, 1))
    for _ in range(2):
        seen = []
        for step, batches in enumerate(zip(peeker, other, strict=True)):
            seen += valid_indices(batches)
            if step in steps:
                take_all(peeker, [])
        assert sorted(seen) == list(range(48))
        assert position(peeker) == position(other)


def test_a_state_from_after_a_peek_resumes_the_loop(make):
    loader, resumed = make(), make()
    walk = iter(loader)
    for _ in range(3):
        next(walk)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert indices(resumed) == indices(walk)


def test_an_iterator_that_is_put_aside_does_not_hold_the_state_back(make):
    loader = make()
    aside = iter(loader)
    next(aside)
    for epoch in (1, 2):
        for step, _ in enumerate(loader):
            assert position(loader)[:2] == (epoch, 4 * step + 4)
            if step == 3:
                next(aside)
                assert position(loader)[:2] == (epoch, 16)
        next(aside)
        assert position(loader) == (epoch, 48, True)


def test_a_loop_that_is_left_early_keeps_its_position(make):
    loader = make()
    aside = iter(loader)
    next(aside)
    for _ in itertools.islice(loader, 3):
        pass
    assert position(loader) == (1, 12, False)
