"""Promise 8: damage is named, and belongs to the file."""

import itertools
import os

import pytest

import stoker
from stoker import transforms as T
from support.batches import indices, valid_indices
from support.files import let_files_settle, make_folder, paths_in, picture, truncate


def make_png_and_truncate(path):
    picture(0, 160, 160).save(path, "png")
    truncate(path)


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


HARMS = {
    "the JPEG is truncated": truncate,
    "the PNG is truncated": make_png_and_truncate,
    "is empty": lambda path: path.write_bytes(b""),
    "not JPEG, PNG": lambda path: path.write_text("<html>Not Found</html>"),
    "No such file": lambda path: path.unlink(),
    "not a regular file": make_pipe,
}


def damaged(root, harm, *samples):
    """The crop lies well above a truncation."""
    data = stoker.ImageFolder(make_folder(root, 12, (160, 160)), T.CenterCrop(8))
    assert len(data) == 12
    paths = paths_in(root)
    for sample in samples:
        harm(paths[sample])
    let_files_settle()
    return data, paths


@pytest.mark.parametrize("cache", ["auto", "none"])
@pytest.mark.parametrize("cause", HARMS)
def test_damage_raises_with_the_path_at_its_place_in_every_epoch(tmp_path, cause, cache):
    data, paths = damaged(tmp_path, HARMS[cause], 7)
    loader = stoker.DataLoader(data, 3, cache=cache)
    for _ in range(3):
        walk = iter(loader)
        assert indices(itertools.islice(walk, 2)) == list(range(6))
        with pytest.raises(stoker.SampleError, match=cause) as caught:
            next(walk)
        assert str(paths[7]) in str(caught.value)
        assert indices(walk) == [9, 10, 11]


def test_the_next_readable_sample_stands_in_and_is_logged_once(tmp_path):
    data, paths = damaged(tmp_path, truncate, 3, 4, 11)
    loader = stoker.DataLoader(data, 12, on_error="skip")
    with pytest.warns(UserWarning, match="skipped") as warnings:
        (batch,), _ = list(loader), list(loader)
    assert batch.indices.tolist() == [0, 1, 2, 5, 5, 5, 6, 7, 8, 9, 10, 0]
    assert batch.valid.tolist() == [sample not in (3, 4, 11) for sample in range(12)]
    assert batch[1].tolist() == [data.targets[index] for index in batch.indices]
    assert batch[0][3].equal(batch[0][5])
    assert loader.stats()["skipped"] == len(warnings) == 3
    assert str(paths[3]) in str(warnings[0].message)


@pytest.mark.filterwarnings("ignore:skipped")
def test_skipping_keeps_steps_equal(tmp_path):
    data, _ = damaged(tmp_path, truncate, 0, 5)
    epochs = [
        list(stoker.DataLoader(data, 2, True, rank=rank, world_size=5, on_error="skip"))
        for rank in range(5)
    ]
    assert {len(epoch) for epoch in epochs} == {2}
    assert sorted(valid_indices(itertools.chain(*epochs))) == sorted(set(range(12)) - {0, 5})


@pytest.mark.filterwarnings("ignore:skipped")
def test_max_errors_counts_distinct_samples(tmp_path):
    data, _ = damaged(tmp_path, truncate, 2, 9)
    tolerant = stoker.DataLoader(data, 4, on_error="skip", max_errors=2)
    assert [len(valid_indices(tolerant)) for _ in range(3)] == [10] * 3
    with pytest.raises(stoker.SampleError, match="max_errors=1"):
        list(stoker.DataLoader(data, 4, on_error="skip", max_errors=1))


def test_a_wholly_damaged_dataset_ends_in_an_error(tmp_path):
    data, _ = damaged(tmp_path, truncate, *range(12))
    with pytest.raises(stoker.SampleError, match="all 12 samples"):
        list(stoker.DataLoader(data, 4, on_error="skip"))


@pytest.mark.parametrize("cache", ["auto", "encoded", "index", "none"])
def test_a_file_that_breaks_after_it_was_checked(tmp_path, cache):
    data, paths = damaged(tmp_path, truncate)
    assert len(indices(stoker.DataLoader(data, 4, cache=cache))) == 12
    truncate(paths[5])
    with pytest.raises(stoker.SampleError, match=paths[5].name):
        list(stoker.DataLoader(data, 4, cache=cache))


def test_what_pillow_only_warns_of_is_no_damage(tmp_path):
    def add_junk(path):
        path.write_bytes(path.read_bytes()[:-2] + bytes(40) + b"\xff\xd9 trailing words")

    data, _ = damaged(tmp_path, add_junk, 1)
    assert valid_indices(stoker.DataLoader(data, 4)) == list(range(12))
