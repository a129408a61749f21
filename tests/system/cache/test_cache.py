import os
import shutil

import pytest

import stoker
from stoker import transforms as T
from support.batches import AUGMENT, rows
from support.files import let_files_settle, make_folder, paths_in, picture, public_data
from support.processes import daemons, python, run
from support.storage import storage

LEVELS = ["none", "index", "encoded", "packed", "auto"]
RECIPES = {
    "train": AUGMENT,
    "eval": T.Compose([T.Resize(40), T.CenterCrop(33), T.ToTensor()]),
    "fixed, then random": T.Compose([T.Resize(31, "bicubic"), T.RandomCrop(24, 2), AUGMENT]),
    "padded": T.Compose([T.CenterCrop(100), T.RandomVerticalFlip()]),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Files for Stoker's own decoder, for libjpeg-turbo and for libpng."""
    root = tmp_path_factory.mktemp("mixed")
    kinds = [
        {"subsampling": 0},
        {"restart_marker_rows": 1},
        {"progressive": True},
        {"suffix": "png"},
    ]
    for number, saving in enumerate(kinds):
        make_folder(
            root / str(number), 6, lambda sample: (60 + 31 * sample, 200 - 29 * sample), **saving
        )
    let_files_settle()
    return root


def epochs(root, service, cache, transform=AUGMENT, count=3, mode="RGB"):
    data = stoker.ImageFolder(root, transform, mode=mode)
    loader = stoker.DataLoader(data, 5, True, seed=1, cache=cache, service=service.name)
    return [rows(loader) for _ in range(count)]


def tiers_in_use(service):
    cache = service.status()["cache"]
    return [tier for tier in ("index", "file", "packed", "pixel") if cache[f"{tier}_bytes"] > 0]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_level_gives_the_same_bytes_and_keeps_no_more_than_it_names(
    mixed, service, recipe, mode
):
    expected = epochs(mixed, service, "none", RECIPES[recipe], mode=mode)
    for tiers, level in enumerate(LEVELS):
        assert epochs(mixed, service, level, RECIPES[recipe], mode=mode) == expected
        assert tiers_in_use(service) == ["index", "file", "packed", "pixel"][:tiers]


def test_pipelines_that_share_a_daemon_do_not_get_each_others_pixels(mixed, service):
    cases = [(recipe, mode) for recipe in RECIPES.values() for mode in ("RGB", "L")]
    for recipe, mode in cases * 2:
        assert epochs(mixed, service, "auto", recipe, 1, mode) == epochs(
            mixed, service, "none", recipe, 1, mode
        )


@pytest.mark.parametrize("is_shared", [None, True])
@pytest.mark.parametrize("size", ["0", "64K", "400K", "900K", "4M"])
def test_a_small_cache_changes_nothing_and_keeps_to_its_size(mixed, size, is_shared):
    with daemons("--cache-size", size, **storage(shared=is_shared)) as service:
        assert epochs(mixed, service, "auto") == epochs(mixed, service, "none")
        cache = service.status()["cache"]
        assert cache.pop("capacity_bytes") >= sum(cache.values())
        assert (sum(cache.values()) > 0) == (size != "0")


@pytest.mark.parametrize("level", LEVELS[1:])
def test_a_changed_file_is_noticed_even_with_its_old_size_and_time(tmp_path, service, level):
    path = paths_in(make_folder(tmp_path, 4, (200, 200)))[1]
    size = 2 * path.stat().st_size
    os.truncate(path, size)
    let_files_settle()
    before = epochs(tmp_path, service, level)
    stamp = path.stat()
    picture(99, 200, 200).save(path)
    os.truncate(path, size)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert epochs(tmp_path, service, level) == epochs(tmp_path, service, "none") != before


@pytest.mark.parametrize("level", LEVELS[2:])
def test_kept_files_are_not_read_again(mixed, service, level):
    def bytes_read():
        with open(f"/proc/{service.process.pid}/io") as counters:
            return int(counters.readline().split()[1])

    epochs(mixed, service, level, count=2)
    before = bytes_read()
    epochs(mixed, service, level, count=10)
    assert bytes_read() - before < sum(path.stat().st_size for path in mixed.rglob("*.*"))


def test_the_index_of_photographs_is_small_and_exact(tmp_path, service):
    for copy in range(5):
        shutil.copytree(public_data("photos"), tmp_path / str(copy), copy_function=os.symlink)
    assert epochs(tmp_path, service, "index", count=2) == epochs(tmp_path, service, "none", count=2)
    data_bytes = sum(os.path.getsize(path) for path, _ in stoker.ImageFolder(tmp_path).samples)
    assert service.status()["cache"]["index_bytes"] < 0.04 * data_bytes


def test_slow_storage_is_read_by_more_threads_than_decode(folder):
    script = """
        import psutil
        data = stoker.ImageFolder(sys.argv[1], T.CenterCrop(8))
        loader = stoker.DataLoader(data, 8, cache="none")
        assert [len(list(loader)) for _ in range(5)] == [5] * 5
        print(psutil.Process().children()[0].num_threads())
    """
    slow = run(*python(script, folder), **storage(delay_ms=5))
    assert int(slow.stdout) >= 10 + os.cpu_count()


def test_a_fixed_shard_needs_room_only_for_itself(tmp_path):
    data = stoker.ImageFolder(make_folder(tmp_path, 40, (200, 200)))
    let_files_settle()
    with daemons("--cache-size", "2M") as service:
        list(stoker.DataLoader(data, shuffle=True, rank=0, world_size=8, service=service.name))
        assert "packed" in tiers_in_use(service)
    with daemons("--cache-size", "2M") as service:
        list(stoker.DataLoader(data, rank=0, world_size=8, service=service.name))
        assert tiers_in_use(service) == ["index", "file", "pixel"]
