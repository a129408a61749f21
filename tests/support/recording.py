"""For tests that compare a recorded loader with one that runs in Python."""

from PIL import Image
from torchvision import transforms as T

import stoker
from support.files import paths_in
from support.outline import outline

AUGMENT = T.Compose([T.RandomResizedCrop(48), T.RandomHorizontalFlip(), T.ToTensor()])


def augmented(path):
    return AUGMENT(Image.open(path).convert("RGB"))


class Files:
    """A user's own dataset. `load` takes a path."""

    def __init__(self, root, load=augmented):
        self.paths, self.load = list(map(str, paths_in(root))), load

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.load(self.paths[index]), index


def outlines(loader, epochs=1):
    """With the rows' samples and validity."""
    return [
        (outline(batch), hasattr(batch, "valid") and outline([batch.indices, batch.valid]))
        for _ in range(epochs)
        for batch in loader
    ]


def assert_as_in_python(make_dataset, batch_size=4, epochs=1, **arguments):
    """Gives the recorded loader."""
    arguments = {"seed": 1} | arguments
    expected = stoker.DataLoader(make_dataset(), batch_size, execution="python", **arguments)
    loader = stoker.DataLoader(make_dataset(), batch_size, **arguments)
    assert outlines(loader, epochs) == outlines(expected, epochs)
    assert loader.explain().execution == "recorded"
    return loader


def demands_of(loader):
    return [reason for reason in loader.explain().reasons if "on demand" in reason]
