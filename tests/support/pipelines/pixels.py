"""Code that needs the pixels in Python, or has no images."""

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as T
from torchvision.io import ImageReadMode, read_image

from support.pipelines.corpus import Photos, pipeline


class CenterWithNumpy:
    def __init__(self, side):
        self.side = side

    def __call__(self, image):
        while min(image.size) >= 2 * self.side:
            image = image.resize((image.width // 2, image.height // 2), Image.BOX)
        scale = self.side / min(image.size)
        pixels = np.array(image.resize([round(side * scale) for side in image.size], Image.BICUBIC))
        top, left = ((extent - self.side) // 2 for extent in pixels.shape[:2])
        return Image.fromarray(pixels[top : top + self.side, left : left + self.side])


@pipeline
def centered_with_numpy(corpus):
    steps = [CenterWithNumpy(corpus.scaled(256)), T.RandomHorizontalFlip(), T.ToTensor()]
    return Photos(corpus, T.Compose(steps)), {}


class WithOpenCv(Photos):
    def __getitem__(self, index):
        import cv2

        pixels = cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB)
        return self.transform(image=pixels)["image"], self.labels[index]


@pipeline
def opencv_and_albumentations(corpus):
    import albumentations as A
    import cv2
    from albumentations.pytorch import ToTensorV2

    cv2.setNumThreads(0)
    crop = A.RandomResizedCrop((corpus.side, corpus.side))
    steps = [crop, A.HorizontalFlip(), A.Normalize(), ToTensorV2()]
    return WithOpenCv(corpus, A.Compose(steps, seed=1)), {}


class WithTorchvisionIo(Photos):
    def __getitem__(self, index):
        return self.transform(read_image(self.paths[index], ImageReadMode.RGB)), self.labels[index]


@pipeline
def torchvision_io(corpus):
    from torchvision.transforms import v2

    return WithTorchvisionIo(corpus, v2.RandomResizedCrop(corpus.side, antialias=True)), {}


class Series:
    def __init__(self, count):
        self.values = np.random.default_rng(0).normal(size=count + 512).astype(np.float32)

    def __len__(self):
        return len(self.values) - 512

    def __getitem__(self, index):
        window = torch.from_numpy(self.values[index : index + 512])
        return (window - window.mean()) / window.std() + 0.1 * torch.randn(512), index % 7


@pipeline
def no_images(corpus):
    return Series(8 * len(corpus.paths)), {}
