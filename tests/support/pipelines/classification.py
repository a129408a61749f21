"""One image for each sample, through torchvision."""

import io
import random

import torch
from PIL import Image, ImageOps
from torch.utils.data import default_collate
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import v2

from support.pipelines.corpus import MEAN, STD, Photos, pipeline

BICUBIC = T.InterpolationMode.BICUBIC


def finishing():
    return [T.ToTensor(), T.Normalize(MEAN, STD)]


def training(side):
    return T.Compose([T.RandomResizedCrop(side), T.RandomHorizontalFlip(), *finishing()])


@pipeline
def imagenet(corpus):
    return Photos(corpus, training(corpus.side)), {}


@pipeline
def validation(corpus):
    steps = [T.Resize(corpus.scaled(256), BICUBIC), T.CenterCrop(corpus.side), *finishing()]
    return Photos(corpus, T.Compose(steps)), {}


class WithIndex(datasets.ImageFolder):
    def __getitem__(self, index):
        return (*super().__getitem__(index), index, self.samples[index][0])


@pipeline
def jittered_folder_with_paths(corpus):
    steps = [
        T.Resize(corpus.scaled(256)),
        T.RandomRotation(15),
        T.RandomCrop(corpus.side, padding=4, padding_mode="reflect"),
        T.ColorJitter(0.3, 0.3, 0.3),
        *finishing(),
    ]
    return WithIndex(corpus.root, T.Compose(steps)), {}


@pipeline
def v2_on_tensors(corpus):
    steps = [
        v2.ToImage(),
        v2.RandomResizedCrop(corpus.side, antialias=True),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
    ]
    return Photos(corpus, v2.Compose(steps)), {}


@pipeline
def v2_trivial_augment_and_erasing(corpus):
    steps = [
        v2.RandomResizedCrop(corpus.scaled(176)),
        v2.TrivialAugmentWide(interpolation=T.InterpolationMode.BILINEAR),
        v2.PILToTensor(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
        v2.RandomErasing(0.25),
        v2.ToPureTensor(),
    ]
    return Photos(corpus, v2.Compose(steps)), {}


def mix_with_neighbour(samples):
    images, labels = default_collate(samples)
    share = random.betavariate(0.8, 0.8)
    return images.roll(1, 0).mul_(1 - share).add_(images, alpha=share), labels, share


@pipeline
def mixup_in_collate(corpus):
    return Photos(corpus, training(corpus.side)), {"collate_fn": mix_with_neighbour}


class Captioned(Photos):
    def __getitem__(self, index):
        caption = f"a photo of thing {self.labels[index]}"
        tokens = torch.zeros(77, dtype=torch.long)
        tokens[: len(caption)] = torch.tensor(list(caption.encode()))
        return self.transform(Image.open(self.paths[index])), tokens


def as_rgb(image):
    return image.convert("RGB")


@pipeline
def clip_from_a_list(corpus):
    crop = T.RandomResizedCrop(corpus.side, (0.9, 1.0), interpolation=BICUBIC)
    return Captioned(corpus, T.Compose([crop, as_rgb, *finishing()])), {}


class Upright(Photos):
    def __getitem__(self, index):
        with open(self.paths[index], "rb") as file:
            image = Image.open(file)
            image.load()
        image = ImageOps.exif_transpose(image)
        if image.mode != "RGB":
            image = image.convert("RGB")
        return {"image": self.transform(image) * 2 - 1, "prompt": f"thing {self.labels[index]}"}


def stack_as_float(samples):
    images = torch.stack([sample["image"] for sample in samples])
    images = images.to(memory_format=torch.contiguous_format).float()
    return {"images": images, "prompts": [sample["prompt"] for sample in samples]}


@pipeline
def diffusion_fine_tuning(corpus):
    side = corpus.scaled(256)
    steps = [T.Resize(side, T.InterpolationMode.LANCZOS), T.RandomCrop(side), T.ToTensor()]
    return Upright(corpus, T.Compose(steps)), {"collate_fn": stack_as_float}


class Packed(Photos):
    """As with LMDB or a zip file, the files' bytes come from the dataset's own store."""

    def __getitem__(self, index):
        with open(self.paths[index], "rb") as file:
            image = Image.open(io.BytesIO(file.read())).convert("RGB")
        return self.transform(image), torch.tensor([self.labels[index] / 10])


@pipeline
def bytes_from_a_store(corpus):
    return Packed(corpus, training(corpus.side)), {}
