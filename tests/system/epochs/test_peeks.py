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


@pytest.fixture(params=["native", "python", pytest.param("persistent", marks=pytest.mark.slow)])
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


def take_five(loader, kept):
    list(itertools.islice(loader, 5))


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
        (keep_a_glance, [5]),
        (take_two, [3]),
        (take_five, range(6)),
        (take_all, [1, 3, 5]),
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


@pytest.mark.parametrize("peek", [glance, keep_a_glance, take_two, take_all])
def test_nor_does_one_between_calls_of_next(make, peek):
    peeker, other = (make(rank=rank, world_size=2) for rank in (0, 1))
    kept = []
    for epoch in range(2):
        walks, seen = (iter(peeker), iter(other)), []
        for step in range(6):
            seen += valid_indices(map(next, walks))
            if step == 2:
                peek(peeker, kept)
            # Only what follows tells a whole pass from the next epoch.
            if peek is not take_all or step not in (2, 3):
                assert position(peeker) == position(other) == (epoch, 8 * step + 8, step == 5)
        assert sorted(seen) == list(range(48))


@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.slow
def test_an_old_iterator_never_turns_the_epoch_back(make, sets_epoch):
    loader = make(rank=0, world_size=2)
    preview = iter(loader)
    next(preview)
    for epoch in range(5):
        if sets_epoch:
            loader.set_epoch(epoch)
        list(loader)
        for _ in itertools.islice(preview, 2 if epoch > 0 else 0):
            pass
        assert position(loader) == (epoch, 48, True)


def test_an_unsharded_loader_resumes_with_the_epochs_that_follow_a_peek(make):
    loader, states, seen = make(), [], []
    for step, batch in enumerate(loader):
        seen += indices([batch])
        if step == 2:
            next(iter(loader))
        states.append(loader.state_dict())
    seen += indices(loader)
    for step in (2, 11):
        (resumed := make()).load_state_dict(states[step])
        rest = indices(resumed) + (indices(resumed) if step == 2 else [])
        assert rest == seen[4 * step + 4 :]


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
