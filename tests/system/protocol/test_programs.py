"""A client sends programs of its own, for a stream's batches or to have one's pixels at once."""

import mmap
import re
import socket

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms import functional

import stoker
from support.files import let_files_settle, make_folder, paths_in, picture, truncate
from support.pixels import planes
from support.processes import daemons
from support.storage import calls, storage
from support.wire import HELLO, Client, encoded

CROP = "operations { crop { left: 3 top: 5 width: 20 height: 16 } }"
BOX = (3, 5, 23, 21)

# Each operation, and what Pillow does for it.
OPERATIONS = {
    "flip: VERTICAL": ImageOps.flip,
    "resize { size { width: 31 height: 9 } interpolation: NEAREST }": lambda image: image.resize(
        (31, 9), Image.NEAREST
    ),
    "pad { left: 1 top: 2 right: 3 bottom: 4 fill: [9, 8, 7] }": lambda image: ImageOps.expand(
        image, (1, 2, 3, 4), (9, 8, 7)
    ),
    "warp { size { width: 30 height: 12 } matrix: [0.9, 0.2, -1, -0.3, 1.1, 4] }": lambda image: (
        image.transform((30, 12), Image.AFFINE, (0.9, 0.2, -1, -0.3, 1.1, 4), Image.BILINEAR)
    ),
    "brightness: 1.25": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "contrast: 0.5": lambda image: ImageEnhance.Contrast(image).enhance(0.5),
    "saturation: 1.75": lambda image: ImageEnhance.Color(image).enhance(1.75),
    "sharpness: 2": lambda image: ImageEnhance.Sharpness(image).enhance(2),
    "hue: 0.25": lambda image: functional.adjust_hue(image, 0.25),
    "grayscale: 1": ImageOps.grayscale,
    "solarize: 100": lambda image: ImageOps.solarize(image, 100),
    "posterize: 3": lambda image: ImageOps.posterize(image, 3),
    "autocontrast {}": ImageOps.autocontrast,
    "equalize {}": ImageOps.equalize,
}


def quoted(content):
    return '"' + "".join(f"\\{byte:03o}" for byte in content) + '"'


def program(path, chain=CROP, more=""):
    return f'{{ inputs {{ source {{ location: "{path}" }} chain {{ {chain} }} {more} }} }}'


def cropped(path):
    return Image.open(path).convert("RGB").crop(BOX)


def arrays_in(text, data):
    """By name, from the text of a Ready or a Fetched."""
    start = int((re.findall(r"slot_offset_bytes: (\d+)", text) or [0])[0])
    arrays = {}
    for name, fields in re.findall(r'arrays \{ name: "(\w+)"(.*?)\}', text):
        shape = list(map(int, re.findall(r"shape: (\d+)", fields)))
        dtype = (re.findall(r"\bdtype: (\w+)", fields) or ["UINT8"])[0].lower()
        offset = start + int((re.findall(r"offset_bytes: (\d+)", fields) or [0])[0])
        arrays[name] = np.frombuffer(data, dtype, np.prod(shape), offset).reshape(shape).copy()
    return arrays


class Programmer(Client):
    def __init__(self, service):
        super().__init__(service)
        self.ask(HELLO)

    def render(self, text, more=""):
        """The outputs, or else the failure's text."""
        self.sendall(encoded(f"render {{ program {text} {more} }}"))
        reply = self.take_text()
        if reply.startswith("failure"):
            return reply
        arrays, data = re.fullmatch(r'(.*?) data: "(.*)" \}', reply, re.DOTALL).groups()
        return arrays_in(arrays, data.encode().decode("unicode_escape").encode("latin-1"))

    def open_stream(self, size=100, more=""):
        dataset = f"dataset {{ python {{ size: {size} }} }}"
        self.ask(encoded(f"describe {{ {dataset} }}"))
        share = "share { world_size: 1 batch_size: 4 }"
        pipeline = f"version: 1 {dataset} {share} prefetch_factor: 2 {more}"
        self.sendall(encoded(f"open {{ pipeline {{ {pipeline} }} }}"))
        assert self.take_text().startswith("opened")

    def submit(self, programs, more=""):
        rows = " ".join(f"rows {text}" for text in programs)
        self.sendall(encoded(f"submit {{ {rows} {more} }}"))

    def take_batch(self):
        """The Ready's text, and its arrays."""
        text = self.take_text()
        if "ticket" not in text:
            return text, None
        arrays = None
        if "failure" not in text:
            with mmap.mmap(self.descriptors[-1], 0) as ring:
                arrays = arrays_in(text, ring[:])
        ticket = re.search(r"ticket: \d+", text)[0]
        self.sendall(encoded(f"release {{ {ticket} }}"))
        return text, arrays


@pytest.fixture
def client(service):
    with Programmer(service) as connected:
        yield connected


def test_each_operation_gives_pillows_pixels(client, folder):
    path = paths_in(folder)[5]
    branches = " ".join(f"branches {{ operations {{ {each} }} }}" for each in OPERATIONS)
    outputs = client.render(program(path, CROP + branches))
    assert list(outputs) == [f"output{number}" for number in range(len(OPERATIONS))]
    for found, (name, operation) in zip(outputs.values(), OPERATIONS.items(), strict=True):
        assert np.array_equal(found[0], planes(operation(cropped(path)))), name


def test_a_program_may_have_bytes_a_range_and_a_mask_and_is_finished(client, folder, tmp_path):
    path = paths_in(folder)[5]
    mask = picture(1).convert("P")
    mask.save(tmp_path / "mask.png")
    content = (tmp_path / "mask.png").read_bytes()
    (tmp_path / "shard").write_bytes(b"padding" + content + b"more")
    member = f'location: "{tmp_path}/shard" offset_bytes: 7 size_bytes: {len(content)}'
    erased = "erasure { box { width: 2 height: 3 } values: 7 }"
    handed_over = f"content: {quoted(path.read_bytes())}"
    outputs = client.render(
        f"""{{ inputs {{ source {{ {handed_over} }} chain {{ {CROP} {erased} }} }}
        inputs {{ source {{ {member} }} decoding {{ mode: MASK }} chain {{ {CROP} }} }} }}""",
        "finish { dtype: FLOAT32 mean: 0.5 std: 0.25 }",
    )
    expected = functional.normalize(functional.to_tensor(cropped(path)), [0.5], [0.25])
    expected[:, :3, :2] = 7
    assert torch.equal(torch.from_numpy(outputs["output0"][0]), expected)
    assert outputs["output1"].dtype == np.int64
    assert np.array_equal(outputs["output1"][0], np.asarray(mask.crop(BOX)))


@pytest.mark.parametrize(
    ("chain", "more", "message"),
    [
        ("operations { crop { width: 999 height: 1 } }", "", "00005.jpg: the box .* does not lie"),
        ("operations { crop { width: 134217728 height: 134217728 } }", "", "CONFIG.*the box"),
        (
            "operations { warp { size { width: 1 height: 9999999 } matrix: [1, 1, 1, 1, 1, 1] } }",
            "",
            "CONFIG.*cannot turn",
        ),
        ("operations { brightness: nan }", "", "CONFIG.*factor is nan"),
        ("operations { }", "", "CONFIG.*unknown to this daemon"),
        ("erasure { }", "", "CONFIG.*needs a floating dtype"),
        ("branches { } " * 200, "", "CONFIG.*over the limit of 128 chains"),
        ("", "size { width: 5 height: 5 }", "SAMPLE.*00005.jpg: .* its program is for 5 x 5"),
    ],
    ids=range(8),
)
def test_a_wrong_program_is_refused_and_the_next_one_runs(client, folder, chain, more, message):
    path = paths_in(folder)[5]
    assert re.search(message, client.render(program(path, chain, more)))
    assert np.array_equal(client.render(program(path))["output0"][0], planes(cropped(path)))


def test_batches_come_through_the_ring_in_order_with_failures_in_their_place(client, tmp_path):
    paths = paths_in(make_folder(tmp_path, 30))
    truncate(paths[13])
    client.open_stream()
    # More than the ring has slots.
    for first in range(0, 30, 4):
        client.submit(map(program, paths[first : first + 4]), f"run: 1 consumed: {100 + first}")
    for first in range(0, 30, 4):
        text, arrays = client.take_batch()
        assert re.search(rf"run: 1 consumed: {100 + first} ", text)
        if first == 12:
            assert re.search("SAMPLE.*cannot read .*00013.jpg", text)
        else:
            expected = [planes(cropped(path)) for path in paths[first : first + 4]]
            assert np.array_equal(arrays["output0"], expected)


def test_sizes_and_outputs_may_change_between_batches_but_not_within_one(client, folder):
    paths = paths_in(folder)
    client.open_stream()
    client.submit([program(paths[0], "")])
    client.submit([program(paths[9], "branches { } branches { operations { grayscale: 1 } }")])
    client.submit([program(paths[1], ""), program(paths[2], "")])
    assert np.array_equal(client.take_batch()[1]["output0"][0], planes(Image.open(paths[0])))
    assert [each.shape for each in client.take_batch()[1].values()] == [
        (1, 3, 102, 77),
        (1, 1, 102, 77),
    ]
    assert re.search("unequal size.*00001.jpg.*00002.jpg", client.take_batch()[0])


def test_a_batch_too_large_for_any_ring_fails_alone(client, folder):
    path = paths_in(folder)[0]
    huge = program(path, "operations { crop { width: 13000 height: 13000 } }")
    client.open_stream()
    batches = [" ".join(f"rows {row}" for row in rows) for rows in ([huge] * 99, [program(path)])]
    client.sendall(encoded(*(f"submit {{ {rows} }}" for rows in batches)))
    assert "over the limit" in client.take_batch()[0]
    assert np.array_equal(client.take_batch()[1]["output0"][0], planes(cropped(path)))


def test_another_run_drops_the_batches_that_wait(client, folder):
    path = paths_in(folder)[0]
    client.open_stream()
    for run in [1] * 12 + [2]:
        client.submit([program(path)], f"run: {run}")
    stale = 0
    while "run: 1" in client.take_batch()[0]:
        stale += 1
    assert stale <= 4


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "from 1 to 1048576 programs"),
        (["{ }"], "number of a program.*inputs is 0"),
        ([program("relative.jpg")], "must be an absolute path"),
        ([program("/a"), program("/b", "operations { grayscale: 1 }")], "/a and /b cannot share"),
    ],
    ids=range(4),
)
def test_a_wrong_batch_ends_only_its_own_conversation(service, client, folder, rows, message):
    client.open_stream()
    client.submit(rows)
    assert re.search(f"CONFIG.*{message}", client.take_text())
    with Programmer(service) as other:
        assert "output0" in other.render(program(paths_in(folder)[0]))


def test_programs_and_datasets_share_the_cache(tmp_path):
    paths = paths_in(make_folder(tmp_path / "data", 8))
    let_files_settle()
    with daemons(**storage(log=tmp_path / "log")) as service, Programmer(service) as client:
        client.open_stream(8)
        client.submit(map(program, paths))
        client.take_batch()
        held = service.status()["cache"]
        data = stoker.ImageFolder(tmp_path / "data")
        ((images, _),) = stoker.DataLoader(data, 8, service=service.name)
        assert np.array_equal(images[3], planes(Image.open(paths[3])))
        assert client.render(program(paths[0]))["output0"].shape == (1, 3, 16, 20)
        assert service.status()["cache"] == held
    assert held["pixel_bytes"] > 0
    assert calls(tmp_path / "log", "open").total() == 8


def test_files_of_programs_are_borrowed(folder):
    paths = paths_in(folder)
    with daemons(ranks=2) as service, Programmer(service) as client:
        client.open_stream(more="order { kind: SHUFFLED }")
        client.submit(map(program, paths))
        assert np.array_equal(
            client.take_batch()[1]["output0"], [planes(cropped(p)) for p in paths]
        )
        assert service.statuses()[0]["peers"]["files_borrowed"] > 5


def collated(path, placement="", array="dtype: FLOAT32", table=256 * 4 * 3, source=None):
    text = program(path, more="size { width: 50 height: 120 }")
    text = text.replace(f'location: "{path}"', source) if source else text
    values = quoted(np.arange(table // 4, dtype=np.float32).tobytes())
    return f"""collated {{ programs {text} collation {{
        arrays {{ rows: 2 channels: 3 size {{ width: 24 height: 17 }} {array} }}
        tables: {values} placements {{ {placement or "row: 1 top: 1 left: 3 table: 0"} }} }} }}"""


def test_a_collation_looks_levels_up_and_zeroes_the_rest_of_their_row(client, folder):
    path = paths_in(folder)[0]
    client.open_stream()
    client.submit([], collated(path))
    expected = np.zeros((3, 17, 24), np.float32)
    expected[:, 1:, 3:23] = planes(cropped(path)) + 256 * np.arange(3).reshape(3, 1, 1)
    assert np.array_equal(client.take_batch()[1]["array0"][1], expected)


def test_for_a_gpu_the_levels_cross_as_they_are(client, folder):
    path = paths_in(folder)[0]
    client.open_stream(more="finish_on_device: true")
    client.submit([], collated(path))
    text, arrays = client.take_batch()
    assert "table_dtype: FLOAT32" in text
    assert np.array_equal(arrays["array0"][1, :, 1:, 3:23], planes(cropped(path)))


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"placement": "row: 2 table: 0"}, "row is 2"),
        ({"placement": "left: 5 table: 0"}, "left is 5"),
        ({"placement": "top: -1 table: 0"}, "top is -1"),
        ({"placement": "array: 1 table: 0"}, "array is 1"),
        ({"placement": "row: 0"}, "table is -1"),
        ({"placement": "table: 0 } placements { table: 0"}, "has no output"),
        ({"table": 1024}, "256 elements"),
        ({"array": "dtype: COMPLEX128"}, "dtype is 14"),
        ({"source": "is_attached: true size_bytes: 9"}, "attached memory"),
    ],
)
def test_a_collation_that_does_not_fit_is_refused(client, folder, wrong, cause):
    client.open_stream()
    client.submit([], collated(paths_in(folder)[0], **wrong))
    assert cause in client.take_batch()[0]


def test_attached_memory_that_could_shrink_is_refused(client, folder):
    path = paths_in(folder)[0]
    client.open_stream()
    size = f"size_bytes: {path.stat().st_size}"
    request = collated(path, source=f"is_attached: true {size}")
    with path.open("r+b") as file:
        frames = encoded(f"submit {{ {request} attached_bytes: {path.stat().st_size} }}")
        socket.send_fds(client, [frames], [file.fileno()])
    assert "sealed against shrinking" in client.take_batch()[0]
