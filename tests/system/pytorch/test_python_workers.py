"""What the daemon cannot do runs on torch's workers, under Stoker's order, seeds and resume."""

import collections
import itertools
import random
import time

import numpy as np
import psutil
import pytest
import torch
from torch.utils import _pytree, data

import stoker
from support.batches import indices, interleaved, valid_indices
from support.processes import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:this loader runs in Python")
Point = collections.namedtuple("Point", "x y")


class Made(data.Dataset):
    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


def noisy(index):
    """NumPy is drawn on only now and then."""
    return torch.tensor(
        [torch.rand(()), random.random(), np.random.rand() if index % 9 == 8 else 0]
    )


def rows_of(batches):
    return [row for batch in batches for row in batch.tolist()]


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda i: {"x": torch.full((2,), i), "name": f"n{i}", "in": {"point": Point(i, 0.5)}}, {}),
        (
            lambda i: (np.ones(i), "text"),
            {"collate_fn": lambda rows: tuple(zip(*rows, strict=True))},
        ),
        (lambda i: Point(i, [i, i]), {}),
        (lambda i: (torch.full((2,), i), 2**40 + i, 0.5, "text"), {}),
        (lambda i: [np.ones(2), i], {"batch_size": None}),
        (lambda key: len(key), {"sampler": ["a", "bb", (1, 2, 3)]}),
    ],
)
def test_the_collated_structure_is_torchs(make, options, num_workers):
    options = {"batch_size": 3, "num_workers": num_workers} | options
    ours, theirs = (kind(Made(7, make), **options) for kind in (stoker.DataLoader, data.DataLoader))
    assert len(ours) == len(theirs)
    for found, expected in zip(ours, theirs, strict=True):
        assert isinstance(found, type(expected))
        assert repr(found) == repr(expected)


def test_a_dict_batch_has_its_rows_and_keeps_them_when_it_moves():
    loader = stoker.DataLoader(Made(3, lambda i: {"x": 1.0 * i, "s": "a"}), 2, rank=1, world_size=2)
    (batch,) = loader
    for moved in (
        batch.to(torch.half),
        _pytree.tree_map_only(torch.Tensor, torch.Tensor.half, batch),
    ):
        assert (moved["x"].dtype, moved["s"]) == (torch.half, ["a", "a"])
        assert (moved.indices.tolist(), moved.valid.tolist()) == ([1, 0], [True, False])


def test_randomness_depends_on_the_position_alone():
    def loader(batch_size, **options):
        return stoker.DataLoader(Made(36, noisy), batch_size, True, seed=1, **options)

    first = loader(1)
    expected = rows_of(first)
    drawn = [value for row in expected + rows_of(first) for value in row if value]
    assert len(set(drawn)) == len(drawn) == 2 * (2 * 36 + 4)
    assert rows_of(loader(5, num_workers=2)) == expected
    assert (
        interleaved([rows_of(loader(4, rank=rank, world_size=3)) for rank in range(3)]) == expected
    )


def test_the_trainers_own_generators_are_left_alone():
    def after(batches):
        torch.manual_seed(3), random.seed(3), np.random.seed(3)
        list(batches)
        return torch.initial_seed(), noisy(8).tolist()

    def failing(index):
        if index == 8:
            raise OSError(noisy(index))
        return index

    assert after(stoker.DataLoader(Made(20, noisy), 4)) == after([])
    assert after(stoker.DataLoader(Made(20, int), 4)) == after([])
    with pytest.warns(UserWarning, match="cannot read sample 8"):
        assert after(stoker.DataLoader(Made(20, failing), 4, on_error="skip")) == after([])


def test_numpy_may_have_another_bit_generator():
    def rows(batch_size):
        return rows_of(stoker.DataLoader(Made(20, noisy), batch_size, seed=1))

    usual = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(1))
    try:
        assert rows(3) == rows(20)
    finally:
        np.random.set_bit_generator(usual)


@pytest.mark.parametrize("persistent_workers", [False, True])
def test_resume_counts_what_was_taken_and_not_what_workers_have_made(persistent_workers):
    options = {"shuffle": True, "num_workers": 2, "persistent_workers": persistent_workers}
    loader = stoker.DataLoader(Made(40, noisy), 4, seed=1, **options)
    list(loader)
    batches = iter(loader)
    next(batches), next(batches)
    resumed = stoker.DataLoader(Made(40, noisy), 7, seed=2, **options)
    resumed.load_state_dict(loader.state_dict())
    assert rows_of(resumed) == rows_of(batches)
    assert rows_of(resumed) == rows_of(loader)


def test_workers_see_the_users_dataset_and_init_function():
    def start(worker):
        data.get_worker_info().dataset.make = lambda index: 100 + worker

    loader = stoker.DataLoader(Made(4, None), num_workers=2, worker_init_fn=start)
    assert rows_of(loader) == [100, 101, 100, 101]


def test_a_dataset_that_fetches_whole_batches_is_asked_for_those():
    dataset = Made(5, None)
    dataset.__getitems__ = lambda samples: [len(samples)] * len(samples)
    assert rows_of(stoker.DataLoader(data.Subset(dataset, range(5)), 3)) == [3, 3, 3, 2, 2]


def test_stokers_datasets_serve_forked_workers(folder):
    dataset = stoker.ImageFolder(folder, lambda image: torch.tensor(image.size))
    sizes = [
        row for images, _ in stoker.DataLoader(dataset, 5, num_workers=2) for row in images.tolist()
    ]
    assert sizes == [[50 + 3 * sample, 120 - 2 * sample] for sample in range(37)]


def fragile(index):
    if index in (3, 4):
        raise OSError("image file is truncated")
    return [index]


@pytest.mark.parametrize("num_workers", [0, 2])
def test_damage_raises_as_in_torch_or_is_skipped_as_in_the_daemon(num_workers):
    batches = iter(stoker.DataLoader(Made(9, fragile), 3, num_workers=num_workers))
    next(batches)
    with pytest.raises(OSError, match="truncated"):
        next(batches)
    assert indices(batches) == [6, 7, 8]

    loader = stoker.DataLoader(Made(9, fragile), 3, num_workers=num_workers, on_error="skip")
    with pytest.warns(UserWarning, match="cannot read sample [34]: image file"):
        batches = list(loader)
    assert batches[1][0].tolist() == batches[1].indices.tolist() == [5, 5, 5]
    assert (valid_indices(batches), loader.stats()["skipped"]) == ([0, 1, 2, 5, 6, 7, 8], 2)
    with pytest.raises(stoker.SampleError, match="max_errors=0"):
        list(stoker.DataLoader(Made(9, fragile), 3, on_error="skip", max_errors=0))


class WithHandle(data.Dataset):
    """It can be read only where worker_init_fn has run, and notes each read."""

    def __init__(self, log, error, damaged):
        self.log, self.error, self.damaged = log, error, damaged

    def __len__(self):
        return 60

    def __getitem__(self, index):
        print(index, file=self.handle, flush=True)
        if index in self.damaged:
            raise self.error("cannot decode")
        return [index]

    @staticmethod
    def open(_):
        dataset = data.get_worker_info().dataset
        dataset.handle = dataset.log.open("a")


@pytest.mark.filterwarnings("ignore:skipped a sample")
@pytest.mark.parametrize(
    "error",
    [
        OSError,
        type("LibsndfileError", (RuntimeError,), {"__module__": "soundfile"}),
        type("InvalidDataError", (ValueError,), {"__module__": "av.error"}),
    ],
)
def test_a_worker_skips_by_itself_and_reads_no_other_sample_twice(tmp_path, error):
    options = {"num_workers": 2, "worker_init_fn": WithHandle.open, "on_error": "skip"}
    loader = stoker.DataLoader(WithHandle(tmp_path / "log", error, [13]), 10, **options)
    assert valid_indices(loader) == [*range(13), *range(14, 60)]
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted([*range(60), 14])


@pytest.mark.filterwarnings("ignore:skipped a sample")
def test_a_long_run_of_damage_is_skipped_and_other_errors_are_not(tmp_path):
    options = {"num_workers": 2, "worker_init_fn": WithHandle.open, "on_error": "skip"}
    loader = stoker.DataLoader(WithHandle(tmp_path / "log", OSError, range(5, 58)), 10, **options)
    assert indices(loader) == [*range(5), *[58] * 54, 59]
    with pytest.raises(ValueError, match="cannot decode"):
        list(stoker.DataLoader(WithHandle(tmp_path / "log", ValueError, [13]), 10, **options))
    with pytest.raises(stoker.SampleError, match="nothing can stand in"):
        list(stoker.DataLoader(WithHandle(tmp_path / "log", OSError, range(60)), 1, **options))


def has_children(_):
    return torch.tensor(len(psutil.Process().children()))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stoker_dataset_with_a_lambda_uses_its_loaders_daemon_and_cache(folder, service, workers):
    dataset = stoker.ImageFolder(folder, has_children)
    for cache in ("none", "encoded"):
        options = {"service": service.name, "cache": cache, "execution": "python"}
        batches = list(stoker.DataLoader(dataset, 8, num_workers=workers, **options))
        assert workers == 0 or not any(counts.any() for counts, _ in batches)
        assert (service.status()["cache"]["file_bytes"] > 0) == (cache == "encoded")


class Streamed(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return ((number, torch.rand(())) for number in range(worker.id, 21, worker.num_workers))


def test_an_iterable_dataset_keeps_its_order_and_resumes():
    loader, resumed = (stoker.DataLoader(Streamed(), 4, num_workers=2) for _ in range(2))
    expected = [batch[0].tolist() for batch in data.DataLoader(Streamed(), 4, num_workers=2)]
    assert [batch[0].tolist() for batch in loader] == expected
    batches = iter(loader)
    list(itertools.islice(batches, 2))
    resumed.load_state_dict(loader.state_dict())
    torch.testing.assert_close(list(resumed), list(batches))
    with pytest.raises(stoker.ConfigError, match="leave distributed out"):
        stoker.DataLoader(Streamed(), distributed=True)


def test_dtype_layout_and_output_apply():
    dataset = Made(2, lambda index: (torch.rand(3, 4, 4), 0.5))
    ((images, labels),) = stoker.DataLoader(
        dataset, 2, dtype="float16", channels_last=True, output="numpy"
    )
    assert (images.dtype, images.strides[1], labels.dtype) == (np.float16, 2, np.float64)


def test_the_verdict_names_the_step(service):
    def slow_collate(rows):
        time.sleep(0.02)
        return rows

    loader = stoker.DataLoader(
        data.TensorDataset(torch.arange(40)), collate_fn=slow_collate, service=service.name
    )
    list(loader)
    wait_until(lambda: service.status()["flow"]["totals"]["samples"] == 40)
    status = service.status()
    assert status["verdict"]["cause"] == "python"
    assert "slow_collate" in status["verdict"]["finding"]
    assert "slow_collate" in status["streams"][0]["python_step"]
