"""timm's loaders, torchdata's, and an endless subclass, without install() and with it."""

import itertools
import random
import sys
from pathlib import Path

import numpy as np
import torch
from timm.data import FastCollateMixup, ImageDataset, create_loader
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader

import stoker
from support.endless import endless_loader_class
from support.ranks import digest, report
from support.recording import Files

root = Path(sys.argv[1])
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
Endless = endless_loader_class(data.DataLoader)


def epochs(loader, numbers=(0, 1)):
    return [
        loader.sampler.set_epoch(epoch) or [digest(batch) for batch in loader] for epoch in numbers
    ]


def timms(is_training, **arguments):
    dataset = ImageDataset(str(root))
    dataset.reader.samples = [(path, at) for at, (path, _) in enumerate(dataset.reader.samples)]
    device = torch.device("cpu")
    return create_loader(dataset, 48, 4, is_training, distributed=True, device=device, **arguments)


def with_timm():
    recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "interpolation": "random"}
    mixed = timms(True, collate_fn=FastCollateMixup(0.8, 1.0, num_classes=37), **recipe)
    results = {
        "prefetcher": epochs(timms(True, **recipe)),
        "plain": epochs(timms(True, use_prefetcher=False, persistent_workers=False, **recipe)),
        "mixup": epochs(mixed),
        "multi": epochs(timms(True, use_multi_epochs_loader=True, num_aug_repeats=3), range(3)),
        "evaluated": [index for _, indices in timms(False) for index in indices.tolist()],
    }
    mixed.mixup_enabled = False
    return results | {"unmixed": epochs(mixed, [2])}


def with_endless():
    def make(shuffle):
        sampler = data.DistributedSampler(Files(root), shuffle=shuffle)
        return Endless(Files(root), 4, sampler=sampler, num_workers=2)

    loader = make(True)
    before = epochs(loader, range(3))
    loader.dataset.paths.reverse()
    loader.reset()
    evaluated = [index for _, indices in make(False) for index in indices.tolist()]
    return {"before": before, "after": epochs(loader, [3]), "evaluated": evaluated}


def with_torchdata():
    def make():
        dataset = Files(root, lambda path: path)
        sampler = data.DistributedSampler(dataset)
        return StatefulDataLoader(dataset, 4, sampler=sampler, num_workers=1)

    batches = iter(loader := make())
    whole = list(itertools.islice(batches, 2))
    (resumed := make()).load_state_dict(loader.state_dict())
    whole += batches
    return {
        name: [indices.tolist() for _, indices in each]
        for name, each in (("whole", whole), ("resumed", resumed))
    }


def run_all():
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(rank)
    return {"timm": with_timm(), "endless": with_endless(), "torchdata": with_torchdata()}


expected = run_all()
stoker.install()
report(rank, torch=expected, installed=run_all())
torch.distributed.destroy_process_group()
