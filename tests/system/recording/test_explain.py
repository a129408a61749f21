"""execution= and explain()."""

import pickle
import re

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import create_transform
from torchvision import datasets
from torchvision import transforms as T

import stoker
from support.outline import outline
from support.recording import AUGMENT, Files, augmented, demands_of, outlines

pytestmark = pytest.mark.filterwarnings("error:this loader", "ignore:loaders are made alike")


def as_list(samples):
    return samples


@pytest.mark.parametrize(
    ("asked", "found"),
    [("auto", "native"), ("native", "native"), ("recorded", "recorded"), ("python", "python")],
)
def test_each_way_can_be_asked_for(photos, asked, found):
    loader = stoker.DataLoader(datasets.ImageFolder(photos, AUGMENT), 4, execution=asked)
    for each in (loader, pickle.loads(pickle.dumps(loader))):
        explanation = each.explain()
        assert (explanation.execution, each.native) == (found, found == "native")
        assert str(explanation).startswith(found)
        assert (explanation.reasons == []) == (found == "native")
        assert len(list(each)) == 6


def test_every_reason_is_given_with_its_library(photos):
    transform = create_transform(32, is_training=True, auto_augment="rand-m9", re_prob=0.5)
    dataset = datasets.ImageFolder(photos, transform, target_transform=abs)
    with pytest.raises(stoker.ConfigError) as refusal:
        stoker.DataLoader(dataset, 4, collate_fn=as_list, execution="native")
    reasons = stoker.DataLoader(dataset, 4, collate_fn=as_list).explain().reasons
    named = ["as_list", "abs", "AndInterpolation (timm)", "RandAugment (timm)", "Erasing (timm)"]
    assert [name for reason in reasons for name in named if name in reason] == named
    assert all(name in str(refusal.value) for name in named)
    assert len(reasons) == len(named)


def through_numpy(path):
    return np.asarray(Image.open(path).resize((40, 40))) * 2


@pytest.mark.parametrize("workers", [0, 1])
def test_pixels_on_demand_are_traced_to_the_users_line(photos, workers):
    loader = stoker.DataLoader(Files(photos, through_numpy), 4, num_workers=workers)
    line = through_numpy.__code__.co_firstlineno + 1
    for _ in range(2):
        (demand,) = demands_of(loader)
        share = re.search(
            rf"{re.escape(__file__)}:{line}; (\d+)% of the time stays in Python", demand
        )
        assert 0 < int(share[1]) < 100
        list(loader)


def test_a_loader_without_images_warns_once_and_cannot_be_recorded():
    with pytest.raises(stoker.ConfigError, match=r"open no JPEG.*the dataset list"):
        stoker.DataLoader([1, 2, 3], execution="recorded")
    with pytest.raises(stoker.ConfigError, match="execution is 'quick', not one of"):
        stoker.DataLoader([1, 2, 3], execution="quick")
    loader = stoker.DataLoader([1, 2, 3])
    with pytest.warns(UserWarning, match="runs in Python.*the dataset list") as caught:
        assert len([*loader, *loader]) == 6
    assert (len(caught), caught[0].filename, loader.explain().execution) == (1, __file__, "python")


def test_a_dataset_that_is_known_to_open_no_files_warns_at_once(numbers):
    dataset = numbers(5)
    dataset.transform = T.Lambda(np.array)
    with pytest.warns(UserWarning, match="runs in Python.*Lambda"):
        stoker.DataLoader(dataset, 2)


class Counting(torch.utils.data.IterableDataset):
    def __init__(self, root):
        self.paths = iter(Files(root).paths)

    def __iter__(self):
        return map(augmented, self.paths)


@pytest.mark.parametrize("kind", [Files, Counting])
def test_explaining_changes_no_batch_and_no_generator(photos, kind):
    def after(explains):
        torch.manual_seed(0)
        loader = stoker.DataLoader(kind(photos), 4)
        assert not explains or loader.explain().execution == "recorded"
        return outlines(loader), outline(torch.rand(1))

    assert after(True) == after(False)
