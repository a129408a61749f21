"""Input past a limit is refused at once, and a client that breaks the rules harms only itself."""

import mmap
import os
import resource
import socket
import struct
import uuid
import zlib
from contextlib import ExitStack

import pytest

import stoker
from support.batches import AUGMENT, rows
from support.files import folder_of, picture
from support.processes import daemons
from support.wire import HELLO, Client, address_of, encoded, frame

PIPELINE = "version: 1 share { world_size: 1 batch_size: 1 } prefetch_factor: 1"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as a second user needs root")


@pytest.fixture(scope="module")
def capped():
    """A daemon that cannot allocate what a bomb claims."""
    with daemons("--threads", 2, launcher=["prlimit", "--data=600000000"]) as running:
        yield running


@pytest.fixture
def bystander(capped, folder):
    """Its pass begins before the test, and must be whole after it."""
    dataset = stoker.ImageFolder(folder, AUGMENT)
    first, second = (stoker.DataLoader(dataset, 2, seed=1, service=capped.name) for _ in range(2))
    batches = iter(first)
    taken = [next(batches)]
    yield
    assert rows([*taken, *batches]) == rows(second)


def opening(folder):
    return encoded(f'describe {{ dataset {{ image_folder {{ root: "{folder}" }} }} }}')


@pytest.fixture
def streaming(capped, folder, bystander):
    with Client(capped) as client:
        for frames in (
            HELLO,
            opening(folder),
            encoded(f"open {{ pipeline {{ {PIPELINE} }} }}", "seek {}"),
        ):
            client.ask(frames)
        client.take()
        yield client


def huge_png(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return b"\x89PNG\r\n\x1a\n" + chunk + struct.pack(">I", 9) + b"IDAT" + bytes(13)


def test_images_past_the_limits_are_refused_before_any_memory_is_taken(capped, bystander, tmp_path):
    picture(0).save(tmp_path / "photo", "JPEG", progressive=True)
    jpeg = (tmp_path / "photo").read_bytes()
    size = jpeg.index(b"\xff\xc2") + 5
    tags = b"".join(
        struct.pack("<HHII", tag, 4, 1, value)
        for tag, value in ((256, 60000), (257, 60000), (273, 8), (279, 1))
    )
    bombs = [
        jpeg[:size] + struct.pack(">HH", 60000, 60000) + jpeg[size + 4 :],
        huge_png(60000),
        b"BM" + struct.pack("<IIIIiiHH", 0, 0, 54, 40, 60000, 60000, 1, 24) + bytes(99),
        b"P6 60000 60000 255 ",
        b"II*\0" + struct.pack("<IH", 8, 4) + tags + bytes(4),
        jpeg[:-2] + 600 * jpeg[jpeg.rindex(b"\xff\xda") : -2] + jpeg[-2:],
    ]
    files = [tmp_path / str(number) for number in range(len(bombs) + 1)]
    for file, bomb in zip(files, bombs, strict=False):
        file.write_bytes(bomb)
    with files[-1].open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    batches = iter(
        stoker.DataLoader(
            stoker.ImageFolder(folder_of(tmp_path / "set", *files)), service=capped.name
        )
    )
    for message in [*5 * ["limit of 178956970"], "500 scans", "limit of 1073741824"]:
        with pytest.raises(stoker.SampleError, match=message):
            next(batches)


def test_a_ring_past_the_limit(capped, bystander, folder):
    dataset = stoker.ImageFolder(folder, stoker.transforms.Resize((9000, 9000)))
    with pytest.raises(stoker.ServiceError, match="over the limit of 68719476736"):
        next(iter(stoker.DataLoader(dataset, 37, prefetch_factor=20, service=capped.name)))


def test_streams_and_connections_past_the_limits(capped, folder):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < 5000:
        pytest.skip("this needs `ulimit -Hn` of at least 5000")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    steps = HELLO, opening(folder), encoded(f"open {{ pipeline {{ {PIPELINE} }} }}")
    with ExitStack() as stack:

        def first_refusal(frames, count):
            for number in range(count):
                client = stack.enter_context(Client(capped))
                answer = [client.ask(each) for each in frames][-1]
                if b"at its limit" in answer:
                    return number, answer
            return None

        streams, answer = first_refusal(steps, 1025)
        assert streams > 1000
        assert b"1024 streams" in answer
        assert first_refusal([HELLO], 3000) is None
        idle = [stack.enter_context(Client(capped)) for _ in range(100)]
        assert b"4096 connections" in idle[-1].take()
    assert len(list(stoker.DataLoader(stoker.ImageFolder(folder), service=capped.name))) == 37


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", b"malformed frame"),
        (frame(b"\xff\xff\xff"), b"malformed frame"),
        (frame(b"\x0a\x02\x08\x07"), b"protocol version 7"),
        (HELLO + HELLO, b"one Hello"),
        (HELLO + frame(b""), b"no request"),
        (HELLO + frame(b"\x32\x00"), b"no stream"),
        (HELLO + struct.pack("<I", 2**30 + 1), b"over the limit of 1073741824"),
    ],
)
def test_malformed_frames(capped, bystander, sent, message):
    with Client(capped) as client:
        client.sendall(sent)
        client.take_until(message)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["release { ticket: 999 }"], b"does not hold"),
        (["release { ticket: 1 }"] * 2, b"does not hold"),
        (["seek { consumed: -1 }"], b"no batch at position"),
        (["open {}"], b"has a stream already"),
        ([f"fetch {{ pipeline {{ {PIPELINE} }} sample: 37 }}"], b"among 37"),
        (["fetch { pipeline { version: 2 } }"], b"pipeline has version 2"),
        ([f"fetch {{ pipeline {{ {PIPELINE} }} }}"] * 2, b"not been answered"),
    ],
)
def test_requests_that_break_the_rules(streaming, texts, message):
    streaming.sendall(encoded(*texts))
    streaming.take_until(message)


def test_a_ring_can_be_spoilt_but_not_shrunk(streaming):
    (ring,) = streaming.descriptors
    with pytest.raises(PermissionError):
        os.ftruncate(ring, 0)
    with mmap.mmap(ring, 0) as memory:
        memory.write(b"\xff" * len(memory))
    os.close(ring)


def as_nobody(action):
    os.seteuid(65534)
    try:
        action()
    finally:
        os.seteuid(0)


@needs_root
def test_another_user_gets_no_answer(capped):
    address = address_of(capped.name)
    with socket.socket(socket.AF_UNIX) as client:
        as_nobody(lambda: client.connect(address))
        client.settimeout(10)
        assert client.recv(1) == b""


@needs_root
def test_another_user_cannot_pose_as_the_daemon(folder):
    name = f"test-{uuid.uuid4().hex[:12]}"
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(address_of(name))
        as_nobody(impostor.listen)
        with pytest.raises(stoker.ServiceError, match="another user listens"):
            stoker.DataLoader(stoker.ImageFolder(folder), service=name)
        with impostor.accept()[0] as connection:
            assert connection.recv(1) == b""
