"""MixUp and CutMix beside torchvision's."""

import pytest
import torch
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from support.files import make_folder, make_idx, paths_in, truncate
from support.pixels import distance

STEPS = T.Compose([T.RandomCrop(20), T.ToTensor(), T.Normalize(0.4, 0.3), T.RandomErasing()])


@pytest.fixture
def distinct(tmp_path):
    """Each sample has a class of its own."""
    return stoker.ImageFolder(make_folder(tmp_path, 11, classes=11), STEPS)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("mixer", [T.MixUp, T.CutMix, v2.MixUp, v2.CutMix])
def test_each_row_is_mixed_with_the_one_before_as_its_label_says(distinct, mixer, channels_last):
    options = {"batch_size": 4, "shuffle": True, "seed": 3, "channels_last": channels_last}
    mixing = stoker.DataLoader(distinct, batch_transform=mixer(num_classes=11), **options)
    pairs = zip(stoker.DataLoader(distinct, **options), mixing, strict=True)
    for (images, labels), (mixed, soft) in pairs:
        own = float(soft[0, labels[0]])
        hot = torch.nn.functional.one_hot(labels, 11).float()
        torch.testing.assert_close(soft, own * hot + (1 - own) * hot.roll(1, 0))
        if mixer.__name__ == "MixUp":
            torch.testing.assert_close(mixed, own * images + (1 - own) * images.roll(1, 0))
            continue
        cut = (mixed != images).any(0).any(0)
        assert float(cut.float().mean()) == pytest.approx(1 - own)
        assert torch.equal(mixed, torch.where(cut, images.roll(1, 0), images))


@pytest.mark.parametrize("alpha", [0.2, 1.0, 8.0])
@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_the_share_has_torchvisions_distribution(tmp_path, name, alpha):
    dataset = stoker.Idx(*make_idx(tmp_path, 3000, side=24)[:2], T.ToTensor())
    own, theirs = (getattr(L, name)(alpha=alpha, num_classes=10) for L in (T, v2))
    loader = stoker.DataLoader(dataset, 2, batch_transform=own, seed=0)
    found = [float(soft[0, batch.indices[0] % 10]) for batch in loader for soft in batch[1:]]
    torch.manual_seed(0)
    expected = [float(theirs(torch.zeros(2, 1, 24, 24), torch.arange(2))[1][0, 0]) for _ in found]
    assert (
        distance(torch.tensor(found).round(decimals=4), torch.tensor(expected).round(decimals=4))
        < 0.08
    )


def test_a_choice_takes_each_mixer_by_its_weight(tmp_path):
    dataset = stoker.Idx(*make_idx(tmp_path, 2000, side=24)[:2], T.ToTensor())
    choice = v2.RandomChoice([v2.MixUp(num_classes=10), v2.CutMix(num_classes=10)], p=[1, 3])
    batches = stoker.DataLoader(dataset, 2, batch_transform=choice, seed=0)
    cuts = [
        torch.allclose(255 * images, (255 * images).round(), atol=1e-4) for images, _ in batches
    ]
    assert sum(cuts) / len(cuts) == pytest.approx(0.75, abs=0.05)


@pytest.mark.filterwarnings("ignore:skipped a sample", "ignore:this loader runs in Python")
@pytest.mark.parametrize("in_python", [False, True])
def test_padding_and_stand_ins_are_never_mixed_in(distinct, tmp_path, in_python):
    truncate(paths_in(tmp_path)[3])
    distinct.transform = T.Compose([STEPS, *[lambda image: image] * in_python])
    mixer = T.MixUp(alpha=50, num_classes=11)
    (batch,) = stoker.DataLoader(
        distinct, 6, rank=1, world_size=2, on_error="skip", batch_transform=mixer
    )
    assert batch.indices.tolist() == [1, 4, 5, 7, 9, 0]
    assert [row.nonzero().flatten().tolist() for row in batch[1]] == [
        [1, 9],
        [4],
        [1, 5],
        [5, 7],
        [7, 9],
        [0],
    ]


@pytest.mark.parametrize(
    ("transform", "mixer", "message"),
    [
        (STEPS, T.MixUp(num_classes=2), "a label is [23]"),
        (STEPS, T.CutMix(), "num_classes"),
        (STEPS, T.MixUp(0, 11), "alpha"),
        (None, T.MixUp(num_classes=11), "ToTensor"),
        (T.Views(STEPS, 2), T.CutMix(num_classes=11), "no views"),
    ],
)
def test_what_cannot_be_mixed_is_refused(distinct, transform, mixer, message):
    distinct.transform = transform
    with pytest.raises(stoker.ConfigError, match=message):
        list(stoker.DataLoader(distinct, 4, batch_transform=mixer))
