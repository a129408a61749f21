"""One loader under test, in a process of its own, set up as well as its makers advise.

It reads a line for each epoch that it is to run, and answers with the samples that it took.
"""

import importlib
import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

BATCH = 128
CORES = len(os.sched_getaffinity(0))
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MEAN_LEVELS, STD_LEVELS = 255 * np.array(MEAN), 255 * np.array(STD)


SEQ_LEN = 2048


def recipe(T, workload):
    if workload == "mnist":
        return T.Compose([T.Resize((300, 300)), T.ToTensor()])
    if workload == "small":
        return T.Compose([T.RandomHorizontalFlip(), T.ToTensor()])
    bilinear, flip = T.InterpolationMode.BILINEAR, T.RandomHorizontalFlip()
    distort = [T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8), T.RandomGrayscale(0.2)]
    steps = {
        "train": [T.RandomResizedCrop(224), flip],
        "eval": [T.Resize(256), T.CenterCrop(224)],
        "modern": [T.RandomResizedCrop(176), flip, T.TrivialAugmentWide(interpolation=bilinear)],
        "simclr": [T.RandomResizedCrop(224), flip, *distort, T.RandomApply([T.GaussianBlur(23)])],
    }
    erase = [T.RandomErasing(0.1)] if workload == "modern" else []
    whole = T.Compose([*steps[workload], T.ToTensor(), T.Normalize(MEAN, STD), *erase])
    if workload != "simclr":
        return whole
    return T.Views(whole, 2) if hasattr(T, "Views") else lambda image: [whole(image), whole(image)]


def listed(root):
    classes = sorted(Path(root).iterdir())
    return [(str(p), label) for label, c in enumerate(classes) for p in sorted(c.iterdir())]


def stoker_loader(workload, root, **arguments):
    import stoker

    if workload == "tokens":
        data = stoker.Tokens(Path(root, "train.bin"), SEQ_LEN, "uint16")
    elif workload in ("mnist", "small"):
        files = (
            f"{root}/FashionMNIST/raw/t10k-{name}-ubyte" for name in ("images-idx3", "labels-idx1")
        )
        data = stoker.Idx(*files, recipe(stoker.transforms, workload))
    elif Path(root, "0.tar").exists():
        data = stoker.WebDataset(Path(root, "*.tar"), recipe(stoker.transforms, workload))
    else:
        data = stoker.ImageFolder(root, recipe(stoker.transforms, workload))
    return stoker.DataLoader(data, BATCH, shuffle=True, **arguments)


def torch_loader(workload, root, one_line=None, with_lambda=False, num_workers=CORES):
    """`one_line` has the arguments of a stoker.DataLoader that stands in for torch's."""
    from torchvision import datasets, transforms

    transform = recipe(transforms, workload)
    if with_lambda:
        transform = transforms.Compose([transform, lambda image: image])
    if workload in ("mnist", "small"):
        data = datasets.FashionMNIST(root, train=False, transform=transform)
    else:
        data = datasets.ImageFolder(
            Path(root).with_name("photos") if "shards" in root else root, transform
        )
    library = torch.utils.data if one_line is None else importlib.import_module("stoker")
    workers = {"num_workers": num_workers, "persistent_workers": num_workers > 0}
    return library.DataLoader(data, BATCH, shuffle=True, **workers, **(one_line or {}))


def tensor_loader(_workload, root):
    """As torchvision advises: its own decoder, and v2's transforms on uint8 tensors."""
    from torchvision import datasets, io
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    data = datasets.ImageFolder(
        root, v2.Compose(steps), loader=lambda path: io.decode_image(path, "RGB")
    )
    return torch.utils.data.DataLoader(
        data, BATCH, shuffle=True, num_workers=CORES, persistent_workers=True
    )


def simd_loader(workload, root):
    import PIL

    assert "post" in PIL.__version__, "this is not Pillow-SIMD"
    return torch_loader(workload, root)


class MemmapLoader:
    """In the trainer, as nanoGPT does it, but with one gather for each batch."""

    def __init__(self, _workload, root):
        tokens = np.memmap(Path(root, "train.bin"), np.uint16, "r")
        self.windows = np.lib.stride_tricks.sliding_window_view(tokens, SEQ_LEN + 1)[::SEQ_LEN]

    def __iter__(self):
        order = np.random.permutation(len(self.windows))
        for start in range(0, len(order), BATCH):
            rows = self.windows[order[start : start + BATCH]]
            yield [torch.from_numpy(part.astype(np.int64)) for part in (rows[:, :-1], rows[:, 1:])]


class DaliLoader:
    def __init__(self, workload, root):
        from nvidia.dali import fn, pipeline_def

        @pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None)
        def pipeline():
            files, labels = fn.readers.file(file_root=root, shuffle_after_epoch=True)
            if workload == "train":
                images = fn.decoders.image_random_crop(
                    files, random_area=[0.08, 1], num_attempts=10
                )
                images, mirror = fn.resize(images, size=[224, 224]), fn.random.coin_flip()
            else:
                images, mirror = fn.resize(fn.decoders.image(files), resize_shorter=256), 0
            finishing = {"mean": MEAN_LEVELS.tolist(), "std": STD_LEVELS.tolist(), "mirror": mirror}
            return fn.crop_mirror_normalize(images, crop=[224, 224], **finishing), labels

        self.pipeline = pipeline()
        self.pipeline.build()
        self.batches = len(listed(root)) // BATCH

    def __iter__(self):
        # The batch stays in DALI's buffer, which spares it the copy that its torch plugin makes.
        for _ in range(self.batches):
            yield self.pipeline.run()


class FfcvLoader:
    """From its own file format, at full resolution. Its resize does not antialias as Pillow's."""

    def __init__(self, _workload, root, mode):
        from ffcv import Loader, fields, transforms
        from ffcv.fields import decoders
        from ffcv.loader import OrderOption
        from ffcv.writer import DatasetWriter
        from PIL import Image
        from torchvision.datasets import ImageFolder

        self.file = tempfile.NamedTemporaryFile(dir=Path(root).parent)  # noqa: SIM115
        # FFCV encodes again, and always at 4:2:0. This quality keeps the files' size.
        image_field = fields.RGBImageField(write_mode=mode, jpeg_quality=94)
        writer = DatasetWriter(self.file.name, {"image": image_field, "label": fields.IntField()})
        writer.from_indexed_dataset(
            ImageFolder(root, loader=lambda p: Image.open(p).convert("RGB"))
        )
        steps = [
            decoders.RandomResizedCropRGBImageDecoder((224, 224)),
            transforms.RandomHorizontalFlip(),
            transforms.NormalizeImage(MEAN_LEVELS, STD_LEVELS, np.float32),
            transforms.ToTensor(),
            transforms.ToTorchImage(),
        ]
        pipelines = {"image": steps, "label": [decoders.IntDecoder(), transforms.ToTensor()]}
        self.loader = Loader(
            self.file.name, BATCH, CORES, order=OrderOption.RANDOM, pipelines=pipelines
        )

    def __iter__(self):
        return iter(self.loader)


class SpdlLoader:
    """FFmpeg crops and scales as it decodes, on threads. Batches are normalised by torch."""

    def __init__(self, _workload, root):
        from PIL import Image

        self.samples = [(path, label, Image.open(path).size) for path, label in listed(root)]
        self.scale = torch.tensor(1 / STD_LEVELS, dtype=torch.float32).view(3, 1, 1)
        self.shift = -torch.tensor(MEAN_LEVELS, dtype=torch.float32).view(3, 1, 1) * self.scale
        self.random = np.random.default_rng(0)

    def box(self, width, height):
        for _ in range(10):
            area = width * height * self.random.uniform(0.08, 1)
            ratio = (4 / 3) ** self.random.uniform(-1, 1)
            w, h = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
            if w <= width and h <= height:
                return (
                    w,
                    h,
                    self.random.integers(width - w + 1),
                    self.random.integers(height - h + 1),
                )
        return width, height, 0, 0

    def decode(self, index):
        import spdl.io

        path, label, size = self.samples[index]
        steps = "crop={}:{}:{}:{},scale=224:224:flags=bilinear".format(*self.box(*size))
        steps += ",hflip" * (self.random.random() < 0.5) + ",format=rgb24"
        return spdl.io.decode_packets(spdl.io.demux_image(path), filter_desc=steps), label

    def collate(self, rows):
        import spdl.io

        frames, labels = zip(*rows, strict=True)
        images = spdl.io.to_torch(spdl.io.convert_frames(list(frames)))
        images = images.permute(0, 3, 1, 2).contiguous().float()
        return images.mul_(self.scale).add_(self.shift), torch.tensor(labels)

    def __iter__(self):
        from spdl.pipeline import PipelineBuilder

        builder = PipelineBuilder().add_source(self.random.permutation(len(self.samples)))
        builder = builder.pipe(self.decode, concurrency=CORES).aggregate(BATCH).pipe(self.collate)
        pipeline = builder.add_sink(2).build(num_threads=CORES + 1)
        with pipeline.auto_stop():
            yield from pipeline.get_iterator()


LOADERS = {
    "stoker": stoker_loader,
    "torch": torch_loader,
    "tensors": tensor_loader,
    "pillow-simd": simd_loader,
    "memmap": MemmapLoader,
    "dali": DaliLoader,
    "ffcv": FfcvLoader,
    "spdl": SpdlLoader,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    answers, sys.stdout = sys.stdout, sys.stderr
    name, workload, root, arguments = sys.argv[1:]
    loader = LOADERS[name](workload, root, **json.loads(arguments))
    print(0, file=answers, flush=True)
    for _ in sys.stdin:
        print(
            sum(len(images[0] if workload == "simclr" else images) for images, _ in loader),
            file=answers,
            flush=True,
        )
