"""Daemons lend each other files and seek indexes.

A hash of its path gives each file an owner, and the paths differ from run to run. So bounds on what
is borrowed lie far below the half that is expected.
"""

import os
import signal
import time
from pathlib import Path

import pytest
from torchvision import datasets, transforms

import stoker
from support.batches import AUGMENT, rows
from support.files import let_files_settle, make_folder, paths_in, picture, truncate
from support.processes import daemons, mpirun, python, started, wait_until
from support.shards import make_shards
from support.storage import calls, storage

COUNT = 150


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = make_folder(tmp_path_factory.mktemp("photos"), COUNT, (200, 160), quality=95)
    let_files_settle()
    return root


def loaders(root, world, service=None, **arguments):
    arguments |= {"world_size": world, "seed": 3, "service": service and service.name}
    return [
        stoker.DataLoader(stoker.ImageFolder(root, AUGMENT), 8, True, rank=rank, **arguments)
        for rank in range(world)
    ]


def epochs(ranks, count=4):
    return [[rows(rank) for rank in ranks] for _ in range(count)]


def peers(service, field):
    return [status["peers"][field] for status in service.statuses()]


@pytest.mark.parametrize(("ranks", "cache"), [(2, "auto"), (2, "packed"), (4, "encoded")])
def test_each_file_is_opened_once_and_the_bytes_are_the_same(photos, tmp_path, ranks, cache):
    with daemons(ranks=ranks, **storage(log=tmp_path / "log")) as service:
        assert epochs(loaders(photos, 4, service, cache=cache)) == epochs(loaders(photos, 4))
        assert calls(tmp_path / "log", "open") == dict.fromkeys(map(str, paths_in(photos)), 1)
        assert min(peers(service, "indexes_borrowed")) > 0
        assert sum(peers(service, "requests")) < sum(peers(service, "files_borrowed"))


@pytest.mark.parametrize("cache", ["encoded", "packed", "auto"])
def test_a_daemon_with_room_borrows_a_file_only_until_it_has_it(photos, cache):
    with daemons(ranks=2) as service:
        ranks = loaders(photos, 2, service, cache=cache)
        epochs(ranks, 20)
        before = sum(peers(service, "files_borrowed"))
        epochs(ranks, 5)
        assert before > COUNT / 2
        assert sum(peers(service, "files_borrowed")) == before


@pytest.mark.parametrize("transport", ["self,vader", "self,tcp"])
def test_several_threads_move_the_same_files(photos, transport):
    size = sum(path.stat().st_size for path in paths_in(photos)) * 2 // 3
    flags = "--peer-threads", 3, "--cache-size", size
    with daemons(*flags, ranks=2, launcher=mpirun(2, transport)) as service:
        assert epochs(loaders(photos, 2, service), 8) == epochs(loaders(photos, 2), 8)
        assert min(peers(service, "files_borrowed")) > COUNT / 2
        tasks = Path(f"/proc/{service.statuses()[0]['pid']}/task").iterdir()
        assert sum((task / "comm").read_text() == "stoker-mpi\n" for task in tasks) >= 3
        assert "allows only" not in service.log()
        assert service.stop() == 0


def test_data_that_fits_only_in_all_nodes_together_is_read_once(photos, tmp_path):
    size = sum(path.stat().st_size for path in paths_in(photos)) // 2
    with daemons("--cache-size", size, ranks=4, **storage(log=tmp_path / "log")) as service:
        epochs(loaders(photos, 4, service))
        assert calls(tmp_path / "log", "open").total() == COUNT


@pytest.mark.parametrize("size", ["0", "600K"])
def test_what_does_not_fit_is_read_directly(photos, tmp_path, size):
    with daemons("--cache-size", size, ranks=2, **storage(log=tmp_path / "log")) as service:
        assert epochs(loaders(photos, 2, service)) == epochs(loaders(photos, 2))
        opens = sorted(calls(tmp_path / "log", "open").values())
        assert opens[-1] >= 4
        assert (opens[20] == 1) == (size != "0")
        assert (sum(peers(service, "files_borrowed")) > 0) == (size != "0")


@pytest.mark.parametrize(("cache", "lends_indexes"), [("index", True), ("none", False)])
def test_lower_levels_borrow_no_more_than_they_would_keep(photos, cache, lends_indexes):
    with daemons(ranks=2) as service:
        assert epochs(loaders(photos, 2, service, cache=cache), 8) == epochs(loaders(photos, 2), 8)
        assert peers(service, "files_borrowed") == [0, 0]
        assert (sum(peers(service, "indexes_borrowed")) > 0) == lends_indexes


def test_a_stopped_peer_costs_direct_reads_until_it_is_back(photos):
    def borrowed():
        return peers(service, "files_borrowed")[0]

    # With room for all, it would keep what it has read, and have no more to borrow.
    size = sum(path.stat().st_size for path in paths_in(photos)) * 2 // 3
    with daemons("--cache-size", size, ranks=2) as service:
        pid = service.statuses()[1]["pid"]
        os.kill(pid, signal.SIGSTOP)
        data = stoker.ImageFolder(photos, AUGMENT)
        arguments = {"cache": "encoded", "service": service.name, "timeout": 20}
        loader = stoker.DataLoader(data, 8, True, seed=3, rank=0, world_size=2, **arguments)
        assert epochs([loader], 20) == epochs(loaders(photos, 2)[:1], 20)

        os.kill(pid, signal.SIGCONT)
        assert peers(service, "late")[0] > 0
        before = borrowed()
        wait_until(lambda: rows(loader) and borrowed() > before + 200)


def test_changed_damaged_and_removed_files_give_what_one_daemon_gives(tmp_path):
    paths = paths_in(make_folder(tmp_path, 24, (200, 160)))
    let_files_settle()
    with daemons(ranks=2) as service:
        shared, alone = (loaders(tmp_path, 2, which, on_error="skip") for which in (service, None))
        assert epochs(shared, 3) == epochs(alone, 3)
        for first in (0, 1):
            picture(99, 200, 160).save(paths[first])
            truncate(paths[first + 2])
            paths[first + 4].unlink()
        # A jump drops what was prefetched from the old files.
        for loader in shared + alone:
            loader.set_epoch(50)
        with pytest.warns(UserWarning, match="skipped a sample"):
            assert epochs(shared, 2) == epochs(alone, 2)


def test_ranks_that_opened_different_versions_of_a_tree_get_an_error(tmp_path):
    make_folder(tmp_path, 24)
    with daemons(ranks=2) as service:
        place = {"world_size": 2, "service": service.name}
        early = stoker.DataLoader(stoker.ImageFolder(tmp_path, AUGMENT), 4, True, rank=0, **place)
        picture(0).save(tmp_path / "class0/added.jpg")
        stoker.DataLoader(stoker.ImageFolder(tmp_path, AUGMENT), 4, True, rank=1, **place)
        with pytest.raises(stoker.ConfigError, match="sees other data"):
            rows(early)


def test_a_stopped_trainer_holds_up_no_other(photos):
    script = """
        data = stoker.ImageFolder(sys.argv[1], T.Resize((96, 96)))
        walks = [iter(stoker.DataLoader(data, 8, True, rank=r, world_size=4)) for r in (1, 2)]
        held = list(map(next, walks))
        import signal
        signal.raise_signal(signal.SIGSTOP)
    """
    with (
        daemons(ranks=2) as service,
        started(python(script, photos), STOKER_SERVICE=service.name) as trainer,
    ):
        assert os.WIFSTOPPED(os.waitpid(trainer.pid, os.WUNTRACED)[1])
        assert epochs(loaders(photos, 4, service, timeout=20)[::3]) == epochs(
            loaders(photos, 4)[::3]
        )


def torchvisions(root, rank, service=None):
    steps = transforms.Compose([transforms.RandomResizedCrop(24), transforms.PILToTensor()])
    place = {"rank": rank, "world_size": 2, "service": service and service.name}
    return stoker.DataLoader(
        datasets.ImageFolder(root, steps), 8, True, seed=3, cache="encoded", **place
    )


def test_a_daemon_lends_before_its_own_rank_has_opened_and_after_a_restart(photos):
    expected = epochs([torchvisions(photos, 0)], 6)
    with daemons(ranks=2) as service:
        early = torchvisions(photos, 0, service)
        assert epochs([early], 3) == expected[:3]
        assert peers(service, "files_borrowed")[0] > COUNT / 5
        service.stop()
    with daemons(ranks=2, name=service.name) as service:
        assert epochs([early], 3) == expected[3:]
        assert peers(service, "files_borrowed")[0] > COUNT / 5


def test_a_listing_that_only_a_trainer_still_has_is_lent_after_a_restart(tmp_path):
    make_folder(tmp_path, 60)
    let_files_settle()
    with daemons(ranks=2) as service:
        early = loaders(tmp_path, 2, service, cache="encoded")[0]
        service.stop()
    picture(0).save(tmp_path / "class0/added.jpg")
    with daemons(ranks=2, name=service.name) as service:
        assert [len(rows(early)) for _ in range(4)] == [30] * 4
        assert peers(service, "files_borrowed")[0] > 5


def test_members_of_shards_are_lent_without_an_open_for_each(tmp_path):
    def ranks(service):
        place = {"world_size": 2, "seed": 3, "cache": "encoded", "service": service}
        data = [stoker.WebDataset(tmp_path / "*.tar", AUGMENT) for _ in range(2)]
        return [stoker.DataLoader(data[rank], 8, True, rank=rank, **place) for rank in range(2)]

    make_shards(tmp_path, 3, 40)
    let_files_settle()
    with daemons(ranks=2, **storage(log=tmp_path / "log")) as service:
        assert epochs(ranks(service.name)) == epochs(ranks(None))
        assert min(peers(service, "files_borrowed")) > 15
        # For its own streams and for lending, by each of two daemons, and by racing readers.
        assert max(calls(tmp_path / "log", "open").values()) < 10


def test_shards_are_still_lent_after_a_chmod(tmp_path):
    make_shards(tmp_path, 3, 40)
    let_files_settle()
    with daemons(ranks=2, **storage(fail_while=tmp_path / "unreadable")) as service:
        place = {"world_size": 2, "cache": "encoded", "service": service.name}
        data = stoker.WebDataset(tmp_path / "*.tar", AUGMENT)
        ranks = [stoker.DataLoader(data, 8, True, rank=rank, **place) for rank in range(2)]
        epochs(ranks)
        for shard in tmp_path.glob("*.tar"):
            shard.chmod(0o444)
        # Longer than the owner trusts an open shard.
        time.sleep(1.1)
        (tmp_path / "unreadable").touch()
        assert [sum(map(len, epoch)) for epoch in epochs(ranks, 12)] == [120] * 12
