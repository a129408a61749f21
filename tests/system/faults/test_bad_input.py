"""Bad input gets a typed error that names the cause, and the daemon serves on."""

import socket

import pytest
import torch
import torchvision

import stoker
from stoker import transforms as T
from support.batches import indices
from support.processes import BIN, daemons, run


@pytest.fixture(scope="module")
def shared_service():
    with daemons() as running:
        yield running


@pytest.fixture(autouse=True)
def _serves_on(shared_service, folder, monkeypatch):
    monkeypatch.setenv("STOKER_SERVICE", shared_service.name)
    yield
    assert indices(stoker.DataLoader(stoker.ImageFolder(folder))) == list(range(37))


def test_missing_and_empty_folders(tmp_path):
    with pytest.raises(stoker.ConfigError, match=f"absent on {socket.gethostname()}: No such"):
        stoker.ImageFolder(tmp_path / "absent")
    with pytest.raises(stoker.ConfigError, match="no class folders"):
        stoker.DataLoader(stoker.ImageFolder(tmp_path))
    (tmp_path / "class").mkdir()
    with pytest.raises(stoker.ConfigError, match="is empty"):
        stoker.DataLoader(stoker.ImageFolder(tmp_path))


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize(
    ("transform", "message"),
    [(None, r"unequal size.*00000\.jpg.*00001\.jpg"), (T.RandomCrop(60), r"00000\.jpg.*larger")],
)
def test_images_that_do_not_suit_the_transform(folder, transform, message, on_error):
    with pytest.raises(stoker.ConfigError, match=message):
        list(stoker.DataLoader(stoker.ImageFolder(folder, transform), 4, on_error=on_error))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank": 2, "world_size": 2}, "rank 2 is outside"),
        ({"rank": -1, "world_size": 2}, "rank -1 is outside"),
        ({"rank": 0}, "go together"),
        ({"rank": 0, "world_size": 4, "replicas": 3}, "must divide"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"batch_size": 2.5}, "whole number"),
        ({"batch_size": 2**40}, "too large"),
        ({"shuffle": "yes"}, "shuffle is 'yes'"),
        ({"shuffle": True, "sampler": [0]}, "leave shuffle out"),
        ({"sampler": [37]}, "index 37"),
        ({"sampler": [0.5]}, "whole numbers"),
        ({"prefetch_factor": 0}, "prefetch_factor is 0"),
        ({"threads": 0}, "threads"),
        ({"cache": "all"}, "cache is 'all'"),
        ({"dtype": torch.float64}, "dtype is 'float64'"),
        ({"dtype": torch.float16}, "needs ToTensor"),
        ({"device": "tpu"}, "device is 'tpu'"),
        ({"output": "numpy", "dtype": "bfloat16"}, "NumPy"),
        ({"timeout": -1}, "positive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments(folder, arguments, message):
    with pytest.raises(stoker.ConfigError, match=message):
        list(stoker.DataLoader(stoker.ImageFolder(folder), **arguments))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [T.Resize(0)], "size is 0"),
        (lambda: [T.Resize((1, 2, 3))], "one number or"),
        (lambda: [T.Resize((60000, 60000))], "over the limit"),
        (lambda: [T.Resize(8, torchvision.transforms.InterpolationMode.LANCZOS)], "lanczos"),
        (lambda: [T.RandomResizedCrop(8, scale=(1, 0.5))], "scale"),
        (lambda: [T.RandomHorizontalFlip(2)], "p is 2"),
        (lambda: [T.Normalize(0, 1)], "needs ToTensor"),
        (lambda: [T.ToTensor(), T.Normalize((0, 0), 1)], "2 values"),
        (lambda: [T.ToTensor(), T.Normalize(0, 0)], "std of 0"),
    ],
)
def test_bad_transforms(folder, steps, message):
    with pytest.raises(stoker.ConfigError, match=message):
        stoker.DataLoader(stoker.ImageFolder(folder, T.Compose(steps())))


def test_a_ring_that_memory_cannot_hold(folder):
    data = stoker.ImageFolder(folder, T.Compose([T.Resize((13000, 13000)), T.ToTensor()]))
    with pytest.raises(stoker.ServiceError, match="the ring needs"):
        next(iter(stoker.DataLoader(data, 37, prefetch_factor=1000)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
@pytest.mark.parametrize("output", ["torch", "dlpack"])
def test_a_gpu_that_is_not_there(folder, output):
    with pytest.raises(stoker.ConfigError, match=r"device 'cuda'.*on the host"):
        stoker.DataLoader(stoker.ImageFolder(folder), device="cuda", output=output)


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "is taken"), (["--threads", "0"], "--threads"), (["--control", "80"], "HOST:PORT")],
)
def test_bad_daemon_flags(flags, message):
    result = run(BIN / "stokerd", *flags, check=False)
    assert result.returncode != 0
    assert message in result.stderr


@pytest.mark.parametrize(
    "provoke",
    [
        lambda root, long: stoker.DataLoader(long),
        lambda root, long: stoker.DataLoader(stoker.ImageFolder(root), [long]),
        lambda root, long: stoker.DataLoader(stoker.ImageFolder(root), device=long),
        lambda root, long: stoker.ImageFolder(root, mode=long),
        lambda root, long: stoker.ImageFolder(long),
    ],
)
def test_a_message_stays_short_whatever_it_quotes(folder, provoke):
    with pytest.raises(stoker.ConfigError) as caught:
        provoke(folder, "é€" * 40_000)
    assert len(str(caught.value).encode()) < 1600


def test_so_does_one_from_the_daemon_and_it_keeps_its_remedy(tmp_path):
    (tmp_path / "list.csv").write_text(f"{'x' * 70_000}.jpg,0\n")
    with pytest.raises(stoker.Error, match=r"^.{10,800} \[\.\.\.\] .{10,800}$"):
        list(stoker.DataLoader(stoker.ImageList(tmp_path / "list.csv")))
