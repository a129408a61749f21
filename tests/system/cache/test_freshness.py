"""When a changed file is noticed, and how often storage is asked."""

import os
import time

import pytest

import stoker
from support.batches import AUGMENT, rows
from support.files import let_files_settle, make_folder, paths_in, picture
from support.processes import daemons
from support.storage import calls, storage

COUNT = 200


@pytest.fixture
def root(tmp_path):
    make_folder(tmp_path / "data", COUNT, quality=95)
    let_files_settle()
    return tmp_path / "data"


def ranks_of(root, service, cache, world=1):
    place = {"world_size": world, "cache": cache, "service": service.name}
    data = stoker.ImageFolder(root, AUGMENT)
    return [stoker.DataLoader(data, 10, True, seed=1, rank=rank, **place) for rank in range(world)]


def epoch(ranks, number):
    for loader in ranks:
        loader.set_epoch(number)
    return [rows(loader) for loader in ranks]


def warm_up(ranks):
    for number in range(8):
        epoch(ranks, number)
        # What is seen within the stream's first hundredth of a second is not trusted.
        time.sleep(0.02)


@pytest.mark.parametrize("world", [1, 2])
@pytest.mark.parametrize(("shared", "least", "most"), [(None, 0.9, 1.2), (True, 0.01, 0.05)])
def test_only_a_local_file_is_checked_at_each_visit(root, tmp_path, world, shared, least, most):
    log = tmp_path / "log"
    with daemons(ranks=world, **storage(log=log, shared=shared)) as service:
        ranks = ranks_of(root, service, "auto", world)
        warm_up(ranks)
        before = calls(log, "stat").total()
        for number in range(8, 18):
            epoch(ranks, number)
        assert least < (calls(log, "stat").total() - before) / (10 * COUNT) < most


@pytest.mark.parametrize("world", [1, 2])
@pytest.mark.parametrize("cache", ["encoded", "packed", "auto"])
def test_a_new_loader_notices_any_earlier_change_on_a_shared_file_system(root, cache, world):
    with daemons(ranks=world, **storage(shared=True)) as service:
        warm_up(ranks_of(root, service, cache, world)[:1])
        before = epoch(ranks_of(root, service, "none", world), 9)
        for path in paths_in(root)[::50]:
            picture(999).save(path)
        found = epoch(ranks_of(root, service, cache, world), 9)
        assert found == epoch(ranks_of(root, service, "none", world), 9) != before


def test_a_running_loader_notices_a_rewritten_dataset_within_64_samples(root):
    with daemons(**storage(shared=True)) as service:
        ranks = ranks_of(root, service, "auto")
        warm_up(ranks)
        # Its prefetching must be over.
        time.sleep(0.2)
        for number, path in enumerate(paths_in(root)):
            picture(1000 + number).save(path)
        (found,), (expected,) = epoch(ranks, 50), epoch(ranks_of(root, service, "none"), 50)
        assert (
            sum(one != other for one, other in zip(found, expected, strict=True))
            <= 64 + os.cpu_count()
        )


def test_one_changed_file_does_not_end_the_trust_for_good(root, tmp_path):
    log = tmp_path / "log"
    with daemons(**storage(log=log, shared=True)) as service:
        epoch(ranks_of(root, service, "packed"), 0)
        # This one stays a file, so nothing takes the place of its packed form.
        picture(0).save(paths_in(root)[0], "PNG")
        ranks = ranks_of(root, service, "packed")
        warm_up(ranks)
        before = calls(log, "stat").total()
        warm_up(ranks)
        assert calls(log, "stat").total() - before < COUNT / 2
