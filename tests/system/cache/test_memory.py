"""Jobs in a real cgroup, where the kernel kills whoever runs into the limit."""

import io
import json
import re
import struct
import zlib
from contextlib import ExitStack

import pytest

from support.cgroups import limited
from support.files import folder_of, let_files_settle, make_folder, picture
from support.processes import daemons, python, run, started
from support.shards import write_tar
from support.storage import storage

FILL_CACHE = """
    import numpy as np, psutil
    data = stoker.ImageFolder(sys.argv[1], T.RandomCrop(32))
    loader = stoker.DataLoader(data, 8, seed=0)
    def digest():
        loader.set_epoch(0)
        return hash(tuple(images.tobytes() for images, _ in loader))
    first = digest()
    # The second epoch fills the cache.
    assert digest() == first
    (daemon,) = psutil.Process().children()
    assert daemon.memory_info().rss > 200 << 20
"""


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """240 MB as pixels."""
    root = tmp_path_factory.mktemp("large")
    picture(0, 1000, 1000).save(root / "one.jpg")
    let_files_settle()
    return folder_of(root / "set", *[root / "one.jpg"] * 80)


def test_the_cache_gives_way_to_a_trainer_that_grows_as_fast_as_it_can(large):
    script = """
    grown = np.ones(1330 << 20, np.uint8)
    assert digest() == first
    """
    with limited(1500) as cgroup:
        result = run(*cgroup.wrap(python(FILL_CACHE + script, large)))
    assert result.stderr.count("memory is short") + result.stderr.count("started again") in (1, 2)


def test_a_daemon_that_cannot_give_way_is_killed_first_and_its_restart_is_told(large):
    script = """
    daemon.suspend()
    grown = np.ones(1330 << 20, np.uint8)
    assert digest() == first
    """
    with limited(1500) as cgroup:
        result = run(*cgroup.wrap(python(FILL_CACHE + script, large)))
        assert cgroup.oom_kills() == 1
    assert re.search("killed by signal 9, perhaps for lack of memory; it is started", result.stderr)


def test_a_daemon_without_a_cache_is_no_likelier_to_be_killed_than_others(folder):
    script = """
        import psutil
        loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), cache="none")
        list(loader)
        (daemon,) = psutil.Process().children()
        print(*(open(f"/proc/{pid}/oom_score_adj").read() for pid in (daemon.pid, "self")))
    """
    daemons_score, own = run(*python(script, folder)).stdout.split()
    assert daemons_score == own


@pytest.mark.slow
def test_what_is_read_ahead_from_slow_storage_does_not_hold_the_cache(large):
    script = """
    walk = iter(stoker.DataLoader(data, 1, True))
    next(walk)
    time.sleep(0.3)
    grown = np.ones(1330 << 20, np.uint8)
    assert len(list(walk)) == 79
    assert daemon.status() != "zombie" and daemon.memory_info().rss < 100 << 20
    """
    with limited(1500) as cgroup:
        run(*cgroup.wrap(python(FILL_CACHE + script, large)), **storage(delay_ms=2))


OPEN_RING = """
    steps = T.Compose([T.Resize((224, 224)), T.ToTensor()])
    mixer = T.MixUp(num_classes=3) if "mix" in sys.argv else None
    size = int(sys.argv[2])
    data = stoker.ImageFolder(sys.argv[1], steps)
    loader = stoker.DataLoader(data, size, sampler=[0] * 6 * size, batch_transform=mixer)
    print("ready")
    input()
    try:
        walk = iter(loader)
        for _ in range(5):
            next(walk)
        print("served")
    except stoker.ServiceError as error:
        print(error)
    input()
"""


def open_rings(stack, commands, **variables):
    """All at once. Gives what each has to say."""
    ranks = [stack.enter_context(started(command, **variables)) for command in commands]
    assert [rank.stdout.readline() for rank in ranks] == ["ready\n"] * len(ranks)
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    return sorted(rank.stdout.readline().strip() for rank in ranks)


@pytest.mark.parametrize("is_shared", [False, True], ids=["private daemons", "one daemon"])
def test_of_four_rings_that_open_together_two_fit_and_two_are_refused(folder, is_shared):
    with limited(1500) as cgroup, ExitStack() as stack:
        service = is_shared and stack.enter_context(daemons(launcher=cgroup.wrap()))
        variables = {"STOKER_SERVICE": service.name} if service else {}
        said = open_rings(stack, [cgroup.wrap(python(OPEN_RING, folder, 256))] * 4, **variables)
        assert cgroup.oom_kills() == 0
    assert said[:2] == ["served"] * 2
    assert all(
        re.match(r"the ring needs 6\d{8} bytes.*lower batch_size", line) for line in said[2:]
    )


def test_rows_that_wait_to_be_mixed_count(folder):
    """The ring has 735 MB, and they have a third more."""
    said = []
    for mixing in ([], ["mix"]):
        with limited(900) as cgroup, ExitStack() as stack:
            said += open_rings(stack, [cgroup.wrap(python(OPEN_RING, folder, 320, *mixing))])
            assert cgroup.oom_kills() == 0
    assert said[0] == "served"
    assert "the ring, with the rows that wait for it, needs" in said[1]


@pytest.mark.slow
def test_a_batch_of_unknown_size_that_cannot_fit_is_refused(large):
    script = """
        try:
            next(iter(stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), 400, sampler=[0] * 400)))
        except stoker.ServiceError as error:
            print(error)
    """
    with limited(600) as cgroup:
        assert "lower batch_size" in run(*cgroup.wrap(python(script, large))).stdout
        assert cgroup.oom_kills() == 0


@pytest.mark.parametrize("is_shared", [False, True], ids=["another daemon's", "its own"])
def test_a_cache_makes_room_for_a_ring(large, folder, is_shared):
    fill = """
        loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], T.RandomCrop(32)), 8)
        list(loader), list(loader)
    """
    with limited(1500) as cgroup, ExitStack() as stack:
        service = stack.enter_context(daemons(launcher=cgroup.wrap()))
        run(*python(fill, large), STOKER_SERVICE=service.name)
        assert service.status()["cache"]["pixel_bytes"] > 200 << 20
        variables = {"STOKER_SERVICE": service.name} if is_shared else {}
        said = open_rings(stack, [cgroup.wrap(python(OPEN_RING, folder, 570))], **variables)
        assert (said, cgroup.oom_kills()) == (["served"], 0)
        assert service.log().count("memory is short") == 1


def claiming_jpeg(side):
    file = io.BytesIO()
    picture(0, 16, 16).save(file, "JPEG", progressive=True, subsampling=0)
    data = file.getvalue()
    at = data.index(b"\xff\xc2") + 5
    return data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]


def black_png(side):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(bytes((side // 8 + 1) * side)))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")


def black_webp(side):
    """Lossless, with a code of one symbol for each channel, so that pixels take no bits."""
    header = (side - 1) | (side - 1) << 14
    body = b"\x2f" + struct.pack("<I", header) + (0x11111 << 3).to_bytes(7, "little")
    return (
        b"RIFF"
        + struct.pack("<I", 12 + len(body))
        + b"WEBPVP8L"
        + struct.pack("<I", len(body))
        + body
    )


READ_EACH = """
    data = stoker.ImageFolder(sys.argv[1], T.Resize((8, 8)))
    walk, seen = iter(stoker.DataLoader(data, cache=sys.argv[2])), []
    for _ in range(len(data)):
        try:
            seen.append(next(walk).indices.tolist())
        except stoker.SampleError as error:
            seen.append(str(error))
    print(json.dumps(seen))
"""


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(claiming_jpeg(13_000)),
        lambda file: file.truncate(900 << 20),
        lambda file: file.write(black_png(13_376)),
        lambda file: file.write(black_webp(10_000)),
    ],
    ids=["progressive", "zeros", "PNG", "WebP"],
)
def test_a_file_that_needs_more_memory_than_there_is_is_named(tmp_path, write):
    culprit = make_folder(tmp_path, 3, classes=1) / "class0/00001.jpg"
    with culprit.open("wb") as file:
        write(file)
    with limited(700) as cgroup:
        before, error, after = json.loads(
            run(*cgroup.wrap(python(READ_EACH, tmp_path, "auto"))).stdout
        )
        assert cgroup.oom_kills() == 0
    assert (before, after) == ([0], [2])
    assert re.match(f"cannot read {culprit}: it needs .* bytes of memory", error)


@pytest.mark.slow
def test_files_that_fit_only_one_at_a_time_take_turns(tmp_path):
    (tmp_path / "one.png").write_bytes(black_png(9_000))
    root = folder_of(tmp_path / "set", *[tmp_path / "one.png"] * 4)
    with limited(550) as cgroup:
        seen = json.loads(run(*cgroup.wrap(python(READ_EACH, root, "none"))).stdout)
        assert (seen, cgroup.oom_kills()) == ([[0], [1], [2], [3]], 0)


@pytest.mark.slow
def test_a_caption_that_needs_more_memory_than_there_is_is_named(tmp_path):
    shard = write_tar(tmp_path / "0.tar", {"0.png": 0, "0.txt": bytes(150 << 20)})
    script = """
        try:
            list(stoker.DataLoader(stoker.WebDataset(sys.argv[1])))
        except stoker.SampleError as error:
            print(error)
    """
    with limited(250) as cgroup:
        assert f"{shard}/0.png: it needs" in run(*cgroup.wrap(python(script, shard))).stdout
        assert cgroup.oom_kills() == 0
