"""The real libraries on two processes. The folder has 37 samples, and a batch 4."""

import copy
import itertools
import textwrap
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator, skip_first_batches
from torchvision import datasets

import stoker
from support.endless import endless_loader_class
from support.outline import outline
from support.ranks import TORCHRUN, launch
from support.recording import AUGMENT, Files

SCRIPTS = Path(__file__).parent / "scripts"
ALL = list(range(37))
pytestmark = pytest.mark.timeout(400)


def indices_in(*runs_of_steps):
    return sorted(index for steps in runs_of_steps for step in steps for index in step["indices"])


def orders_of(steps):
    return [step["indices"] for step in steps]


@pytest.fixture(scope="module")
def accelerated(folder, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("accelerate")
    return launch(*TORCHRUN, SCRIPTS / "accelerate_loops.py", folder, scratch)


@pytest.mark.slow
def test_accelerate_under_install_gives_torchs_batches(accelerated):
    ranks, lines = accelerated
    assert lines == ["Files: recorded"] * 4
    for rank in ranks:
        found = rank["installed"]
        assert found == rank["torch"]
        assert found["gathered"] == ALL
        assert orders_of(found["resumed"][0]) == orders_of(found["epochs"][1][2:])


@pytest.mark.slow
@pytest.mark.parametrize("case", ["native", "seedable", "recorded", "distributed", "sampler"])
def test_accelerate_prepares_stokers_loader(accelerated, case):
    ranks = [rank[case] for rank in accelerated[0]]
    for epoch in range(3):
        rows = [
            zip(step["indices"], step["valid"], strict=True)
            for rank in ranks
            for step in rank["epochs"][epoch]
        ]
        assert sorted(index for row in rows for index, is_valid in row if is_valid) == ALL
    for rank in ranks:
        first, second, third = rank["epochs"]
        assert orders_of(first) != orders_of(second)
        assert rank["length"] == [5, 3]
        assert rank["gathered"] == ALL
        assert [step["syncs"] for step in second] == [False, False, True, False, True]
        rest, following = ([step["digest"] for step in each] for each in rank["resumed"])
        assert rest + following == [step["digest"] for step in second[2:] + third]


@pytest.mark.slow
def test_accelerate_checkpoints_stokers_loader_and_leaves_it_its_replicas(accelerated):
    first, second = accelerated[0]
    for rank in (first, second):
        for uninterrupted, resumed in rank["checkpoints"]:
            assert resumed == uninterrupted
            assert len(resumed) == 8
        uninterrupted, resumed = rank["torchs seeds"]
        assert resumed[:3] == uninterrupted[:3]
        assert rank["dispatched"]["rest"][:2] == rank["dispatched"]["whole"][2:4]
        assert (rank["dispatched"]["length"], rank["dispatched"]["refuses"]) == (3, True)
    assert first["replicas"] == second["replicas"]
    assert sorted(index for batch in first["replicas"] for index in batch) == ALL


def test_accelerate_on_one_process(folder):
    def make():
        dataset = datasets.ImageFolder(folder, AUGMENT)
        return stoker.DataLoader(dataset, 4, True, dtype=torch.float16, seed=1, weights=range(37))

    loader = make()
    expected = [outline(batch) for _ in range(2) for batch in loader]
    for loader in (make(), Accelerator(cpu=True).prepare(make())):
        assert loader.native
        rest = skip_first_batches(loader, 3)
        assert [outline(batch) for each in (rest, loader) for batch in each] == expected[3:]

    loader = make()
    next(iter(loader))
    (resumed := make()).load_state_dict(loader.state_dict())
    with pytest.raises(stoker.ConfigError, match="prepare the loader first"):
        Accelerator(cpu=True).prepare(resumed)


def test_a_prepared_loader_that_is_broken_off_goes_on_to_the_next_epoch(folder):
    def make():
        return stoker.DataLoader(datasets.ImageFolder(folder, AUGMENT), 4, True, seed=1)

    def start_of(loader, batches):
        return outline(list(itertools.islice(loader, batches)))

    plain, prepared = make(), Accelerator(cpu=True).prepare(make())
    expected = [start_of(plain, 3) for _ in range(4)]
    start_of(prepared, 1)
    assert [start_of(prepared, 3) for _ in range(3)] == expected[:3]
    assert start_of(copy.deepcopy(prepared), 3) == expected[3]
    assert len({repr(start_of(prepared, 1)) for _ in range(5)}) == 4
    prepared.set_epoch(1)
    assert start_of(prepared, 3) == expected[1]


def check_trainer(ranks):
    for epoch in (slice(0, 5), slice(5, 10)):
        assert sorted(set(indices_in(*(rank["whole"][epoch] for rank in ranks)))) == ALL
    for rank in ranks:
        assert rank["predicted"] == ALL
        assert orders_of(rank["whole"][:5]) != orders_of(rank["whole"][5:])
        assert orders_of(rank["resumed"]) == orders_of(rank["whole"][7:])


@pytest.mark.slow
def test_the_hugging_face_trainer_unedited(folder, tmp_path):
    script = SCRIPTS / "hugging_face_trainer.py"
    expected, _ = launch(*TORCHRUN, script, folder, tmp_path / "torch")
    found, lines = launch(*TORCHRUN, "-m", "stoker", script, folder, tmp_path / "stoker")
    assert found == expected
    assert lines == ["Dataset: recorded"] * 3
    check_trainer(found)


@pytest.mark.slow
def test_the_trainer_with_stokers_class_resumes_byte_for_byte(folder, tmp_path):
    edit = f"""
        import runpy, stoker, transformers.trainer
        transformers.trainer.DataLoader = stoker.DataLoader
        runpy.run_path({str(SCRIPTS / "hugging_face_trainer.py")!r})
    """
    (tmp_path / "edited.py").write_text(textwrap.dedent(edit))
    ranks, _ = launch(*TORCHRUN, tmp_path / "edited.py", folder, tmp_path)
    check_trainer(ranks)
    assert [rank["resumed"] for rank in ranks] == [rank["whole"][7:] for rank in ranks]


@pytest.mark.slow
def test_timm_torchdata_and_an_endless_subclass(folder):
    ranks, lines = launch(*TORCHRUN, SCRIPTS / "loader_classes.py", folder)
    assert (
        lines
        == ["ImageDataset: recorded"] * 5 + ["Files: recorded"] * 2 + ["Files: left to torch"] * 2
    )
    for rank in ranks:
        assert rank["installed"] == rank["torch"]
        stateful = rank["installed"]["torchdata"]
        assert stateful["resumed"] == stateful["whole"][2:]
    first, second = (
        list(itertools.chain(*rank["installed"]["torchdata"]["whole"])) for rank in ranks
    )
    assert sorted(first + second[:-1]) == ALL
    for library in ("timm", "endless"):
        first, second = (rank["installed"][library]["evaluated"] for rank in ranks)
        # Their samplers pad the last rank with one sample.
        assert sorted(first + second[:-1]) == ALL


@pytest.mark.parametrize("workers", [0, 2])
def test_an_endless_subclass_of_stokers_loader(folder, workers):
    kind = endless_loader_class(stoker.DataLoader)
    for dataset in (datasets.ImageFolder(folder, AUGMENT), Files(folder)):
        loader = kind(dataset, 4, shuffle=True, num_workers=workers)
        epochs = [[index for batch in loader for index in batch.indices.tolist()] for _ in range(3)]
        assert [sorted(epoch) for epoch in epochs] == [ALL] * 3
        assert len(set(map(tuple, epochs))) == 3
        assert loader.stats()["samples"] == 3 * 37
        assert loader.prefetch_factor == (2 if workers else None)


@pytest.mark.slow
def test_lightning_and_the_process_that_it_starts(folder, tmp_path):
    script = SCRIPTS / "lightning_fit.py"
    expected, _ = launch(script, folder, tmp_path / "torch")
    found, lines = launch("-m", "stoker", script, folder, tmp_path / "stoker")
    assert [rank.pop("served") for rank in expected + found] == [False, False, True, True]
    assert found == expected
    assert set(lines) == {"Files: recorded"}
    assert sorted(found[0]["validated"] + found[1]["validated"][:-1]) == ALL
