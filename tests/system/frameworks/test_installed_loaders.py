"""Under install(), a script sees what it sees with torch's own loader."""

import copy
import gc
import itertools
import os
import pickle
import random
import signal
import threading
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import torch
from PIL import Image, UnidentifiedImageError
from torch.utils import data
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision import transforms as T

import stoker
from support.files import make_folder, paths_in
from support.outline import outline
from support.processes import daemons, wait_until
from support.ranks import announcements
from support.recording import AUGMENT, Files, augmented

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:This DataLoader will create", "ignore::ResourceWarning"
)
FIXED = T.Compose([T.CenterCrop(40), T.ToTensor()])


@contextmanager
def installed(**defaults):
    stoker.install(**defaults)
    try:
        yield
    finally:
        stoker.uninstall()


def generators():
    return outline([torch.get_rng_state(), np.random.get_state()[1], random.getstate()[1][-3:]])


def seen_by(script):
    torch.manual_seed(3)
    random.seed(3)
    np.random.seed(3)
    return script(), generators()


@pytest.fixture
def as_with_torch(capsys):
    """Runs a script without Stoker and with it. `how` is what each of its loaders must say."""

    def compare(script, *how, **defaults):
        expected = seen_by(script)
        with installed(**defaults):
            found = seen_by(script)
        assert found == expected
        lines = announcements(capsys.readouterr().err)
        assert [line.split(": ")[1] for line in lines] == list(how)
        return found[0]

    return compare


def steps(loader, epochs=2, most=None):
    """A model draws random numbers too. An exception is an outcome like a batch."""
    outcomes = []
    for _ in range(epochs):
        batches = iter(loader)
        outcomes.append(generators())
        for _ in itertools.islice(itertools.count(), most):
            try:
                batch = next(batches)
                outcomes.append((type(batch), outline(batch), torch.rand(()).item()))
            except StopIteration:
                break
            except Exception as error:
                outcomes.append((type(error), str(error).splitlines()[-1]))
    return outcomes


WORKERS = {
    "none": {},
    "two": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True, "prefetch_factor": 1},
}


@pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
@pytest.mark.parametrize("most", [None, 2], ids=["whole", "broken off"])
def test_a_recorded_loader_gives_torchs_very_batches(photos, as_with_torch, workers, most):
    def script():
        loader = DataLoader(Files(photos), 4, shuffle=True, **workers)
        return steps(loader, 3, most)

    as_with_torch(script, "recorded")


def test_the_daemon_makes_the_pixels(photos, service):
    with installed(service=service.name):
        loader = DataLoader(Files(photos), 4, num_workers=2)
    assert len(list(loader)) == 6
    assert service.status()["samples_decoded"] == 22
    assert (loader.explain().execution, loader.native) == ("recorded", False)
    assert loader.stats()["samples"] == 22


def test_the_status_has_the_ranks_own_share(photos, service, monkeypatch, capsys):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with installed(service=service.name):
        loader = DataLoader(Files(photos), 1, sampler=data.DistributedSampler(range(22), 2, 1))
    list(loader)
    (stream,) = wait_until(lambda: [s for s in service.status()["streams"] if s["position"] == 11])
    assert (stream["rank"], stream["epoch_size"], stream["execution"]) == (1, 11, "recorded")
    assert not capsys.readouterr().err


def own_generator():
    return torch.Generator().manual_seed(5)


ORDERS = {
    "shuffle": lambda _: {"shuffle": True},
    "generator": lambda _: {"shuffle": True, "generator": own_generator(), "drop_last": True},
    "weighted": lambda n: {"sampler": data.WeightedRandomSampler([1.0] * n, 14)},
    "subset": lambda n: {"sampler": data.SubsetRandomSampler(range(2, n))},
    "epoch never set": lambda n: {"sampler": data.DistributedSampler(range(n), 2, 1)},
}


@pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_a_native_loader_has_torchs_order_also_after_peeks(folder, as_with_torch, workers, order):
    def script():
        loader = DataLoader(datasets.ImageFolder(folder, FIXED), 4, **order(37), **workers)
        return [steps(loader, 1, most) for most in (1, 6, None, 2)]

    as_with_torch(script, "native")


def test_a_samplers_epoch_is_the_one_that_the_script_sets(folder, as_with_torch):
    def script():
        dataset = datasets.ImageFolder(folder, FIXED)
        loader = DataLoader(dataset, 4, sampler=data.DistributedSampler(dataset, 2, 0))
        return [loader.sampler.set_epoch(epoch) or steps(loader, 1) for epoch in (4, 4, 0)]

    as_with_torch(script, "native")


def test_native_augmentation_follows_the_passs_seed(folder):
    with installed():
        loader = DataLoader(datasets.ImageFolder(folder, AUGMENT), 8, num_workers=1)
    first, again, other = (torch.manual_seed(seed) and outline(list(loader)) for seed in (1, 1, 2))
    assert loader.native
    assert first == again != other


def test_random_transforms_without_workers_draw_from_the_scripts_generator(folder, as_with_torch):
    as_with_torch(
        lambda: steps(DataLoader(datasets.ImageFolder(folder, AUGMENT), 8, True)), "recorded"
    )


def test_recorded_execution_gives_torchs_augmentation_too(folder, as_with_torch):
    def script():
        return steps(DataLoader(datasets.ImageFolder(folder, AUGMENT), 8, True, num_workers=2))

    as_with_torch(script, "recorded", execution="recorded")


@pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
@pytest.mark.parametrize("defaults", [{}, {"on_error": "skip"}], ids=["plain", "configured"])
def test_the_batch_size_may_change_between_passes(folder, workers, defaults):
    with installed(**defaults):
        loader = DataLoader(datasets.ImageFolder(folder, FIXED), 4, drop_last=True, **workers)
    assert sum(len(batch[1]) for batch in loader) == 36
    vars(loader.batch_sampler).update(batch_size=16, drop_last=False)
    sizes = []
    for batch in loader:
        sizes.append(len(batch[1]))
        loader.batch_sampler.batch_size = 30
    assert sizes == [16, 16, 5]


def test_with_workers_a_pass_has_the_dataset_as_it_was_at_iter(folder, as_with_torch):
    def script():
        part = data.Subset(datasets.ImageFolder(folder, FIXED), list(range(8)))
        first = iter(loader := DataLoader(part, 4, num_workers=1))
        part.indices = list(range(20, 28))
        second = iter(loader)
        return outline([*first, *second])

    as_with_torch(script, "native")


def test_a_subclass_may_choose_the_indices(folder, as_with_torch):
    class Choosing(DataLoader):
        _index_sampler = ([3, 1], [2])

    as_with_torch(lambda: steps(Choosing(datasets.ImageFolder(folder, FIXED), 4)), "recorded")


def test_stokers_dataset_draws_as_it_does_in_torchs_loader(folder, as_with_torch):
    as_with_torch(
        lambda: steps(DataLoader(stoker.ImageFolder(folder, FIXED), 8, True)), "left to torch"
    )


@pytest.mark.parametrize("kind", [DataLoader, stoker.DataLoader])
def test_idle_loaders_hold_no_descriptors(folder, kind):
    dataset, before = datasets.ImageFolder(folder, FIXED), psutil.Process().num_fds()
    with installed():
        loaders = [kind(data.Subset(dataset, [at % 37])) for at in range(60)]
    for _ in range(2):
        assert [label.item() for each in loaders for _, label in each][:37] == dataset.targets
    assert psutil.Process().num_fds() < before + 30


class Adaptive:
    """Its next batch depends on how far training has come, and on the global generator."""

    taken = 0

    def __len__(self):
        return len(list(iter(self)))

    def __iter__(self):
        for _ in range(9):
            yield [self.taken, int(torch.randint(20, ()))]


@pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
def test_a_sampler_is_drawn_when_torch_would(folder, as_with_torch, workers):
    def script():
        sampler, outcomes = Adaptive(), []
        for batch in DataLoader(
            datasets.ImageFolder(folder, FIXED), batch_sampler=sampler, **workers
        ):
            sampler.taken += 1
            outcomes.append((outline(batch), torch.rand(()).item()))
        return outcomes

    as_with_torch(script, "recorded")


class Stream(data.IterableDataset):
    def __init__(self, root):
        self.paths = paths_in(root)

    def __iter__(self):
        info = data.get_worker_info()
        # The workers' shares are unequal.
        paths = self.paths if info is None else self.paths[:5] if info.id else self.paths[5:]
        for path in random.sample(paths, len(paths)):
            try:
                yield augmented(path)
            except OSError:
                continue


@pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
@pytest.mark.parametrize("batch_size", [3, None])
def test_an_iterable_dataset(damaged, as_with_torch, workers, batch_size):
    as_with_torch(lambda: steps(DataLoader(Stream(damaged), batch_size, **workers)), "recorded")


def fixed(path):
    return FIXED(Image.open(path).convert("RGB"))


def forgiving(path):
    try:
        return augmented(path)
    except OSError:
        return torch.zeros(3, 48, 48)


@pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
def test_a_damaged_file_raises_pillows_exception_in_its_place(damaged, as_with_torch, workers):
    def script():
        kinds = Files(damaged, fixed), datasets.ImageFolder(damaged, FIXED)
        return [steps(DataLoader(dataset, 4, True, **workers)) for dataset in kinds]

    for outcomes in as_with_torch(script, "recorded", "native"):
        assert any(outcome[0] is OSError for outcome in outcomes)


def test_a_dataset_that_catches_the_damage_draws_as_with_torch(damaged, as_with_torch):
    as_with_torch(lambda: steps(DataLoader(Files(damaged, forgiving), 4, True)), "recorded")


def test_mistakes_raise_what_torch_raises(tmp_path, folder, as_with_torch):
    make_folder(tmp_path, 4)
    paths_in(tmp_path)[2].write_text("no image")

    def script():
        loaders = [
            DataLoader(datasets.ImageFolder(tmp_path, FIXED), 2),
            DataLoader(datasets.ImageFolder(folder, T.ToTensor()), 20),
            DataLoader(datasets.ImageFolder(folder, FIXED), sampler=data.SubsetRandomSampler([50])),
            DataLoader(Files(folder, fixed), sampler=[1, 50, 2], num_workers=1),
        ]
        return [steps(loader, 1) for loader in loaders]

    outcomes = as_with_torch(script, "native", "native", "native", "recorded")
    kinds = [outcomes[0][2][0], outcomes[1][1][0], outcomes[2][1][0], outcomes[3][2][0]]
    assert kinds == [UnidentifiedImageError, RuntimeError, IndexError, IndexError]
    with installed(), pytest.raises(ValueError, match="mutually exclusive") as caught:
        DataLoader([1], shuffle=True, sampler=[0])
    assert type(caught.value) is ValueError


class Words:
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return f"word {index} {random.random()}"


LEFT_TO_TORCH = {
    "empty": lambda root: DataLoader(data.Subset(Files(root), [])),
    "tensors": lambda _: DataLoader(data.TensorDataset(torch.arange(9)), 2, True),
    "no ToTensor": lambda root: DataLoader(datasets.ImageFolder(root, T.CenterCrop(8)), 20),
    "a list": lambda _: DataLoader(["a", "b", "c"], 2, True),
    "text": lambda _: DataLoader(Words(), 2, True, num_workers=1),
    "out of order": lambda root: DataLoader(Files(root), 4, num_workers=1, in_order=False),
}


@pytest.mark.parametrize("make", LEFT_TO_TORCH.values(), ids=LEFT_TO_TORCH)
def test_what_stoker_cannot_help_is_torchs(folder, as_with_torch, make):
    if make is LEFT_TO_TORCH["out of order"] and torch.__version__ < "2.6":
        pytest.skip("in_order came with torch 2.6")

    def script():
        loader = make(folder)
        return steps(loader), type(iter(loader))

    as_with_torch(script, "left to torch")


def test_without_its_daemon_a_loader_is_torchs(folder, as_with_torch, monkeypatch):
    monkeypatch.setenv("STOKER_TIMEOUT", "1")
    as_with_torch(lambda: steps(DataLoader(Files(folder), 8)), "left to torch", service="absent")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("is_native", [False, True])
def test_a_pass_outlives_its_daemon(photos, monkeypatch, workers, is_native):
    monkeypatch.setenv("STOKER_TIMEOUT", "1")
    dataset = datasets.ImageFolder(photos, FIXED) if is_native else Files(photos)
    expected = seen_by(lambda: outline(list(DataLoader(dataset, 1, True, num_workers=workers))))

    def script():
        batches = iter(DataLoader(dataset, 1, True, num_workers=workers))
        first = next(batches)
        service.process.kill()
        return outline([first, *batches])

    with daemons() as service, installed(service=service.name), pytest.warns(match="torch's speed"):
        assert seen_by(script) == expected


@pytest.mark.parametrize("is_persistent", [False, True])
@pytest.mark.parametrize("is_native", [False, True])
def test_later_passes_do_not_ask_for_a_daemon_that_is_gone(
    photos, monkeypatch, is_persistent, is_native
):
    monkeypatch.setenv("STOKER_TIMEOUT", "1")
    dataset = datasets.ImageFolder(photos, FIXED) if is_native else Files(photos, fixed)
    expected = outline(list(DataLoader(dataset, 4)))
    with daemons() as service, installed(service=service.name):
        loader = DataLoader(dataset, 4, num_workers=1, persistent_workers=is_persistent)
        list(loader)
        service.process.kill()
        with pytest.warns(match="torch's speed"):
            assert [outline(list(loader)) for _ in range(2)] == [expected] * 2
        for name in ("NativeEpoch", "PythonEpoch"):
            monkeypatch.setattr(stoker._core, name, lambda *_: pytest.fail("it asks the daemon"))
        assert outline(list(loader)) == expected


def test_an_interrupted_wait_loses_a_batch_and_mixes_none_up(photos, service):
    def interrupt(*_):
        raise KeyboardInterrupt

    expected = [outline(batch) for batch in DataLoader(Files(photos, fixed), 2)]
    with installed(service=service.name):
        batches = iter(DataLoader(Files(photos, fixed), 2))
    assert outline(next(batches)) == expected[0]
    service.process.send_signal(signal.SIGSTOP)
    before = signal.signal(signal.SIGVTALRM, interrupt)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGVTALRM)).start()
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    signal.signal(signal.SIGVTALRM, before)
    service.process.send_signal(signal.SIGCONT)
    assert [outline(batch) for batch in batches] == expected[2:]


class Before(DataLoader):
    def __iter__(self):
        return ((index, images) for images, index in super().__iter__())


def test_subclasses_are_served_whenever_they_were_defined(photos, as_with_torch):
    def script():
        class After(DataLoader):
            pass

        loaders = Before(Files(photos), 8), After(Files(photos), 8)
        assert [type(loader) for loader in loaders] == [Before, After]
        assert all(isinstance(loader, data.DataLoader) for loader in loaders)
        assert not any(hasattr(loaders[1], name) for name in ("state_dict", "set_epoch"))
        return [steps(loader, 1) for loader in loaders]

    as_with_torch(script, "recorded", "recorded")


def test_only_loaders_that_are_built_meanwhile_are_stokers(folder):
    dataset, variables = datasets.ImageFolder(folder, FIXED), dict(os.environ)
    before = DataLoader(dataset)
    with installed():
        stoker.install()
        during = DataLoader(dataset)
        assert not hasattr(before, "explain")
        assert copy.deepcopy(during).native
    assert during.native
    assert type(iter(before)) is type(iter(DataLoader(dataset))) is not type(iter(during))
    assert b"stoker._" not in pickle.dumps(during)
    assert dict(os.environ) == variables


def test_workers_end_with_their_iterator(photos):
    gc.disable()
    try:
        with installed():
            batches = iter(DataLoader(Files(photos), 2, num_workers=2))
        next(batches)
        workers = [psutil.Process(worker.pid) for worker in batches._workers]
        del batches
        assert not any(worker.is_running() for worker in workers)
    finally:
        gc.enable()


def test_a_workers_timeout_is_torchs(folder, as_with_torch):
    def script():
        dataset = Files(folder, lambda path: time.sleep(0.6))
        return steps(DataLoader(dataset, num_workers=1, timeout=0.2), 1, 1)

    assert "timed out" in as_with_torch(script)[1][1]


def test_defaults_that_change_batches_keep_torchs_order(folder):
    def indices(loader):
        torch.manual_seed(1)
        return [batch[1].tolist() for _ in range(2) for batch in loader]

    arguments = {"shuffle": True, "num_workers": 1, "persistent_workers": True}
    expected = indices(DataLoader(Files(folder), 8, **arguments))
    with installed(dtype=torch.bfloat16, channels_last=True):
        loader = DataLoader(Files(folder), 8, **arguments)
    assert indices(loader) == expected
    images = next(iter(loader))[0]
    assert images.dtype == torch.bfloat16
    assert images.is_contiguous(memory_format=torch.channels_last)


def test_a_default_yields_to_the_scripts_own_argument():
    with installed(num_workers=2, persistent_workers=True):
        loaders = DataLoader([1]), DataLoader([1], 1, None, None, None, 0)
    assert [(each.num_workers, each.persistent_workers) for each in loaders] == [
        (2, True),
        (0, False),
    ]


@pytest.mark.parametrize("defaults", [{"cahce": "none"}, {"cache": "all"}, {"distributed": True}])
def test_a_wrong_default_is_refused_at_once(defaults):
    with pytest.raises(stoker.ConfigError, match=next(iter(defaults))):
        stoker.install(**defaults)
    assert not hasattr(DataLoader([1]), "explain")


def test_stokers_own_loader_is_as_it_was(photos, capsys):
    def batches():
        return outline(list(stoker.DataLoader(Files(photos), 4, True, num_workers=1, seed=1)))

    expected = batches()
    with installed(cache="none", num_workers=2):
        assert batches() == expected
    assert not capsys.readouterr().err


def test_stokers_class_may_be_assigned_to_torchs_name(photos, monkeypatch):
    monkeypatch.setattr(data, "DataLoader", stoker.DataLoader)
    for dataset in (Files(photos), datasets.ImageFolder(photos, FIXED), Stream(photos)):
        assert sum(1 for _ in data.DataLoader(dataset, 11)) == 2
