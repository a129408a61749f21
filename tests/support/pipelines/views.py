"""Several images for each sample."""

import random

import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms as T
from torchvision.transforms import functional as F

from support.pipelines.classification import BICUBIC, finishing
from support.pipelines.corpus import Photos, pipeline


def blur(image):
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def distorted_crop(side, scale, blurs, solarizes=0.0, interpolation=T.InterpolationMode.BILINEAR):
    steps = [
        T.RandomResizedCrop(side, scale, interpolation=interpolation),
        T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([blur], blurs),
        T.RandomApply([ImageOps.solarize], solarizes),
        T.RandomHorizontalFlip(),
    ]
    return T.Compose(steps + finishing())


class Views:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, image):
        return [transform(image) for transform in self.transforms]


@pipeline
def moco(corpus):
    crops = [distorted_crop(corpus.side, (0.2, 1), *chances) for chances in [(1,), (0.1, 0.2)]]
    return Photos(corpus, Views(*crops)), {}


@pipeline
def dino(corpus):
    large = [distorted_crop(corpus.side, (0.4, 1), *each, BICUBIC) for each in [(1, 0), (0.1, 0.2)]]
    small = distorted_crop(corpus.scaled(96), (0.05, 0.4), 0.5, 0, BICUBIC)
    return Photos(corpus, Views(*large, *[small] * 8)), {}


class Unpaired(Photos):
    def __getitem__(self, index):
        paths = self.paths[index], random.choice(self.paths)
        images = [self.transform(Image.open(path).convert("RGB")) for path in paths]
        return {"source": images[0], "target": images[1], "paths": paths}


@pipeline
def image_translation(corpus):
    steps = [
        T.Resize([corpus.scaled(286)] * 2, BICUBIC),
        T.RandomCrop(corpus.scaled(256)),
        T.RandomHorizontalFlip(),
        T.ToTensor(),
        T.Normalize([0.5] * 3, [0.5] * 3),
    ]
    return Unpaired(corpus, T.Compose(steps)), {}


class SharpAndCoarse(Photos):
    def __getitem__(self, index):
        sharp = self.transform(Image.open(self.paths[index])).convert("RGB")
        coarse = sharp.resize((sharp.width // 4, sharp.height // 4), Image.BICUBIC)
        return F.to_tensor(coarse), F.to_tensor(sharp)


@pipeline
def super_resolution(corpus):
    return SharpAndCoarse(corpus, T.RandomCrop(corpus.scaled(192), pad_if_needed=True)), {}


def crops_as_one_tensor(crops):
    return torch.stack([F.to_tensor(crop) for crop in crops])


@pipeline
def five_crops(corpus):
    steps = [T.Resize(corpus.scaled(144)), T.FiveCrop(corpus.scaled(128)), crops_as_one_tensor]
    return Photos(corpus, T.Compose(steps)), {}
