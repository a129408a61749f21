"""Real training code gives the same batches whether or not it is recorded."""

import warnings

import pytest
import torch
from torchvision.transforms import InterpolationMode

import stoker
from stoker._recording.private import resizes_bytes_natively
from support.outline import outline
from support.pipelines import PIPELINES, Corpus

# They take long to import.
SLOW = ("lightly_simclr", "hugging_face")
ON_DEMAND = {
    "mixup_in_collate": "torch's roll()",
    "segmentation": "np.array()",
    "centered_with_numpy": "np.array()",
    "opencv_and_albumentations": "cv2.imread()",
    "torchvision_io": "read_image",
}


@pytest.fixture(scope="module")
def corpus(settled_folders, tmp_path_factory):
    return Corpus(settled_folders / "photos", tmp_path_factory.mktemp("corpus"), side=56)


def two_epochs(loader):
    return [outline(batch) for _ in range(2) for batch in loader]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:loaders are made alike")
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW))
        for name in PIPELINES
        if name != "no_images"
    ],
)
def test_recorded_batches_are_pythons(corpus, name, workers):
    def loader(**more):
        dataset, arguments = PIPELINES[name](corpus)
        # An iterable in the trainer draws from the global generator.
        torch.manual_seed(5)
        return stoker.DataLoader(
            dataset, 6, **{"shuffle": True} | arguments, num_workers=workers, seed=3, **more
        )

    expected = two_epochs(loader(execution="python"))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "this loader")
        recorded = loader()
        assert two_epochs(recorded) == expected
    explanation = recorded.explain()
    assert explanation.execution == "recorded"
    demands = [reason for reason in explanation.reasons if "on demand" in reason]
    if name == "v2_on_tensors" and not resizes_bytes_natively(InterpolationMode.BILINEAR):
        pytest.skip("on this CPU, this torchvision resizes bytes as floats, which needs the pixels")
    assert len(demands) == (name in ON_DEMAND), demands
    assert all(ON_DEMAND[name] in reason for reason in demands), demands
