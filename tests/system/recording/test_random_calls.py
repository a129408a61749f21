"""Whatever is done to them, deferred images and tensors behave as real ones."""

import os

import pytest

import stoker
from support.outline import outline
from support.random_calls import RandomCalls

CHAINS = int(os.environ.get("STOKER_RANDOM_CHAINS", 600))


def as_list(samples):
    return samples


@pytest.mark.timeout(120 + CHAINS // 10)
@pytest.mark.filterwarnings("error:this loader", "ignore:loaders are made alike")
@pytest.mark.parametrize(
    ("first", "count"), [(0, CHAINS), (14_478, 6), (17_712, 6), (18_270, 6)], ids=str
)
def test_results_and_exceptions_agree(settled_folders, first, count):
    """The later ones mix an image with a mask, reshape a mask, and broadcast over a buffer."""
    dataset = RandomCalls(settled_folders / "mixed", first, count)
    real, deferred = (
        stoker.DataLoader(dataset, 6, collate_fn=as_list, execution=execution)
        for execution in ("python", "auto")
    )
    for expected, batch in zip(real, deferred, strict=True):
        for index, sample, theirs in zip(batch.indices, batch, expected, strict=True):
            assert outline(sample) == outline(theirs), f"chain {index}"
    assert deferred.explain().execution == "recorded"
