"""Files are kept on the node's disk, across daemons, and whatever happens there is only a miss."""

import fcntl
import json
import os
import shutil
import signal
import stat
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor

import stoker
from support.batches import AUGMENT
from support.commands import cli
from support.control import Port
from support.files import let_files_settle, make_folder, paths_in, picture
from support.processes import BIN, daemons, mpirun, python, run
from support.remote import digests, loader_of, passes, passes_of_two_ranks
from support.storage import calls, storage

COUNT = 120


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = make_folder(tmp_path_factory.mktemp("photos"), COUNT, (200, 160), quality=95)
    let_files_settle()
    return root


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def folder_of(root):
    return stoker.ImageFolder(root, AUGMENT)


class Node:
    """Runs one daemon after the other on the same folder, and counts what each opens."""

    def __init__(self, scratch):
        self.disk, self._log = scratch / "disk", scratch / "log"

    @contextmanager
    def job(self, *flags, ranks=1, memory=0, launcher=(), shared=None):
        self._log.unlink(missing_ok=True)
        flags = f"--cache-size={memory}", f"--disk-cache={self.disk}", *flags
        variables = storage(log=self._log, shared=shared)
        with daemons(*flags, ranks=ranks, launcher=launcher, **variables) as service:
            yield service

    def opens(self):
        return calls(self._log, "open").total()

    def stats(self):
        return calls(self._log, "stat").total()

    def check(self, root, *flags, **options):
        """Returns how many files two epochs have opened."""
        with self.job(*flags, **options) as service:
            assert passes(folder_of(root), service) == passes(folder_of(root))
            self.status = service.status()
            self.log = service.log()
        return self.opens()

    def files(self, extension):
        return sorted(self.disk.glob(f"*/*.{extension}"))


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.mark.parametrize("memory", [0, "300K", "1G"])
def test_each_file_is_read_once_and_the_next_job_reads_none(node, photos, memory):
    assert node.check(photos, memory=memory) == COUNT
    assert node.check(photos, memory=memory) == 0
    totals = node.status["flow"]["totals"]
    assert totals["disk_hits"] >= COUNT
    assert node.status["disk_cache"]["entries"] == 2 * COUNT
    # Not even the first visit has had to make a seek index.
    assert memory != 0 or totals["index_hits"] == totals["disk_hits"]
    assert len(node.files("data")) == 1


def test_the_nodes_disks_together_hold_the_data(node, photos, tmp_path):
    own_folder = ["sh", "-c", f'exec "$@" --disk-cache={tmp_path}/$OMPI_COMM_WORLD_RANK', "sh"]
    flags = "--cache-size=0", f"--disk-cache-size={size_of(photos) * 9 // 10}"
    expected = passes_of_two_ranks(lambda: folder_of(photos))
    for opens in (COUNT, 0):
        (tmp_path / "log").unlink(missing_ok=True)
        launcher = [*mpirun(2), *own_folder]
        with daemons(
            *flags, ranks=2, launcher=launcher, **storage(log=tmp_path / "log")
        ) as service:
            assert passes_of_two_ranks(lambda: folder_of(photos), service) == expected
            assert (
                min(status["peers"]["files_borrowed"] for status in service.statuses()) > COUNT / 4
            )
        assert node.opens() == opens


@pytest.mark.parametrize("cache", ["none", "index"])
def test_levels_that_keep_no_files_keep_none_on_the_disk(node, photos, cache):
    with node.job(memory="1G") as service:
        passes(folder_of(photos), service, cache=cache)
        assert service.status()["disk_cache"]["entries"] == 0


def test_masks_tokens_and_arrays_are_kept_too(node, photos, tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).integers(0, 99, (200, 333)))
    np.save(tmp_path / "strewn.npy", np.asfortranarray(np.arange(600).reshape(200, 3)))
    np.arange(70_001, dtype="u2").tofile(tmp_path / "tokens.bin")
    picture(0, 200, 160).convert("L").save(tmp_path / "mask.png")
    let_files_settle()
    rows = [(path, tmp_path / "mask.png") for path in paths_in(photos)[:9]]
    for data in (
        stoker.Arrays(tmp_path / "strewn.npy", tmp_path / "rows.npy"),
        stoker.Tokens(tmp_path / "tokens.bin", 99, "uint16"),
        stoker.ImageList([tuple(map(str, row)) for row in rows], None, AUGMENT, image=0, mask=1),
    ):
        for _ in range(2):
            with node.job() as service:
                assert passes(data, service) == passes(data)
                status = service.status()
        assert status["flow"]["totals"]["files_read"] == status["disk_cache"]["bytes_written"] == 0


@pytest.mark.parametrize("shared", [None, True])
def test_files_that_have_changed_between_jobs_are_read_again(node, tmp_path, shared):
    root = make_folder(tmp_path / "photos", 30, (200, 160))
    let_files_settle()
    node.check(root, shared=shared)
    for path in paths_in(root)[:4]:
        before = path.stat()
        path.write_bytes(paths_in(root)[9].read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    let_files_settle()
    assert [node.check(root, shared=shared) for _ in range(2)] == [4, 0]


def test_a_shared_file_system_is_not_asked_at_each_visit(node, photos):
    node.check(photos, shared=True)
    with node.job(shared=True) as service, loader_of(folder_of(photos), service) as loader:
        for _ in range(10):
            list(loader)
        assert COUNT <= node.stats() < 3 * COUNT


def flip_bytes(path):
    content = np.fromfile(path, np.uint8)
    content[7 :: max(len(content) // 500, 131)][:40] ^= 0x10
    content.tofile(path)


def swap_entries(path):
    entries = np.fromfile(path, np.uint64).reshape(-1, 2)
    entries[:, 0] = np.roll(entries[:, 0], 3)
    entries.tofile(path)


DAMAGE = {
    "flipped bytes": ("data", flip_bytes),
    "cut data": ("data", lambda path: os.truncate(path, 500_000)),
    "zeros": ("data", lambda path: path.write_bytes(bytes(path.stat().st_size))),
    "no data": ("data", os.unlink),
    "flipped keys": ("keys", flip_bytes),
    "torn keys": ("keys", lambda path: os.truncate(path, 1001)),
    "swapped keys": ("keys", swap_entries),
    "no keys": ("keys", os.unlink),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_reads_and_heals(node, photos, damage):
    node.check(photos)
    extension, spoil = DAMAGE[damage]
    spoil(*node.files(extension))
    assert 0 < node.check(photos) <= COUNT
    assert node.check(photos) == 0


def test_a_daemon_that_is_killed_leaves_what_it_has_written(node, photos):
    with node.job() as service:
        next(iter(loader_of(folder_of(photos), service)))
        os.kill(service.process.pid, signal.SIGKILL)
    assert node.check(photos) <= COUNT - 8


def test_a_folder_that_is_cleaned_during_a_job_is_made_again(node, photos):
    expected = passes(folder_of(photos), count=1)
    with node.job() as service:
        assert passes(folder_of(photos), service, 1) == expected
        shutil.rmtree(node.disk)
        # It looks at the folder when a file is not there, at most once a second.
        time.sleep(1.1)
        picture(0).save(node.disk.with_name("new.jpg"))
        let_files_settle()
        passes(stoker.ImageList([[str(node.disk.with_name("new.jpg"))]], label=[]), service)
        assert passes(folder_of(photos), service, 1) == expected
    assert node.check(photos) == 0


def test_the_size_holds_and_what_is_kept_stays(node, photos):
    limit = size_of(photos) // 2
    node.check(photos, f"--disk-cache-size={limit}")
    kept = node.files("data")
    assert 0.85 * limit < size_of(node.disk) <= limit
    with node.job(f"--disk-cache-size={limit}") as service:
        passes(folder_of(photos), service, 6)
        totals = service.status()["flow"]["totals"]
    assert totals["disk_hits"] > 0.6 * totals["files_read"]
    # The first job may have left room for one more.
    assert set(kept) <= set(node.files("data"))
    assert size_of(node.disk) <= limit


def test_another_dataset_takes_the_room_of_one_that_is_not_in_use(node, photos, tmp_path):
    other = shutil.copytree(photos, tmp_path / "other")
    let_files_settle()
    flag = f"--disk-cache-size={size_of(photos) * 13 // 10}"
    with node.job(flag) as first, loader_of(folder_of(photos), first) as loader:
        list(loader)
        kept = node.files("data")
        # It is in use, though by another daemon.
        assert node.check(other, flag) > COUNT
        assert set(kept) <= set(node.files("data"))
    node.check(other, flag)
    assert node.check(other, flag) == 0
    assert size_of(node.disk) <= size_of(photos) * 13 // 10


def test_a_dataset_that_was_rewritten_gives_up_its_stale_room(node, photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    flag = f"--disk-cache-size={size_of(photos) * 13 // 10}"
    let_files_settle()
    node.check(root, flag)
    for path in paths_in(root):
        path.touch()
    let_files_settle()
    node.check(root, flag)
    assert node.check(root, flag) < COUNT / 10


def test_ranks_without_a_shuffle_do_not_evict_each_others_files(node, photos):
    with node.job(f"--disk-cache-size={size_of(photos) // 2}") as service:
        place = {"world_size": 8, "shuffle": False}
        ranks = [loader_of(folder_of(photos), service, rank=rank, **place) for rank in range(8)]
        for _ in range(5):
            list(zip(*ranks, strict=True))
            time.sleep(0.3)
        assert service.status()["disk_cache"]["bytes_written"] <= size_of(photos) // 2


class OwnImages:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return pil_to_tensor(Image.open(self.paths[index]).convert("RGB").resize((64, 64))), index


def test_recorded_loaders_use_it_and_take_each_others_room(node, photos):
    paths = paths_in(photos)
    # Younger files would travel as bytes.
    time.sleep(max(paths[-1].stat().st_mtime + 2.1 - time.time(), 0))
    for part in (paths[:61], paths[61:]):
        expected = passes(OwnImages(part), execution="python")
        for _ in range(2):
            with node.job(f"--disk-cache-size={size_of(photos) * 2 // 3}") as service:
                assert passes(OwnImages(part), service, execution="recorded") == expected
        assert node.opens() == 0


def test_a_daemon_that_is_stopped_with_the_lock_holds_up_no_other(node, photos):
    with node.job() as service:
        (own,) = node.disk.iterdir()
        held = os.open(own, os.O_RDONLY)
        fcntl.flock(held, fcntl.LOCK_EX)
        assert passes(folder_of(photos), service, timeout=10) == passes(folder_of(photos))
        assert "keeps it locked" in service.status()["disk_cache"]["problem"]
        os.close(held)


def test_daemons_share_one_folder_and_its_size(node, photos):
    limit = size_of(photos) * 3 // 2
    expected = passes(folder_of(photos), count=3)
    with (
        node.job(f"--disk-cache-size={limit}") as one,
        node.job(f"--disk-cache-size={limit}") as two,
    ):
        loaders = [loader_of(folder_of(photos), service) for service in (one, two)]
        for epoch in expected:
            batches = zip(*zip(*loaders, strict=True), strict=True)
            assert list(map(digests, batches)) == [epoch, epoch]
        assert size_of(node.disk) <= limit
    shutil.rmtree(node.disk)
    with node.job() as one, node.job() as two:
        assert passes(folder_of(photos), one, 3) == expected
        # A daemon looks for the others' additions once a second.
        time.sleep(1.1)
        assert passes(folder_of(photos), two, 3) == expected
        assert node.opens() == COUNT


def test_a_full_disk_costs_only_speed(node, photos):
    node.disk.mkdir()
    mount = f'mount -t tmpfs -o size=600k none {node.disk} && exec "$@"'
    launcher = ["unshare", "-m", "sh", "-c", mount, "sh"]
    if run(*launcher, "true", check=False).returncode != 0:
        pytest.skip("mounting a small disk takes root")
    assert node.check(photos, "--disk-cache-size=1G", launcher=launcher) > COUNT
    assert node.status["disk_cache"]["entries"] > 10
    assert node.log.count("the disk is full") == 1


def test_a_write_that_fails_costs_only_speed(node, photos):
    launcher = ["prlimit", "--fsize=40000000"]
    assert node.check(photos, "--disk-cache-size=100G", launcher=launcher) > COUNT
    assert "File too large" in node.status["disk_cache"]["problem"]


def test_it_is_private_to_its_user(node, photos):
    node.check(photos)
    (own,) = node.disk.iterdir()
    assert {stat.S_IMODE(path.stat().st_mode) for path in [own, *own.iterdir()]} == {0o700, 0o600}
    own.chmod(0o777)
    assert node.check(photos) >= 2 * COUNT
    assert "others can write to it" in node.log
    own.chmod(0o700)
    own.rename(node.disk / "elsewhere")
    own.symlink_to(node.disk / "elsewhere")
    assert node.check(photos) >= 2 * COUNT
    assert "no link" in node.status["disk_cache"]["problem"]


def test_status_and_doctor_show_it(node, photos, tmp_path):
    def finding(**variables):
        result = run(BIN / "stoker", "doctor", "--json", check=False, **variables)
        return next(c for c in json.loads(result.stdout)["checks"] if c["name"] == "disk cache")

    with node.job("--disk-cache-size=1G") as service:
        passes(folder_of(photos), service)
        text = cli("status", "--service", service.name).stdout
        assert f"MB within 1074 in {node.disk}/stoker-v1-{os.geteuid()}; " in text
        assert "stoker_disk_cache_bytes{" in Port(service.name).ask("/metrics")[1]
    assert "none" in finding()["finding"]
    found = finding(STOKER_DISK_CACHE=node.disk, STOKER_DISK_CACHE_SIZE="2G")
    assert f"{node.disk}/stoker-v1-{os.geteuid()} holds 0.0 GB of at most 2.1" in found["finding"]
    found = finding(STOKER_DISK_CACHE=tmp_path / "log/below")
    assert (found["level"], "cannot be made" in found["finding"]) == ("problem", True)


@pytest.mark.parametrize("way", ["stoker run", "variables"])
def test_it_is_reached_from_stoker_run_and_by_a_private_daemon(node, photos, way):
    script = python("list(stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), 8))", photos)
    if way == "variables":
        run(*script, STOKER_DISK_CACHE=node.disk, STOKER_DISK_CACHE_SIZE="1M")
    else:
        cli("run", "--disk-cache", node.disk, "--disk-cache-size", "1M", "--", *script)
    assert 2**19 < size_of(node.disk) <= 2**20
