"""Measures staging on a real GPU, beside torch's DataLoader with pin_memory and non_blocking."""

import importlib.util
import itertools
import os
import statistics
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from torch import nn

import stoker

SHAPES = [(128, 224), (16, 473)]
STEPS = 40
WORKERS = len(os.sched_getaffinity(0))
HAS_TORCHVISION = importlib.util.find_spec("torchvision") is not None


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            *(*convolution(inputs, width, 1), nn.ReLU()),
            *(*convolution(width, width, 3, stride), nn.ReLU()),
            *convolution(width, 4 * width, 1),
        )
        self.skip = nn.Sequential(
            *convolution(inputs, 4 * width, 1, stride) * (inputs != 4 * width)
        )

    def forward(self, x):
        return (self.body(x) + self.skip(x)).relu()


def convolution(inputs, outputs, side, stride=1):
    return [
        nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False),
        nn.BatchNorm2d(outputs),
    ]


def resnet50():
    """Written out, since the machine may lack torchvision."""
    layers, inputs = [*convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 2 if block == 0 and width > 64 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def recipe(transforms, side):
    steps = [transforms.RandomResizedCrop(side), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize((0.5,) * 3, (0.25,) * 3)]
    return transforms.Compose(steps)


class OwnPhotos:
    """A user's own dataset, which Stoker records."""

    def __init__(self, root, side):
        from torchvision import transforms

        self.paths, self.transform = sorted(Path(root).glob("*/*")), recipe(transforms, side)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index % 1000


def endless(data, batch):
    return torch.utils.data.RandomSampler(data, num_samples=batch * 20 * STEPS)


def stoker_loader(root, batch, side, execution="native"):
    if execution == "native":
        data = stoker.ImageFolder(root, recipe(stoker.transforms, side))
    else:
        data = OwnPhotos(root, side)
    options = {"device": "cuda", "channels_last": True, "execution": execution}
    return stoker.DataLoader(
        data, batch, sampler=endless(data, batch), num_workers=WORKERS, **options
    )


def torch_batches(root, batch, side):
    data = OwnPhotos(root, side)
    loader = torch.utils.data.DataLoader(
        data, batch, sampler=endless(data, batch), num_workers=WORKERS, pin_memory=True
    )
    for images, labels in loader:
        images = images.cuda(non_blocking=True).contiguous(memory_format=torch.channels_last)
        yield images, labels.cuda(non_blocking=True)


def seconds_per_step(model, optimizer, batches):
    for step, (images, labels) in enumerate(itertools.islice(batches, 2 * STEPS)):
        # The first half uses up what was prefetched while the others ran.
        if step == STEPS:
            torch.cuda.synchronize()
            began = time.perf_counter()
        with torch.autocast("cuda", torch.float16):
            loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / STEPS


def measure_steps(root, batch, side):
    model = resnet50().cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    fed = iter(stoker_loader(root, batch, side))
    sources = {"resident": itertools.repeat(next(fed)), "Stoker": fed}
    if HAS_TORCHVISION:
        sources["Stoker, recorded"] = iter(stoker_loader(root, batch, side, "recorded"))
        sources["DataLoader"] = torch_batches(root, batch, side)
    rounds = [
        {name: seconds_per_step(model, optimizer, source) for name, source in sources.items()}
        for _ in range(3)
    ]
    for name in list(sources)[1:]:
        ratio = statistics.median(times[name] / times["resident"] for times in rounds)
        print(
            f"ResNet-50 step, [{batch}, 3, {side}, {side}], {name}: "
            f"{ratio:.3f} times that on resident data (aim: 1.02)"
        )


def plain_copy_rate(size_bytes):
    host = torch.empty(size_bytes, dtype=torch.uint8).pin_memory()
    device = host.cuda()
    began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    began.record()
    for _ in range(STEPS):
        device.copy_(host, non_blocking=True)
    ended.record()
    ended.synchronize()
    return STEPS * size_bytes / began.elapsed_time(ended) * 1e3


def measure_handover(root, batch, side, execution):
    loader = stoker_loader(root, batch, side, execution)
    walk, times = iter(loader), []
    for _ in range(STEPS):
        time.sleep(0.1)
        began = time.perf_counter()
        next(walk)
        times.append(time.perf_counter() - began)
    aim = " (aim: 50)" if execution == "native" else ""
    print(
        f"{execution}: next() with a batch ready takes {1e6 * statistics.median(times):.0f} us{aim}"
    )
    share = loader.stats()["copy_bytes_per_second"] / plain_copy_rate(batch * 3 * side * side)
    print(f"copies: {share:.0%} of a plain pinned copy's rate (aim: 90%)")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        print("SKIPPED the staging measurements: no GPU is at hand")
        sys.exit()
    print(torch.cuda.get_device_name())
    torch.backends.cudnn.benchmark = True
    if not HAS_TORCHVISION:
        print("SKIPPED recorded loaders and torch's DataLoader: torchvision is not installed")
    for shape in SHAPES:
        for execution in ["native", "recorded"] if HAS_TORCHVISION else ["native"]:
            measure_handover(sys.argv[1], *shape, execution)
        measure_steps(sys.argv[1], *shape)
