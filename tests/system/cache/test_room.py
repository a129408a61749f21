"""What the cache's room is spent on, and when."""

import os
import time

import numpy as np
import pytest
from PIL import Image

import stoker
from support.batches import AUGMENT, rows
from support.files import let_files_settle, make_folder, paths_in, picture, public_data
from support.processes import daemons
from support.storage import calls, storage

COUNT = 600
SIZE = 400, 300
PIXEL_BYTES = COUNT * 3 * SIZE[0] * SIZE[1]


def repeated(sources, root, count):
    (root / "class").mkdir(parents=True)
    for number in range(count):
        os.link(sources[number % len(sources)], root / "class" / f"{number}.jpg")
    let_files_settle()
    return root


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Too large to be cached at the first visit."""
    sources = paths_in(make_folder(tmp_path_factory.mktemp("some"), 20, SIZE, quality=95))
    return repeated(sources, tmp_path_factory.mktemp("large"), COUNT)


def file_bytes(root):
    return sum(path.stat().st_size for path in paths_in(root))


def loader_of(root, service, cache="auto", batch_size=50, **arguments):
    data = stoker.ImageFolder(root, AUGMENT)
    return stoker.DataLoader(
        data, batch_size, True, seed=1, cache=cache, service=service.name, **arguments
    )


def origins_in(epochs, loader, service):
    """The shares of the samples' origins over so many further epochs."""
    names = "pixel_hits", "packed_hits", "file_hits", "files_read"
    (before,) = service.totals()
    for _ in range(epochs):
        list(loader)
    (after,) = service.totals()
    counts = {name: after[name] - before[name] for name in names}
    return {name: count / sum(counts.values()) for name, count in counts.items()}


@pytest.mark.parametrize(
    "saving", [{}, {"quality": 75}, {"quality": 100}, {"quality": 85, "progressive": True}]
)
def test_photographs_are_packed_exactly_in_little_over_twice_their_size(tmp_path, service, saving):
    sources = paths_in(public_data("photos"))[:100]
    for number, source in enumerate(sources):
        path = tmp_path / f"{number}.jpg"
        Image.open(source).save(path, **saving) if saving else path.write_bytes(source.read_bytes())
    root = repeated(sorted(tmp_path.glob("*.jpg")), tmp_path / "data", 500)
    loader, plain = loader_of(root, service, "packed"), loader_of(root, service, "none")
    expected = [rows(plain) for _ in range(2)]
    plain.close()
    assert [rows(loader) for _ in range(2)] == expected
    assert origins_in(1, loader, service)["packed_hits"] > 0.75
    cache = service.status()["cache"]
    assert sum(cache.values()) - cache["capacity_bytes"] < 2.2 * file_bytes(root)


def test_a_file_that_packing_would_swell_stays_a_file(tmp_path, service):
    Image.new("RGB", (900, 900), "teal").save(tmp_path / "flat.jpg", optimize=True)
    loader = loader_of(repeated([tmp_path / "flat.jpg"], tmp_path / "data", 50), service, "packed")
    origins_in(1, loader, service)
    assert origins_in(2, loader, service)["file_hits"] == 1


@pytest.mark.parametrize("cache", ["packed", "auto"])
def test_what_is_cached_keeps_the_files_orientation_for_image_and_mask(tmp_path, service, cache):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    picture(0).save(tmp_path / "images/a.jpg", exif=exif, quality=95)
    picture(1).convert("L").save(tmp_path / "masks/a.png")
    let_files_settle()
    data = stoker.SegmentationFolder(tmp_path / "images", tmp_path / "masks", exif_transpose=True)
    loader = stoker.DataLoader(data, cache=cache, service=service.name)
    upright = np.rot90(np.array(Image.open(tmp_path / "images/a.jpg")), -1)
    for _ in range(4):
        ((images, masks),) = loader
        assert np.array_equal(images[0].permute(1, 2, 0), upright)
        assert np.array_equal(masks[0], np.rot90(np.array(picture(1).convert("L")), -1))
    assert service.totals()[0]["packed_hits" if cache == "packed" else "pixel_hits"] >= 2


def test_more_room_gives_more_samples_a_faster_form_and_the_same_bytes(large):
    shares, batches = [], []
    for size in (file_bytes(large), 2.2 * file_bytes(large), 0.7 * PIXEL_BYTES, 1.2 * PIXEL_BYTES):
        with daemons("--cache-size", round(size)) as service:
            loader = loader_of(large, service)
            batches.append([rows(loader) for _ in range(4)])
            shares.append(origins_in(1, loader, service))
    assert all(each == batches[0] for each in batches)
    least, enough, more, most = shares
    assert 0.4 < least["packed_hits"] < 0.8
    assert enough["packed_hits"] > 0.7
    assert 0.4 < more["pixel_hits"] < 0.7
    assert [enough["files_read"], more["files_read"], most["pixel_hits"]] == [0, 0, 1]


@pytest.mark.parametrize("files", [1.2, 2.5, 10])
def test_a_shared_file_system_is_read_once_if_the_files_fit(large, tmp_path, files):
    size = round(files * file_bytes(large))
    with daemons("--cache-size", size, **storage(log=tmp_path / "log", shared=True)) as service:
        # Without a sampler, read-ahead would reach into the next epoch, and there read again the
        # few hundred files that are not yet decoded.
        data, order = stoker.ImageFolder(large, AUGMENT), list(range(COUNT))
        loader = stoker.DataLoader(data, 50, sampler=order, service=service.name)
        origins_in(3, loader, service)
        shares = origins_in(1, loader, service)
    assert calls(tmp_path / "log", "open").total() < 1.15 * COUNT
    assert shares["files_read"] == 0
    assert (shares["file_hits"] > 0.5) == (files < 2)


def test_a_first_epoch_that_is_waited_for_leaves_the_filling_to_the_second(large, service):
    # As one batch, it cannot be ahead of its trainer.
    data = stoker.ImageFolder(large, AUGMENT)
    list(stoker.DataLoader(data, batch_sampler=[list(range(COUNT))], service=service.name))
    assert service.status()["cache"]["pixel_bytes"] == 0
    list(loader_of(large, service))
    assert service.status()["cache"]["pixel_bytes"] > PIXEL_BYTES


def test_workers_with_time_to_spare_fill_in_the_first_epoch(large, service):
    for number, _ in enumerate(loader_of(large, service, batch_size=10)):
        time.sleep(0.08)
        if number == 40:
            break
    assert service.status()["cache"]["pixel_bytes"] > PIXEL_BYTES / 3


def test_small_results_that_fit_in_part_do_not_give_way_to_packed_files(large):
    data = stoker.ImageFolder(large, stoker.transforms.Resize((60, 80)))
    with daemons("--cache-size", COUNT * 3 * 60 * 80 * 3 // 4) as service:
        loader = stoker.DataLoader(data, 50, True, service=service.name)
        origins_in(4, loader, service)
        assert origins_in(1, loader, service)["pixel_hits"] > 0.4
        assert service.status()["cache"]["packed_bytes"] == 0


def test_masks_of_a_native_dataset_take_no_room(tmp_path, service):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    picture(0, *SIZE).save(tmp_path / "images/a.jpg", quality=95)
    picture(1, *SIZE).convert("L").save(tmp_path / "masks/a.png")
    let_files_settle()
    data = stoker.SegmentationFolder(tmp_path / "images", tmp_path / "masks")
    list(stoker.DataLoader(data, cache="packed", service=service.name))
    cache = service.status()["cache"]
    assert (cache["file_bytes"], cache["packed_bytes"] > 0) == (0, True)
