"""Through timm, lightly, Hugging Face's datasets and webdataset."""

import functools

import torch

from support.pipelines.classification import training
from support.pipelines.corpus import pipeline


def timm_dataset(corpus, **arguments):
    from timm.data import ImageDataset, create_transform

    return ImageDataset(str(corpus.root), transform=create_transform(corpus.side, **arguments))


@pipeline
def timm_default(corpus):
    return timm_dataset(corpus, is_training=True, interpolation="random"), {}


@pipeline
def timm_rand_augment(corpus):
    recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    return timm_dataset(corpus, is_training=True, interpolation="bicubic", **recipe), {}


@pipeline
def timm_for_its_prefetcher(corpus):
    from timm.data.loader import fast_collate

    return timm_dataset(corpus, is_training=True, use_prefetcher=True), {"collate_fn": fast_collate}


@pipeline
def lightly_simclr(corpus):
    from lightly.data import LightlyDataset
    from lightly.transforms import SimCLRTransform

    return LightlyDataset(str(corpus.root), SimCLRTransform(corpus.side)), {}


def add_pixel_values(transform, columns):
    columns["pixel_values"] = [transform(image.convert("RGB")) for image in columns["image"]]
    return columns


def stack_pixel_values(samples):
    return {
        "pixel_values": torch.stack([sample["pixel_values"] for sample in samples]).half(),
        "labels": torch.tensor([sample["label"] for sample in samples]),
    }


@pipeline
def hugging_face(corpus):
    transform = functools.partial(add_pixel_values, training(corpus.side))
    return corpus.arrow().with_transform(transform), {"collate_fn": stack_pixel_values}


@pipeline
def web_shards(corpus):
    import webdataset

    shards = webdataset.WebDataset(corpus.shards, shardshuffle=False).decode("pil")
    return shards.to_tuple("jpg", "cls").map_tuple(training(corpus.side), None), {"shuffle": False}
