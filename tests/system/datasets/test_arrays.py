"""Arrays and Tokens beside NumPy."""

import numpy as np
import psutil
import pytest
import torch

import stoker
from stoker import transforms as T
from support.files import let_files_settle, public_data


def saved(path, values, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, values, version)
    return path


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_rows_of_any_plain_dtype_equal_numpys(tmp_path, order, byte_order):
    codes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
    random = np.random.default_rng(0)
    arrays = [
        (100 * random.random((9, 2, 3, 5)[: 1 + number % 4])).astype(byte_order + code, order=order)
        for number, code in enumerate(codes)
    ]
    files = [saved(tmp_path / f"{n}.npy", array, (1 + n % 3, 0)) for n, array in enumerate(arrays)]
    for output in ("numpy", "torch"):
        for batch in stoker.DataLoader(stoker.Arrays(*files), 4, shuffle=True, output=output):
            for found, array in zip(map(np.asarray, batch), arrays, strict=True):
                assert found.dtype == array.dtype.newbyteorder("=")
                assert np.array_equal(found, array[np.asarray(batch.indices)])


def test_the_public_files_are_read_or_refused_by_name():
    folder = public_data("corpus") / "npy"
    for name in ("c-order", "f-order", "plain"):
        (batch,) = stoker.DataLoader(stoker.Arrays(folder / f"{name}.npy"), 9)
        assert np.array_equal(batch[0], np.load(folder / f"{name}.npy"))
    for name, message in (("ok", "'<U8'"), ("structured", "structured")):
        with pytest.raises(stoker.ConfigError, match=rf"{name}\.npy: .*{message}"):
            len(stoker.Arrays(folder / f"{name}.npy"))


@pytest.mark.parametrize("axes", [(0, 2, 3, 1), (0, 1, 2, 3), None])
def test_with_a_transform_the_first_array_holds_images(tmp_path, axes):
    planes = np.random.default_rng(0).integers(0, 256, (5, 3 if axes else 1, 6, 7), np.uint8)
    stored = np.ascontiguousarray(planes.transpose(axes)) if axes else planes[:, 0]
    files = saved(tmp_path / "x.npy", stored), saved(tmp_path / "y.npy", np.arange(5))
    dataset = stoker.Arrays(*files, transform=T.Compose([T.RandomHorizontalFlip(1), T.ToTensor()]))
    ((images, labels),) = stoker.DataLoader(dataset, 5)
    assert torch.equal(images, torch.from_numpy(planes).flip(3) / 255)
    assert (labels.tolist(), dataset[3][1]) == ([0, 1, 2, 3, 4], 3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "truncated"),
        (lambda path: path.write_bytes(2 * path.read_bytes()), "more than one array"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"shape", b"shapo")), "header"),
        (lambda path: path.write_text("1,2,3\n" * 9), r"not an \.npy file"),
        (lambda path: np.savez(path.open("wb"), np.arange(4)), r"\.npz"),
        (lambda path: np.save(path, np.array([None] * 4)), "plain numbers"),
        (lambda path: np.save(path, np.zeros((4, 0))), "empty"),
        (lambda path: np.save(path, np.arange(5)), "has 5 rows, but .* has 4"),
    ],
)
def test_a_file_that_cannot_be_right_is_refused(tmp_path, spoil, message):
    files = [saved(tmp_path / name, np.arange(4)) for name in ("x.npy", "y.npy")]
    spoil(files[1])
    with pytest.raises(stoker.ConfigError, match=r"y\.npy.*" + message):
        len(stoker.Arrays(*files))


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_rewritten_file_is_an_error_for_the_old_dataset_and_fresh_for_a_new_one(tmp_path, order):
    values = np.zeros((100_000, 2), order=order)
    old = stoker.Arrays(saved(tmp_path / "x.npy", values))
    let_files_settle()
    assert old[50_000][0].tolist() == [0, 0]
    values[50_000] = 1
    saved(tmp_path / "x.npy", values)
    with pytest.raises(stoker.SampleError, match="has changed since"):
        old[50_000]
    assert stoker.Arrays(tmp_path / "x.npy")[50_000][0].tolist() == [1, 1]


def test_windows_cover_each_file_and_never_span_two(tmp_path):
    np.arange(50_000, 50_025, dtype=np.uint16).tofile(tmp_path / "0.bin")
    np.arange(3, dtype=np.uint16).tofile(tmp_path / "1.bin")
    saved(tmp_path / "2.npy", np.arange(100, 116).astype(">u2"))
    header = np.zeros(256, np.int32)
    header[:3] = 20240520, 1, 9
    (tmp_path / "3.bin").write_bytes(header.tobytes() + np.arange(9, dtype=np.uint16).tobytes())
    ((inputs, targets),) = stoker.DataLoader(stoker.Tokens(tmp_path / "?.*", 8, np.uint16), 99)
    starts = torch.tensor([50_000, 50_008, 50_016, 100, 0])
    assert torch.equal(inputs, starts[:, None] + torch.arange(8))
    assert torch.equal(targets, inputs + 1)


@pytest.mark.parametrize(
    ("seq_len", "dtype", "message"),
    [
        (2, None, "pass dtype"),
        (2, "uint32", "no whole number of uint32"),
        (2, torch.float16, "whole numbers"),
        (5, "uint16", "no file has the 6 tokens"),
        (0, "uint16", "seq_len is 0"),
    ],
)
def test_tokens_that_cannot_be_right_are_refused(tmp_path, seq_len, dtype, message):
    (tmp_path / "a.bin").write_bytes(bytes(10))
    with pytest.raises(stoker.ConfigError, match=message):
        len(stoker.Tokens(tmp_path / "a.bin", seq_len, dtype))


def test_billions_of_windows_shuffle_and_resume_without_a_table(tmp_path, service):
    windows = 3 * 10**9
    with open(tmp_path / "sparse.bin", "wb") as file:
        file.truncate(4 * windows + 2)
    dataset = stoker.Tokens(tmp_path / "sparse.bin", 2, "uint16")
    first, second = (
        stoker.DataLoader(dataset, 500, True, seed=0, service=service.name) for _ in "12"
    )
    batches = iter(first)
    assert next(batches).indices.max() > 2**31
    second.load_state_dict(first.state_dict())
    assert torch.equal(next(iter(second)).indices, next(batches).indices)
    assert len(first) == windows // 500
    assert psutil.Process(service.process.pid).memory_info().rss < windows // 8
