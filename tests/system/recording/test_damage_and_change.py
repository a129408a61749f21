"""Files that are damaged, or that do not stay as they were opened."""

import functools
import io
import os
import shutil
import tempfile

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile

import stoker
from support.files import paths_in, picture
from support.outline import outline
from support.processes import daemons
from support.recording import AUGMENT, Files, assert_as_in_python, augmented, outlines
from support.storage import storage

pytestmark = pytest.mark.filterwarnings("error:this loader", "ignore:skipped a sample")


def caught_at_convert(path):
    try:
        image = Image.open(path).convert("RGB")
    except OSError as error:
        return torch.zeros(3, 48, 48), str(error)
    return AUGMENT(image), ""


def caught_before_numpy(path):
    try:
        image = Image.open(path).convert("RGB")
    except:  # noqa: E722
        return np.zeros((9, 9, 3), np.uint8)
    try:
        return np.array(image.resize((9, 9)))
    except:  # noqa: E722
        return np.ones((9, 9, 3), np.uint8)


def only_checked(path):
    try:
        Image.open(path).load()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("load", [caught_at_convert, caught_before_numpy, only_checked])
def test_the_users_code_catches_pillows_error_where_pillow_raises_it(damaged, load, workers):
    assert_as_in_python(lambda: Files(damaged, load), epochs=2, num_workers=workers)


class Stream(torch.utils.data.IterableDataset):
    """It counts on, so a sample cannot be made twice."""

    def __init__(self, root):
        self.paths, self.calls = paths_in(root), 0

    def __iter__(self):
        for path in self.paths:
            self.calls += 1
            torch.manual_seed(self.calls)
            yield caught_at_convert(path), self.calls


@pytest.mark.parametrize("workers", [0, 1])
def test_an_iterable_learns_of_damage_at_once(damaged, workers):
    assert_as_in_python(lambda: Stream(damaged), num_workers=workers)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_comes_at_its_batch_and_the_pass_goes_on(damaged, workers):
    def results(**arguments):
        batches, found = iter(stoker.DataLoader(Files(damaged), 4, seed=1, **arguments)), []
        while len(found) < 20:
            try:
                found.append(outline(next(batches)))
            except StopIteration:
                break
            except OSError as error:
                found.append(str(error).strip().splitlines()[-1].removeprefix("OSError: "))
        return found

    found = results(num_workers=workers)
    assert found == results(execution="python")
    assert [at for at, each in enumerate(found) if "truncated" in each] == [1, 4]
    assert len(found) == 10


def test_truncated_files_are_filled_in_if_pillow_is_told_to(damaged, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_as_in_python(lambda: Files(damaged))


@pytest.mark.parametrize("workers", [0, 2])
def test_skipping_gives_the_next_sample(damaged, workers):
    loader = assert_as_in_python(lambda: Files(damaged), on_error="skip", num_workers=workers)
    rows = [
        (int(index), bool(valid))
        for batch in loader
        for index, valid in zip(batch[1], batch.valid, strict=True)
    ]
    assert [(at, index) for at, (index, valid) in enumerate(rows) if not valid] == [
        (5, 6),
        (17, 19),
        (18, 19),
    ]
    assert loader.stats()["skipped"] == 3


def test_the_pixel_limit_is_pillows(photos, monkeypatch):
    def load(path):
        try:
            return augmented(path)
        except Image.DecompressionBombError:
            return torch.zeros(3, 48, 48)

    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 21_000)
    loader = stoker.DataLoader(Files(photos, load), 22)
    with (
        pytest.warns(UserWarning, match="runs in Python"),
        pytest.warns(Image.DecompressionBombWarning),
    ):
        ((images, _),) = loader
    assert 0 < sum(not image.any() for image in images) < 22


def through_a_temporary_file(path):
    with tempfile.NamedTemporaryFile(suffix=".jpg") as file:
        shutil.copyfile(path, file.name)
        return augmented(file.name)


class ThroughOneBuffer:
    def __init__(self):
        self.buffer = io.BytesIO()

    def __call__(self, path):
        self.buffer.seek(0)
        with open(path, "rb") as file:
            self.buffer.write(file.read())
        return augmented(self.buffer)


class Remembering:
    """It changes the images that it keeps."""

    def __init__(self):
        self.kept = {}

    def __call__(self, path):
        if path not in self.kept:
            self.kept[path] = Image.open(path).convert("RGB"), augmented(path)
        image, tensor = self.kept[path]
        result = AUGMENT(image), tensor.clone()
        image.paste(0, (0, 0, 99, 99))
        tensor.mul_(0.5)
        return result


@pytest.mark.parametrize(
    "make_load", [lambda: through_a_temporary_file, ThroughOneBuffer, Remembering]
)
def test_what_is_reused_or_kept_means_what_it_did(photos, make_load):
    assert_as_in_python(lambda: Files(photos, make_load()), epochs=2)


def test_a_file_that_the_dataset_deletes_or_rewrites_counts_as_it_was(settled_folders):
    root = settled_folders / "doomed"

    def load(path):
        image = Image.open(path).convert("RGB")
        [os.remove, picture(0).save, lambda path: os.rename(path, path + "x")][int(path[-5]) % 3](
            path
        )
        return AUGMENT(image)

    expected = outlines(stoker.DataLoader(Files(root), 12, execution="python", seed=1))
    assert outlines(stoker.DataLoader(Files(root, load), 12, seed=1)) == expected


def test_a_file_that_a_later_batch_rewrites_counts_as_it_was(settled_folders):
    root = settled_folders / "evicted"
    paths = list(map(str, paths_in(root)))

    def load(path):
        if (at := paths.index(path)) >= 2:
            picture(0, 180, 160).save(paths[at - 2])
        return augmented(path)

    expected = outlines(stoker.DataLoader(Files(root), 2, execution="python", seed=1))
    with daemons(**storage(delay_ms=30)) as slow:
        loader = stoker.DataLoader(Files(root, load), 2, seed=1, num_workers=1, service=slow.name)
        assert outlines(loader) == expected


def test_a_file_need_not_be_where_its_name_says(photos):
    def load(path):
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        opener = functools.partial(os.open, dir_fd=folder)
        with open(os.path.basename(path), "rb", opener=opener) as file:
            os.close(folder)
            return augmented(file)

    assert_as_in_python(lambda: Files(photos, load))


def test_files_that_the_daemon_cannot_read_are_sent_to_it(photos, tmp_path):
    (tmp_path / "failing").touch()
    with daemons(**storage(fail_while=tmp_path / "failing")) as service:
        assert_as_in_python(lambda: Files(photos), epochs=2, service=service.name)
        assert service.status()["samples_decoded"] == 2 * 22 - 4
