"""Masks, boxes and batches of unequal images."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as T
from torchvision import tv_tensors
from torchvision.transforms import functional as F
from torchvision.transforms import v2

from support.pipelines.corpus import MEAN, STD, Photos, pipeline


class Segmented(Photos):
    def __init__(self, corpus):
        super().__init__(corpus, None)
        self.masks, self.side = corpus.masks, corpus.side

    def __getitem__(self, index):
        image, mask = Image.open(self.paths[index]).convert("RGB"), Image.open(self.masks[index])
        shorter = random.randint(self.side * 3 // 4, self.side * 2)
        image = F.resize(image, shorter)
        mask = F.resize(mask, shorter, T.InterpolationMode.NEAREST)
        if random.random() < 0.5:
            image, mask = F.hflip(image), F.hflip(mask)
        lacking = [0, 0, max(self.side - image.width, 0), max(self.side - image.height, 0)]
        image, mask = F.pad(image, lacking), F.pad(mask, lacking, fill=255)
        box = T.RandomCrop.get_params(image, (self.side, self.side))
        image = F.convert_image_dtype(F.pil_to_tensor(F.crop(image, *box)), torch.float)
        classes = torch.as_tensor(np.array(F.crop(mask, *box)), dtype=torch.int64)
        return F.normalize(image, MEAN, STD), classes


def in_one_buffer(tensors, fill):
    largest = [max(extents) for extents in zip(*(each.shape for each in tensors), strict=True)]
    buffer = tensors[0].new(len(tensors), *largest).fill_(fill)
    for tensor, row in zip(tensors, buffer, strict=True):
        row[..., : tensor.shape[-2], : tensor.shape[-1]].copy_(tensor)
    return buffer


def pad_images_and_masks(samples):
    images, masks = zip(*samples, strict=True)
    return in_one_buffer(images, 0), in_one_buffer(masks, 255)


@pipeline
def segmentation(corpus):
    return Segmented(corpus), {"collate_fn": pad_images_and_masks}


class Boxed(Photos):
    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        corners = torch.tensor([[0.1, 0.2, 0.6, 0.7]] * (1 + index % 3)) * torch.tensor(
            image.size * 2
        )
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=image.size[::-1])
        return self.transform(image, {"boxes": boxes, "labels": torch.full([len(boxes)], index)})


@dataclass
class PaddedImages:
    pixels: torch.Tensor
    is_padding: torch.Tensor


def pad_to_largest(samples):
    images, targets = zip(*samples, strict=True)
    height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
    pixels = torch.zeros(
        (len(images), 3, height, width), dtype=images[0].dtype, device=images[0].device
    )
    is_padding = torch.ones((len(images), height, width), dtype=torch.bool)
    for image, row, flags in zip(images, pixels, is_padding, strict=True):
        row[:, : image.shape[1], : image.shape[2]].copy_(image)
        flags[: image.shape[1], : image.shape[2]] = False
    return PaddedImages(pixels, is_padding), targets


def resized_with_boxes(corpus):
    sides = [corpus.scaled(side) for side in (192, 224, 256)]
    return [
        v2.RandomHorizontalFlip(),
        v2.RandomShortestSize(sides, corpus.scaled(384)),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
    ]


@pipeline
def detection_padded(corpus):
    steps = [*resized_with_boxes(corpus), v2.Normalize(MEAN, STD), v2.ToPureTensor()]
    return Boxed(corpus, v2.Compose(steps)), {"collate_fn": pad_to_largest}


def zipped(samples):
    return tuple(zip(*samples, strict=True))


@pipeline
def detection_zipped(corpus):
    return Boxed(corpus, v2.Compose(resized_with_boxes(corpus))), {"collate_fn": zipped}
