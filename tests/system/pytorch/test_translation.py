"""torch's and torchvision's objects run in the daemon, with the meaning that they have in torch."""

import shutil
import warnings

import pytest
import torch
import torchvision
from PIL import ImageFile
from timm.data.transforms import MaybePILToTensor, MaybeToTensor
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from support.batches import indices
from support.files import make_folder, make_idx, picture
from support.vision import cifar, mnist

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CROP = v1.Compose([v1.CenterCrop(30), v1.ToTensor()])
NORMALIZE = [0.5, 0.4, 0.3], [0.2, 0.3, 0.4]


def assert_same_as_torch(dataset, native=True, tolerance=0, **options):
    loader = stoker.DataLoader(dataset, 5, **options)
    assert loader.native == native
    assert_same_batches(loader, data.DataLoader(dataset, 5, **options), tolerance)
    return loader


def assert_same_batches(loader, theirs, tolerance=0):
    assert len(loader) == len(theirs)
    for found, expected in zip(loader, theirs, strict=True):
        torch.testing.assert_close(list(found), list(expected), rtol=0, atol=tolerance)


def test_image_folder_keeps_its_own_order_and_labels_even_when_edited(folder):
    dataset = datasets.ImageFolder(folder, CROP)
    loader = assert_same_as_torch(dataset, collate_fn=data.default_collate)
    dataset.samples[:] = [(path, 100 - label) for path, label in dataset.samples[::-2]]
    assert_same_batches(loader, data.DataLoader(dataset, 5))
    assert loader.native


def test_a_moved_folder_resumes(folder, tmp_path, monkeypatch):
    loader = stoker.DataLoader(datasets.ImageFolder(folder, CROP), 5)
    next(iter(loader))
    shutil.copytree(folder, tmp_path / "moved")
    monkeypatch.chdir(tmp_path)
    moved = stoker.DataLoader(datasets.ImageFolder("moved", CROP), 5)
    moved.load_state_dict(loader.state_dict())
    assert indices(moved) == list(range(5, 37))


def test_a_hidden_class_keeps_torchvisions_numbers_with_a_warning(tmp_path):
    (make_folder(tmp_path, 6) / ".ipynb_checkpoints").mkdir()
    picture(0).save(tmp_path / ".ipynb_checkpoints" / "a.jpg")
    with pytest.warns(UserWarning, match=r"\.ipynb_checkpoints for a class"):
        assert_same_as_torch(datasets.ImageFolder(tmp_path, CROP))


@pytest.mark.parametrize("kind", ["MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST"])
def test_mnist_and_its_kin(tmp_path, kind):
    dataset = mnist(tmp_path, v1.Compose([v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))]), kind)
    loader = assert_same_as_torch(dataset)
    dataset.targets[dataset.targets > 4] = 0
    dataset.data[3] = 255
    assert_same_batches(loader, data.DataLoader(dataset, 5))


@pytest.mark.parametrize("kind", ["CIFAR10", "CIFAR100"])
def test_cifar(tmp_path, kind, monkeypatch):
    assert_same_as_torch(cifar(tmp_path, v1.ToTensor(), kind, monkeypatch))


def test_tensors_of_any_dtype_and_stride():
    dtypes = (torch.bool, torch.int16, torch.bfloat16, torch.float64, torch.complex64)
    tensors = [(9 * torch.rand(3, 13)).to(dtype).T for dtype in dtypes]
    assert_same_as_torch(data.TensorDataset(*tensors, torch.arange(26)[::2]))


def test_subsets_and_joins_in_any_nesting_with_a_transform_each(folder, tmp_path):
    first = datasets.ImageFolder(folder, CROP)
    second = stoker.ImageFolder(
        make_folder(tmp_path, 8), T.Compose([T.Resize((30, 30)), T.ToTensor()])
    )
    train, validation = data.random_split(first, [30, 7])
    joined = data.ConcatDataset(
        [validation, second, data.Subset(train, [-1, 0, 0]), data.Subset(first, [])]
    )
    for dataset in (
        train,
        first + second,
        first + first,
        joined,
        data.Subset(joined, torch.arange(2, 18)),
    ):
        assert_same_as_torch(dataset)


RECIPES = {
    "v1": v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(*NORMALIZE)]),
    "v1 on tensors": v1.Compose(
        [
            v1.PILToTensor(),
            v1.CenterCrop(32),
            v1.RandomVerticalFlip(1),
            v1.ConvertImageDtype(torch.float),
        ]
    ),
    "v2": v2.Compose(
        [
            v2.ToImage(),
            v2.ToDtype(torch.uint8, scale=True),
            v2.Resize((32, 40)),
            v2.Pad([1, 2]),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(*NORMALIZE),
            v2.ToPureTensor(),
        ]
    ),
    "v2 padding": v2.Compose(
        [v2.CenterCrop(9), v2.RandomCrop((15, 13), [1, 2, 3, 4]), v2.PILToTensor()]
    ),
    "modules": torch.nn.Sequential(
        v2.CenterCrop(9), torch.nn.Identity(), v2.Grayscale(), v2.ToImage()
    ),
    "weights": torchvision.models.ResNet50_Weights.DEFAULT.transforms(),
    "timm": v1.Compose([v1.CenterCrop(9), MaybeToTensor(), v1.Normalize(*NORMALIZE)]),
    "timm for bytes": v1.Compose([v1.CenterCrop(9), MaybePILToTensor()]),
    "mixed": T.Compose([v2.CenterCrop(9), T.ToTensor(), v1.Normalize(*NORMALIZE)]),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipes_give_torchs_batches(folder, recipe):
    one_level = 1.01 / 255 / 0.2
    assert_same_as_torch(datasets.ImageFolder(folder, RECIPES[recipe]), tolerance=one_level)


class Brighter(v1.ToTensor):
    def __call__(self, image):
        return super().__call__(image) + 1


class Swapped(datasets.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[::-1]


class Renamed(datasets.ImageFolder):
    def find_classes(self, directory):
        return ["class2"], {"class2": 5}


def hooked():
    crop = v2.CenterCrop(9)
    crop.register_forward_hook(lambda _, __, image: image.rotate(90))
    return crop


def test_a_subclass_that_leaves_indexing_alone_is_translated(folder):
    assert_same_as_torch(Renamed(folder, CROP))


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([CROP, v1.Lambda(lambda image: -image)], "Lambda"),
        ([v1.CenterCrop(9), Brighter()], "Brighter"),
        ([hooked(), v1.ToTensor()], "CenterCrop"),
        ([v1.ToTensor(), v1.Resize((9, 9))], "Resize works on 8-bit pixels"),
        ([v1.PILToTensor(), v1.Resize((9, 9), antialias=False)], "Resize on a tensor"),
        ([v2.CenterCrop(9), v2.ToImage(), v2.ColorJitter((2, 2))], "ColorJitter on a tensor"),
        ([v2.CenterCrop(9), v2.ToImage(), v2.ToDtype(torch.float32)], "scale=True"),
        ([v2.CenterCrop(9), v2.ToImage(), v2.ToDtype(torch.float64, True)], "float64"),
        ([v1.Resize((9, 9), v1.InterpolationMode.LANCZOS), v1.ToTensor()], "lanczos"),
        ([v2.ToImage(), v2.Resize((9, 9), v1.InterpolationMode.NEAREST_EXACT)], "on a tensor"),
        ([v1.Pad(-2), CROP], "padding is -2"),
        ([CROP, v1.Normalize(0.5, 2), v1.Normalize(0.5, 2)], "Normalize can come only once"),
        ([v1.RandomPerspective(0, p=1), CROP], "RandomPerspective"),
    ],
)
@pytest.mark.parametrize("kind", [datasets.ImageFolder, stoker.ImageFolder])
def test_an_uncertain_transform_is_recorded_and_named(folder, kind, steps, named):
    transform = v1.Compose(steps)
    loader = stoker.DataLoader(kind(folder, transform), 5)
    assert_same_batches(loader, data.DataLoader(datasets.ImageFolder(folder, transform), 5))
    assert (loader.native, loader.explain().execution) == (False, "recorded")
    assert named in str(loader.explain())


def test_an_uncertain_dataset_runs_in_python(folder, tmp_path, monkeypatch):
    warnings.filterwarnings("ignore", "this loader runs in Python")
    gray = stoker.Idx(*make_idx(tmp_path, 5)[:2], CROP)
    for dataset, named in (
        (Swapped(folder, CROP), "Swapped"),
        (datasets.ImageFolder(folder, CROP, lambda label: -label), "target_transform"),
        (stoker.ImageFolder(folder, T.Compose([T.CenterCrop(9), T.ToTensor(), torch.neg])), "neg"),
        (datasets.ImageFolder(folder, CROP, loader=lambda path: picture(0)), "the loader"),
        (gray + datasets.ImageFolder(folder, v1.Compose([v1.Grayscale(), CROP])), "unlike samples"),
        (data.TensorDataset(torch.rand(7, requires_grad=True)), "plain tensors"),
    ):
        assert_same_as_torch(dataset, native=False)
        assert named in str(stoker.DataLoader(dataset).explain())
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_same_as_torch(dataset := datasets.ImageFolder(folder, CROP), native=False)
    assert "LOAD_TRUNCATED_IMAGES" in str(stoker.DataLoader(dataset).explain())


def test_a_transform_that_changes_moves_the_loader_to_python_and_back(folder):
    dataset = datasets.ImageFolder(folder, CROP)
    loader = stoker.DataLoader(dataset, 5)
    dataset.transform = v1.Compose([CROP, torch.neg])
    assert_same_batches(loader, data.DataLoader(dataset, 5))
    assert "neg" in str(loader.explain())
    dataset.transform = CROP
    assert_same_batches(loader, data.DataLoader(dataset, 5))
    assert (loader.native, loader.state_dict()["epoch"]) == (True, 1)


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (datasets.DatasetFolder, "__getitem__", lambda self, index: (torch.ones(1), index)),
        (datasets.folder, "pil_loader", lambda path: picture(0)),
        (v1.CenterCrop, "forward", lambda self, image: image.resize((3, 3))),
    ],
)
def test_a_patch_on_torchvision_itself_is_obeyed(folder, monkeypatch, owner, name, patch):
    warnings.filterwarnings("ignore", "this loader runs in Python")
    monkeypatch.setattr(owner, name, patch)
    assert_same_as_torch(datasets.ImageFolder(folder, CROP), native=False)


def test_a_single_strided_value():
    assert_same_as_torch(data.TensorDataset(torch.rand(1, 5)[:, 2]))
