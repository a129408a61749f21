"""The datasets in the folder that tests/system/remote makes, below any root."""

import hashlib

import numpy as np

import stoker
from support.batches import AUGMENT

KINDS = {
    "shards": lambda root: stoker.WebDataset(f"{root}/shards/part-{{00..03}}.tar", AUGMENT),
    "captions": lambda root: stoker.WebDataset(
        f"{root}/shards/part-{{00..03}}.tar", AUGMENT, text="txt"
    ),
    "list": lambda root: stoker.ImageList(f"{root}/list.csv", transform=AUGMENT),
    "masks": lambda root: stoker.ImageList(
        [[n] for n in range(12)], root, AUGMENT, image="images/{0}.png", mask="masks/{0}.png"
    ),
    "tokens": lambda root: stoker.Tokens(f"{root}/tokens-{{0,1}}.bin", 500, "uint16"),
    "rows": lambda root: stoker.Arrays(f"{root}/rows.npy", f"{root}/labels.npy"),
    "large rows": lambda root: stoker.Arrays(f"{root}/large.npy", transform=AUGMENT),
    "idx": lambda root: stoker.Idx(f"{root}/idx/images.gz", f"{root}/idx/labels.gz"),
}


def loader_of(dataset, service=None, shuffle=True, **arguments):
    return stoker.DataLoader(
        dataset, 8, shuffle, seed=5, service=service and service.name, **arguments
    )


def digests(batches):
    """Of all that each batch has."""
    return [
        hashlib.md5(
            b"".join(np.asarray(entry).tobytes() for entry in (*batch, batch.indices, batch.valid))
        ).hexdigest()
        for batch in batches
    ]


def passes(dataset, service=None, count=2, **arguments):
    with loader_of(dataset, service, **arguments) as loader:
        return [digests(loader) for _ in range(count)]


def passes_of_two_ranks(make, service=None, count=3, **arguments):
    ranks = [loader_of(make(), service, rank=rank, world_size=2, **arguments) for rank in (0, 1)]
    return [[digests(rank) for rank in ranks] for _ in range(count)]
