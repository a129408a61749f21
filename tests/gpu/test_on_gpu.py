"""The Python package on a real GPU."""

import itertools
import os
import time

import pytest
import torch
from PIL import Image

import stoker
from stoker import transforms as T
from support.files import picture

ABOUT_10_MS = 20_000_000


def make(folder, **arguments):
    steps = [T.RandomResizedCrop((97, 131)), T.ToTensor(), T.Normalize((0.5, 0.4, 0.3), 0.2)]
    data = stoker.ImageFolder(folder, T.Compose(steps))
    return stoker.DataLoader(data, 2, True, seed=0, **arguments)


def assert_as_on_host(seen, folder, **arguments):
    torch.cuda.synchronize()
    expected = [images.clone() for images, _ in make(folder, **arguments)]
    torch.testing.assert_close([images.cpu() for images in seen], expected, rtol=0, atol=0)


def late_copy(images):
    torch.cuda._sleep(ABOUT_10_MS)
    return images.to("cuda", non_blocking=True, copy=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_values_are_the_hosts(folder, dtype, channels_last):
    batches = list(make(folder, device="cuda", dtype=dtype, channels_last=channels_last))
    assert batches[0][1].is_cuda
    assert batches[0][0].is_contiguous() != channels_last
    assert_as_on_host([images for images, _ in batches], folder, dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_erasing_and_mixing_give_the_hosts_values(folder, dtype):
    steps = [T.RandomResizedCrop((97, 131)), T.ToTensor(), T.RandomErasing(value="random")]
    data = stoker.ImageFolder(folder, T.Compose([*steps, T.Normalize(0.4, 0.2)]))
    mixer = T.RandomChoice([T.MixUp(num_classes=3), T.CutMix(num_classes=3)])
    on_gpu, on_host = (
        stoker.DataLoader(data, 4, seed=0, dtype=dtype, batch_transform=mixer, device=device)
        for device in ("cuda", "cpu")
    )
    for found, expected in zip(on_gpu, on_host, strict=True):
        torch.testing.assert_close(list(found.to("cpu")), list(expected), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_python_batches_are_staged_with_their_structure():
    data = [{"x": torch.full((1 << 20,), number), "name": str(number)} for number in range(12)]
    loader = stoker.DataLoader(data, 2, num_workers=2, device="cuda")
    seen = [(batch["x"].is_cuda, late_copy(batch["x"]), batch["name"]) for batch in loader]
    for is_cuda, values, names in seen:
        assert (is_cuda, values.unique().tolist()) == (True, list(map(int, names)))


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_a_python_batch_may_be_on_the_gpu_already():
    data = [(torch.full((4,), number, device="cuda"), number) for number in range(6)]
    for values, labels in stoker.DataLoader(data, 2, device="cuda"):
        assert labels.is_cuda
        assert values[:, 0].tolist() == labels.tolist()


class Normalized:
    def __init__(self, root):
        self.paths = sorted(root.glob("*/*"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        from torchvision.transforms import functional

        image = Image.open(self.paths[index]).resize((40 + index % 3, 33))
        tensor = functional.normalize(functional.to_tensor(image), [0.4, 0.5, 0.6], [0.2])
        tensor[:, 3:9, 5:7] = torch.rand(3, 6, 2)
        return torch.nn.functional.pad(tensor, (0, 2 - index % 3)), index


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_recorded_batches_are_finished_to_the_hosts_values(folder, dtype):
    pytest.importorskip("torchvision", reason="only torchvision makes deferred tensors")
    options = {"seed": 1, "dtype": dtype, "channels_last": dtype is not None}
    on_gpu = stoker.DataLoader(Normalized(folder), 4, num_workers=2, device="cuda", **options)
    on_host = stoker.DataLoader(Normalized(folder), 4, execution="python", **options)
    for found, expected in zip(on_gpu, on_host, strict=True):
        torch.testing.assert_close(
            list(found.to("cpu")), list(expected), rtol=0, atol=0, check_stride=True
        )
    assert on_gpu.explain().execution == "recorded"


def test_masks_are_widened_to_the_hosts_values(tmp_path):
    for kind in ("images", "masks"):
        (tmp_path / kind).mkdir()
        for sample in range(5):
            picture(sample, 131, 97).convert("L").save(tmp_path / kind / f"{sample}.png")
    data = stoker.SegmentationFolder(tmp_path / "images", tmp_path / "masks", T.ToTensor())
    on_gpu, on_host = (stoker.DataLoader(data, 2, device=device) for device in ("cuda", "cpu"))
    for found, expected in zip(on_gpu, on_host, strict=True):
        torch.testing.assert_close(list(found.to("cpu")), list(expected), rtol=0, atol=0)


def test_the_fence_does_not_keep_a_core_busy(folder):
    began, used = time.monotonic(), time.process_time()
    for images, _ in make(folder, pin_memory=True):
        torch.cuda._sleep(10 * ABOUT_10_MS)
        images.to("cuda", non_blocking=True)
        time.sleep(0.05)
    assert time.process_time() - used < (time.monotonic() - began) / 2


def test_a_dropped_batch_outlasts_a_slow_kernel_on_changing_streams(folder):
    walk, seen = iter(make(folder, device="cuda")), []
    for stream in itertools.islice(
        itertools.cycle([torch.cuda.Stream() for _ in range(2)]), len(walk)
    ):
        with torch.cuda.stream(stream):
            seen.append(late_copy(next(walk)[0]))
    assert_as_on_host(seen, folder)


def test_a_pinned_batch_outlasts_a_late_copy_on_a_side_stream(folder):
    seen = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for images, _ in make(folder, pin_memory=True):
            assert images.is_pinned()
            seen.append(late_copy(images))
    assert_as_on_host(seen, folder)


def test_dlpack_outlasts_a_slow_kernel(folder):
    with torch.cuda.stream(torch.cuda.Stream()):
        loader = make(folder, device="cuda", output="dlpack")
        seen = [late_copy(torch.from_dlpack(images)) for images, _ in loader]
    assert_as_on_host(seen, folder)


def test_graph_capture_and_a_fork_in_the_loop(folder):
    seen = []
    for images, _ in make(folder, device="cuda"):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = images.clone()
        graph.replay()
        seen.append(result.clone())
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
    assert_as_on_host(seen, folder)
