"""stoker.DataLoader(seed="torch")."""

import itertools
import json

import pytest
import torch
from torch.utils import data
from torchvision import datasets

import stoker
from support.outline import outline
from support.processes import ROOT
from support.recording import AUGMENT, Files

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:This DataLoader will create", "ignore::ResourceWarning"
)

ORDERS = {
    "shuffle": lambda: {"shuffle": True},
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(5)},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler([1.0] * 37, 30)},
    "distributed": lambda: {"sampler": data.DistributedSampler(range(37), 2, 1)},
}
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}]
KINDS = {"native": lambda root: datasets.ImageFolder(root, AUGMENT), "recorded": Files}


@pytest.mark.parametrize("workers", WORKERS, ids=str)
@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_order_and_generator_are_torchs(order, workers):
    def passes(kind, **more):
        torch.manual_seed(1)
        loader = kind(data.TensorDataset(torch.arange(37)), 4, **order(), **workers, **more)
        return [
            [(batch[0].tolist(), torch.rand(()).item()) for batch in itertools.islice(loader, most)]
            for most in (1, None, 7, None)
        ]

    assert passes(stoker.DataLoader, seed="torch") == passes(data.DataLoader)


def test_a_sharded_shuffle_is_that_of_a_distributed_sampler():
    sampler = data.DistributedSampler(range(37), 2, 1)
    dataset = data.TensorDataset(torch.arange(37))
    loader = stoker.DataLoader(dataset, 19, True, rank=1, world_size=2, seed="torch")
    for epoch in range(2):
        sampler.set_epoch(epoch)
        assert [batch[0].tolist() for batch in loader] == [list(sampler)]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_augmentation_follows_the_passs_draw(folder, kind):
    loader = stoker.DataLoader(kind(folder), 8, seed="torch")
    first, again, other = (torch.manual_seed(seed) and outline(list(loader)) for seed in (1, 1, 2))
    assert first == again != other


def test_mixing_does_too(folder):
    mixer = stoker.transforms.MixUp(num_classes=3)
    loader = stoker.DataLoader(KINDS["native"](folder), 8, seed="torch", batch_transform=mixer)
    labels = [torch.manual_seed(seed) and outline([b[1] for b in loader]) for seed in (1, 1, 2)]
    assert labels[0] == labels[1] != labels[2]


class Seeds(data.IterableDataset):
    def __iter__(self):
        return iter([data.get_worker_info().seed, torch.randint(1000, ()).item()])


def test_workers_get_torchs_seeds():
    def seeds(kind, **more):
        torch.manual_seed(1)
        return [batch.tolist() for batch in kind(Seeds(), 2, num_workers=2, **more)]

    with pytest.warns(match="runs in Python"):
        assert seeds(stoker.DataLoader, seed="torch") == seeds(data.DataLoader)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_a_pass_resumes_byte_for_byte_and_so_does_the_next(folder, kind, order):
    def make():
        return stoker.DataLoader(kind(folder), 4, seed="torch", **order())

    loader = make()
    list(loader)
    batches = iter(loader)
    next(batches), next(batches)
    state, generator = json.dumps(loader.state_dict()), torch.get_rng_state()
    expected = outline([*batches, *loader])

    resumed = make()
    resumed.load_state_dict(json.loads(state))
    torch.set_rng_state(generator)
    assert outline([*resumed, *resumed]) == expected


def test_the_stored_sample_resumes():
    loader = stoker.DataLoader(data.TensorDataset(torch.arange(37)), 4, True, seed="torch")
    loader.load_state_dict(json.loads((ROOT / "tests/formats/state-1-torch.json").read_text()))
    torch.manual_seed(1)
    expected = [batch.tolist() for batch in data.DataLoader(range(37), 4, True)]
    torch.manual_seed(2)
    assert [batch[0].tolist() for batch in loader] == expected[3:]


def test_what_cannot_be_is_refused():
    dataset = data.TensorDataset(torch.arange(8))
    with pytest.raises(stoker.ConfigError, match="replicas must agree"):
        stoker.DataLoader(dataset, seed="torch", rank=0, world_size=2, replicas=2)
    with pytest.raises(stoker.ConfigError, match="seed"):
        stoker.DataLoader(dataset, seed="numpy")
