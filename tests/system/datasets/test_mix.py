"""Datasets in fixed proportions."""

import collections
import pickle

import accelerate
import numpy as np
import pytest
import torch
import torchvision
from accelerate import Accelerator
from torch.utils.data import Subset
from torchvision import transforms as tv

import stoker
from stoker import transforms as T
from support.batches import AUGMENT, indices, interleaved, rows, valid_indices
from support.files import make_folder, make_idx, paths_in, truncate
from support.processes import daemons

pytestmark = pytest.mark.filterwarnings("ignore:this loader runs in Python")


@pytest.fixture
def corpus(tmp_path):
    """Window i of the corpus that begins at `first` is the one token first + i."""

    def make(first, windows):
        np.arange(first, first + windows + 1, dtype="u2").tofile(tmp_path / f"{first}.bin")
        return stoker.Tokens(tmp_path / f"{first}.bin", 1, "uint16")

    return make


@pytest.fixture
def mix(corpus):
    return stoker.Mix([corpus(0, 100), corpus(100, 13), corpus(113, 40)], [7, 2, 1], 51)


def tokens(batches):
    return [token for batch in batches for token in batch[0][batch.valid].flatten().tolist()]


@pytest.mark.parametrize("execution", ["native", "python"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_epoch_has_the_proportions_and_each_dataset_is_used_up_in_turn(
    mix, shuffle, execution
):
    loader = stoker.DataLoader(mix, 8, shuffle, execution=execution)
    assert (len(mix), len(loader)) == (51, 7)
    uses = collections.Counter()
    for _ in range(12):
        batches = list(loader)
        epoch = tokens(batches)
        assert epoch == indices(batches)
        assert np.histogram(epoch, [0, 100, 113, 153])[0].tolist() == [36, 10, 5]
        for token in epoch:
            uses[token] += 1
            own = next(
                run for run in (range(100), range(100, 113), range(113, 153)) if token in run
            )
            assert uses[token] - min(uses[other] for other in own) <= 1


def test_python_and_the_daemon_have_one_order_which_follows_the_seed(mix):
    def epochs(**options):
        loader = stoker.DataLoader(mix, 8, True, **options)
        return [tokens(loader), tokens(loader)]

    assert epochs(seed=1) == epochs(seed=1, execution="python", num_workers=1) != epochs(seed=2)
    torch.manual_seed(0)
    first, second = epochs(seed="torch"), epochs(seed="torch")
    torch.manual_seed(0)
    assert epochs(seed="torch") == first != second


def test_indexing_gives_the_first_unshuffled_epoch(mix):
    indexed = [int(sample[0]) for sample in pickle.loads(pickle.dumps(mix))]
    assert indexed == tokens(stoker.DataLoader(mix, 8))
    assert indexed[-1] == mix[-1][0]
    with pytest.warns(UserWarning, match="the same samples in every epoch"):
        assert tokens(stoker.DataLoader(Subset(mix, [4, 2]))) == [indexed[4], indexed[2]]


@pytest.mark.parametrize("execution", ["native", "python"])
def test_a_sampler_chooses_positions_of_each_epoch(mix, execution):
    whole = stoker.DataLoader(mix, 8)
    chosen = stoker.DataLoader(mix, sampler=[5, -1, 0], seed=3, execution=execution)
    for _ in range(2):
        assert tokens(chosen) == np.array(tokens(whole))[[5, -1, 0]].tolist()
    with pytest.raises(stoker.ConfigError, match="index 51"):
        list(stoker.DataLoader(mix, sampler=[51], execution=execution))


def test_accelerate_keeps_the_walk(mix):
    plain = stoker.DataLoader(mix, 8, True, seed=3)
    prepared = Accelerator(cpu=True).prepare(stoker.DataLoader(mix, 8, True, seed=3))
    assert [tokens(prepared), tokens(prepared)] == [tokens(plain), tokens(plain)]


def test_ranks_agree_under_samplers_of_their_own(corpus, monkeypatch):
    mix = stoker.Mix([corpus(0, 40), corpus(40, 20)], [2, 1])
    loaders = []
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        sampler = torch.utils.data.SubsetRandomSampler(range(rank, 60, 2))
        loaders.append(stoker.DataLoader(mix, 4, sampler=sampler, seed=rank))
    next(iter(loaders[0]))
    for _ in range(2):
        assert sorted(tokens(loaders[0]) + tokens(loaders[1])) == list(range(60))


@pytest.mark.parametrize("seed", [None, "torch"])
def test_accelerates_ranks_agree_and_list_no_epoch(corpus, seed):
    Accelerator(cpu=True)
    datasets = [corpus(0, 40), corpus(40, 20)]

    def prepared(rank, length):
        torch.manual_seed(10 + rank)
        loader = stoker.DataLoader(stoker.Mix(datasets, [2, 1], length), 5, True, seed=seed)
        return accelerate.data_loader.prepare_data_loader(loader, None, 2, rank)

    assert sorted(tokens(prepared(0, 60)) + tokens(prepared(1, 60))) == list(range(60))
    assert len(next(iter(prepared(1, 10**11)))[0]) == 5


def test_what_the_daemon_cannot_join_runs_in_python(tmp_path):
    root = make_folder(tmp_path / "folder", 3)
    images, labels, _ = make_idx(tmp_path, 5, 8)
    plain = T.Compose([T.CenterCrop(8), T.ToTensor()])
    first = stoker.ImageFolder(root, plain, mode="L")
    scaled = stoker.ImageFolder(root, T.Compose([plain, T.Normalize(0.5, 2)]), mode="L")
    arrays = [
        stoker.Idx(images, labels, plain),
        stoker.ImageFolder(root, T.Compose([T.Grayscale(), plain])),
    ]
    for datasets in ([first, scaled], arrays):
        (batch,) = stoker.DataLoader(stoker.Mix(datasets, [1, 1], 6), 6)
        joined = torch.utils.data.ConcatDataset(datasets)
        assert torch.equal(batch[0], torch.stack([joined[i][0] for i in batch.indices.tolist()]))


def test_under_install_it_gives_what_torch_gives(mix):
    def epochs():
        loader = torch.utils.data.DataLoader(mix, 8, num_workers=1)
        return [batch[0].tolist() for _ in range(2) for batch in loader]

    expected = epochs()
    stoker.install()
    try:
        assert epochs() == expected
    finally:
        stoker.uninstall()


@pytest.mark.parametrize("execution", ["native", "python"])
def test_it_resumes_on_another_world_size(tmp_path, execution):
    folders = [make_folder(tmp_path / str(count), count) for count in (30, 7)]
    mix = stoker.Mix([stoker.ImageFolder(folder, AUGMENT) for folder in folders], [1, 1], 48)

    def ranks(size, batch_size):
        options = {"world_size": size, "seed": 5, "execution": execution}
        loaders = [stoker.DataLoader(mix, batch_size, True, rank=r, **options) for r in range(size)]
        for loader in loaders:
            loader.set_epoch(3)
        return loaders

    whole = rows(ranks(1, 5)[0])
    before = ranks(2, 3)
    taken = [rows([next(batches), next(batches)]) for batches in map(iter, before)]
    after = ranks(3, 4)
    for loader in after:
        loader.load_state_dict(before[1].state_dict())
    assert interleaved(taken) + interleaved(map(rows, after)) == whole


def test_other_weights_refuse_a_resume_state(mix):
    state = stoker.DataLoader(mix).state_dict()
    other = stoker.Mix(mix.datasets, [1, 1, 1], 51)
    with pytest.raises(stoker.ConfigError, match=r"mixed as 36\+10\+5 .* as 17\+17\+17"):
        stoker.DataLoader(other).load_state_dict(state)


def test_a_billion_windows(tmp_path):
    corpora = []
    for name, windows in (("web", 900_000_000), ("code", 100_000_000)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(2 * windows + 1)
        corpora.append(stoker.Tokens(tmp_path / name, 2, "uint8"))
    loader = stoker.DataLoader(stoker.Mix(corpora, [0.7, 0.3]), 1000, True, rank=2, world_size=3)
    loader.load_state_dict(loader.state_dict() | {"consumed": 900_000_000})
    numbers = next(iter(loader)).indices
    assert len(loader.dataset) == 10**9
    assert len(numbers.unique()) == 1000
    assert 250 < (numbers >= 900_000_000).sum() < 350


def test_any_datasets_mix_natively_and_keep_their_transforms(tmp_path):
    root = make_folder(tmp_path, 6)
    crop, flipped = tv.CenterCrop(8), tv.Compose([tv.CenterCrop(8), tv.RandomHorizontalFlip(1)])
    datasets = [
        torchvision.datasets.ImageFolder(root, tv.Compose([crop, tv.ToTensor()])),
        Subset(stoker.ImageFolder(root, tv.Compose([flipped, tv.ToTensor()])), [1, 4])
        + torchvision.datasets.ImageFolder(root, tv.Compose([tv.Resize((8, 8)), tv.ToTensor()])),
        stoker.ImageList(
            [(path, 2) for path in paths_in(root)], None, tv.Compose([flipped, tv.ToTensor()])
        ),
    ]
    joined = [dataset[index] for dataset in datasets for index in range(len(dataset))]
    mix = stoker.Mix(datasets, list(map(len, datasets)))
    with daemons() as first:
        loader = stoker.DataLoader(mix, 20, execution="native", service=first.name)
        (batch,) = loader
    with daemons(name=first.name):
        (later,) = loader
    for each in (batch, later):
        assert sorted(each.indices.tolist()) == list(range(20))
        for index, image, label in zip(each.indices.tolist(), *each, strict=True):
            assert torch.equal(image, joined[index][0])
            assert label == joined[index][1]


def test_ones_own_code_is_recorded(photos):
    own = torchvision.datasets.ImageFolder(
        photos, lambda image: tv.ToTensor()(image.resize((8, 8)))
    )
    mix = stoker.Mix(
        [own, stoker.ImageFolder(photos, T.Compose([T.CenterCrop(8), T.ToTensor()]))], [1, 3], 16
    )
    recorded, plain = (
        rows(stoker.DataLoader(mix, 4, seed=1, execution=way)) for way in ("recorded", "python")
    )
    assert recorded == plain


@pytest.mark.filterwarnings("ignore:skipped a sample")
def test_a_damaged_sample_is_skipped(tmp_path):
    datasets = [stoker.ImageFolder(make_folder(tmp_path / name, 6)) for name in "ab"]
    truncate(paths_in(tmp_path / "b")[1])
    loader = stoker.DataLoader(stoker.Mix(datasets, [1, 1]), 4, on_error="skip")
    assert sorted(valid_indices(loader)) == [number for number in range(12) if number != 7]


@pytest.mark.parametrize("execution", ["native", "python"])
@pytest.mark.parametrize("library", [stoker, torchvision.datasets])
def test_unlike_classes_and_an_unused_dataset_draw_a_warning_each(tmp_path, library, execution):
    datasets = [library.ImageFolder(make_folder(tmp_path / str(n), 6, classes=n)) for n in (2, 3)]
    with pytest.warns(UserWarning, match="Mix") as caught:
        stoker.DataLoader(stoker.Mix(datasets, [99, 1]), execution=execution)
    messages = " ".join(str(warning.message) for warning in caught)
    assert (messages.count("different classes"), messages.count("1 of the Mix is never")) == (1, 1)


def test_what_cannot_be_mixed_is_named(mix, corpus, folder, tmp_path):
    pair = mix.datasets[:2]
    for arguments, message in [
        (([], []), "from 1 to 4096 datasets"),
        ((pair, [1]), "1 weight.s. for 2 datasets"),
        ((pair, [1, -1]), "not negative"),
        ((pair, [0, 0]), "not all 0"),
        ((pair, [1, float("nan")]), "finite"),
        ((pair, [1, 1], 0), "length is 0"),
        ((pair, [1, 1], 2.5), "length is 2.5"),
        ((pair, [1, 1], 2**41), "from 1 to"),
        (([mix], [1]), "cannot hold a Mix"),
        ((pair[0], [1]), "list of datasets"),
        ((["a.bin"], [1]), "a length and indexing"),
    ]:
        with pytest.raises(stoker.ConfigError, match=message):
            stoker.Mix(*arguments)
    longer = stoker.Tokens(tmp_path / "0.bin", 2, "uint16")
    for other, message in [(longer, r"unlike.*int64 \[1\].*int64 \[2\]"), ([], "is empty")]:
        with pytest.raises(stoker.ConfigError, match=message):
            stoker.DataLoader(stoker.Mix([pair[0], other], [1, 1]))
    for options in ({"weights": [1] * 51}, {"shuffle": "node"}):
        with pytest.raises(stoker.ConfigError, match="its own order"):
            stoker.DataLoader(mix, **options)
