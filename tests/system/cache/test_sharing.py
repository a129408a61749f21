"""The cache knows sources, not datasets. So whatever reads the same files shares its entries."""

import os

import numpy as np
import pytest
from torch.utils.data import ConcatDataset, Subset
from torchvision import datasets, transforms

import stoker
from support.batches import AUGMENT, rows
from support.files import let_files_settle, make_folder, paths_in
from support.processes import daemons, python, run
from support.shards import make_shards
from support.storage import calls, storage

COUNT = 40


@pytest.fixture
def root(tmp_path):
    make_folder(tmp_path / "data", COUNT, (120, 100))
    let_files_settle()
    return tmp_path / "data"


@pytest.fixture
def watched(tmp_path):
    """A daemon, and what counts the files that it has opened."""
    with daemons(**storage(log=tmp_path / "log")) as service:
        yield service, lambda: calls(tmp_path / "log", "open").total()


def torchvisions(root):
    steps = [transforms.RandomResizedCrop(24), transforms.PILToTensor()]
    return datasets.ImageFolder(root, transforms.Compose(steps))


def one_epoch(dataset, service=None, **arguments):
    with stoker.DataLoader(dataset, 8, seed=1, service=service, **arguments) as loader:
        assert loader.native
        return rows(loader)


@pytest.mark.parametrize("make", [torchvisions, lambda root: stoker.ImageFolder(root, AUGMENT)])
def test_a_subset_with_new_indices_each_epoch_reads_and_holds_each_file_once(root, watched, make):
    service, opens = watched
    subset = Subset(make(root), range(COUNT))
    loader = stoker.DataLoader(subset, 8, service=service.name)
    list(loader)
    held = service.status()["cache"]
    for seed in range(8):
        subset.indices = np.random.default_rng(seed).permutation(COUNT)[:30]
        assert len(rows(loader)) == 30
    assert opens() == COUNT
    assert service.status()["cache"] == held
    assert service.totals()[0]["pixel_hits"] >= 8 * 30


def test_other_objects_over_the_same_files_find_them(root, watched, tmp_path):
    service, opens = watched
    one_epoch(stoker.ImageFolder(root, AUGMENT), service.name)
    held = service.status()["cache"]
    (tmp_path / "list.csv").write_text(
        "".join(f"./{p.parent.name}/{p.name},1\n" for p in paths_in(root))
    )
    others = [
        stoker.ImageList(tmp_path / "list.csv", root, AUGMENT),
        torchvisions(os.path.relpath(root)),
        ConcatDataset([torchvisions(root), Subset(stoker.ImageFolder(root, AUGMENT), [3, 1])]),
    ]
    found = [one_epoch(other, service.name) for other in others]
    assert opens() == COUNT
    assert service.status()["cache"] == held
    assert found == [one_epoch(other, cache="none") for other in others]


def test_a_second_job_finds_what_the_first_has_read(root, watched):
    service, opens = watched
    script = """
        crop = T.CenterCrop(int(sys.argv[2]))
        list(stoker.DataLoader(stoker.ImageFolder(sys.argv[1], crop)))
    """
    for size in (20, 30):
        run(*python(script, root, size), STOKER_SERVICE=service.name)
    assert opens() == COUNT


def test_members_of_a_shard_are_shared_until_it_is_written_anew(tmp_path, service):
    first, second = sorted(make_shards(tmp_path, 2, 8).glob("*.tar"))
    let_files_settle()
    one_epoch(stoker.WebDataset([first, second]), service.name)
    before = service.totals()[0]["files_read"]
    one_epoch(stoker.WebDataset(second), service.name)
    assert service.totals()[0]["files_read"] == before

    times = second.stat()
    second.write_bytes(first.read_bytes())
    os.utime(second, ns=(times.st_atime_ns, times.st_mtime_ns))
    changed = one_epoch(stoker.WebDataset(second), service.name)
    assert changed == one_epoch(stoker.WebDataset(second), cache="none")
