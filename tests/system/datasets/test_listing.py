"""Trees are listed by all daemons together, and only once."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import stoker
from support.files import let_files_settle
from support.processes import daemons, python, run
from support.storage import calls, storage

CLASSES = 12


@pytest.fixture
def tree(tmp_path):
    for number in range(CLASSES * 5):
        path = tmp_path / "data" / f"class{number % CLASSES:02}" / "deep" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    let_files_settle()
    return tmp_path / "data"


@pytest.fixture
def listings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/stoker/listings"


def truth(root):
    return sorted(map(str, root.glob("*/**/*.jpg")))


def new_job(root, ranks=1, **variables):
    """Checks each daemon's listing, and returns the folders that each read, and their log."""
    with daemons(ranks=ranks, **variables) as service:
        for rank in reversed(range(ranks)):
            data = stoker.ImageFolder(root)
            stoker.DataLoader(data, rank=rank, world_size=ranks, service=service.name)
            assert sorted(path for path, _ in data.samples) == truth(root)
        return [status["folders_listed"] for status in service.statuses()], service.log()


@pytest.mark.usefixtures("listings")
def test_daemons_share_the_work_and_touch_no_file(tree, tmp_path):
    assert new_job(tree, 3, **storage(log=tmp_path / "log"))[0] == [8, 8, 8]
    assert not calls(tmp_path / "log", "stat") + calls(tmp_path / "log", "open")
    assert new_job(tree, 3)[0] == [0, 0, 0]


def test_a_saved_listing_spares_the_walk_and_lies_apart_from_the_data(tree, listings):
    before = set(tree.rglob("*"))
    assert [new_job(tree)[0], new_job(tree)[0]] == [[2 * CLASSES], [0]]
    assert set(tree.rglob("*")) == before
    assert [file.stat().st_mode & 0o077 for file in listings.iterdir()] == [0]


@pytest.mark.usefixtures("listings")
@pytest.mark.parametrize(
    ("change", "folders"),
    [
        (lambda tree: (tree / "class03/deep/new.jpg").touch(), 2),
        (lambda tree: (tree / "class03/deep/3.jpg").unlink(), 2),
        (lambda tree: (tree / "class03/deep/3.jpg").rename(tree / "class04/3.jpg"), 4),
        (lambda tree: shutil.copytree(tree / "class03", tree / "another"), 2),
        (lambda tree: shutil.rmtree(tree / "class03"), 0),
    ],
)
def test_only_what_has_changed_is_listed_again(tree, change, folders):
    new_job(tree)
    change(tree)
    let_files_settle()
    assert [new_job(tree)[0], new_job(tree)[0]] == [[folders], [0]]


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda saved: saved[: len(saved) // 2], "damaged"),
        (lambda saved: saved.replace(b"deep/17.jpg", b"deep/71.jpg"), "damaged"),
        (lambda _: b"", "damaged"),
        (lambda saved: saved + b"\x08\x02", "has version 2"),
    ],
)
def test_a_bad_listing_is_rebuilt(tree, listings, harm, message):
    new_job(tree)
    (file,) = listings.iterdir()
    file.write_bytes(harm(file.read_bytes()))
    folders, log = new_job(tree)
    assert (folders, message in log) == ([2 * CLASSES], True)
    assert new_job(tree)[0] == [0]


def test_jobs_that_start_together_leave_one_whole_listing(tree, listings):
    job = python("print(len(stoker.ImageFolder(sys.argv[1])))", tree)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: run(*job), range(6)))
    assert {(result.stdout, result.stderr) for result in results} == {("60\n", "")}
    assert len(list(listings.iterdir())) == 1
    assert new_job(tree)[0] == [0]


def test_a_listing_that_cannot_be_saved_is_only_a_warning(tree, listings):
    listings.parent.mkdir(parents=True)
    listings.touch()
    assert "is not saved" in new_job(tree)[1]
