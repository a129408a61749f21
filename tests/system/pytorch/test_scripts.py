"""Whole training scripts on two processes, in which only the loader's class is changed."""

from pathlib import Path

import pytest

from support.ranks import TORCHRUN, launch

SCRIPTS = Path(__file__).parent / "scripts"
pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def by_rank(*command):
    return launch(*command)[0]


def torchrun(script, *arguments):
    return by_rank(*TORCHRUN, SCRIPTS / script, *arguments)


def test_imagenet_with_validation_sees_what_it_sees_with_torch(folder):
    ours, theirs = (
        torchrun("imagenet_ddp.py", name, folder) for name in ("stoker", "torch.utils.data")
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert found["native"] == [True] * 3
        assert found["trained"] == expected["trained"]
        assert found["validated"] == pytest.approx(expected["validated"], abs=1e-3)


def test_lightning_shards_the_loader_and_resumes_within_an_epoch(folder, tmp_path):
    whole = by_rank(SCRIPTS / "lightning_ddp.py", folder, tmp_path)
    for epoch in range(2):
        first, second = (
            [index for at, indices, _ in rank["steps"] if at == epoch for index in indices]
            for rank in whole
        )
        assert (len(first), len(second), set(first + second)) == (19, 19, set(range(37)))
    assert whole[0]["steps"][0][1] != whole[0]["steps"][7][1]
    assert whole[0]["valid"] == 37
    resumed = by_rank(
        SCRIPTS / "lightning_ddp.py", folder, tmp_path / "new", tmp_path / "step=8.ckpt"
    )
    assert [rank["steps"] for rank in resumed] == [rank["steps"][8:] for rank in whole]


def test_a_loader_that_is_left_out_of_accelerates_prepare_shards_and_resumes(tmp_path):
    for report in torchrun("accelerated.py", tmp_path):
        assert sorted(report["gathered"]) == list(range(21))
