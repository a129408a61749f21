"""Random chains of calls on images and tensors, as a dataset."""

import copy
import io
import pickle
import random
import warnings

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat, PngImagePlugin
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F
from torchvision.transforms.v2 import functional as F2

from support.files import picture

ODD = [None, -1, 0, 1.5, "3", (), (1, 2), [4.0, 5.0], True, np.int64(3), 10**10, float("nan")]


def make_files(root):
    """Of each kind that is deferred, and of some that are not."""
    root.mkdir(exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    text = PngImagePlugin.PngInfo()
    text.add_text("note", "first")
    text.add(b"laTe", b"private", after_idat=True)
    kinds = [
        ("RGB", "jpg", {}),
        ("RGB", "jpg", {"subsampling": 0, "dpi": (72, 72), "exif": exif}),
        ("RGB", "jpg", {"progressive": True, "exif": exif}),
        ("L", "jpg", {"comment": "gray"}),
        ("CMYK", "jpg", {}),
        ("RGB", "png", {"pnginfo": text}),
        ("L", "png", {}),
        ("RGBA", "png", {}),
        ("P", "png", {}),
        ("P", "png", {"transparency": 3}),
        ("RGB", "webp", {}),
        ("RGBA", "webp", {"lossless": True}),
        ("RGB", "bmp", {}),
        ("P", "gif", {}),
    ]
    for number, (mode, suffix, saving) in enumerate(kinds * 2):
        size = (190, 150) if number < len(kinds) else (23 + number, 61 - number)
        image = picture(number, *size).convert(mode)
        if mode == "RGBA":
            image.putalpha(picture(99, *size).convert("L").point(lambda level: 3 * level - 250))
        image.save(root / f"{number:02}.{suffix}", **saving)
    whole = (root / "00.jpg").read_bytes()
    (root / "truncated.jpg").write_bytes(whole[: len(whole) // 2])
    return root


class Arguments(random.Random):
    def odd(self, usual):
        return self.choice(ODD) if self.random() < 0.04 else usual

    def size(self):
        return self.odd(
            (
                self.choice([1, 2, 31]) if self.random() < 0.1 else self.randint(3, 260),
                self.randint(2, 260),
            )
        )

    def box(self, size, margin=0, number=None):
        number = number or self.randint
        xs, ys = (sorted(number(-margin, side + margin) for _ in "ab") for side in size)
        return self.odd((xs[0], ys[0], xs[1], ys[1]))

    def factor(self):
        return self.odd(self.choice([0, 1, 0.5, self.uniform(-1, 3), self.uniform(0, 2)]))

    def color(self):
        return self.odd(self.choice([0, 255, 300, (9, 80, 200), (1, 2, 3, 4), (7,), "red"]))

    def sides(self):
        return self.odd(self.choice([3, (1, 4), (0, 2, 9, 1), [5], (0, 0), -2, (1, -1, 2, 2), 70]))

    def matrix(self):
        if self.random() < 0.3:
            shear, shift = self.uniform(-0.5, 0.5), self.choice([0, 7, self.uniform(-30, 30)])
            return self.choice([(1, shear, shift, 0, 1, -2), (1, 0, 3, shear, 1, shift)])
        turns = self.random() < 0.7
        spans = (0.5, 0.6 * turns, 30, 0.6 * turns, 0.5, 30)
        return self.odd(
            [
                base + self.uniform(-span, span)
                for base, span in zip((1, 0, 0, 0, 1, 0), spans, strict=True)
            ]
        )

    def region(self, tensor):
        cut = [
            slice(*sorted(self.randint(-2, side + 2) for _ in "ab")) for side in tensor.shape[-2:]
        ]
        return self.odd(
            self.choice(
                [(..., *cut), (slice(None), *cut), (..., cut[1]), 0, -1, slice(1), (0, ...)]
            )
        )

    def operand(self, tensor):
        each = torch.linspace(0.2, 0.9, tensor.shape[-3] if tensor.dim() > 2 else 1).view(-1, 1, 1)
        return self.odd(
            self.choice(
                [
                    2,
                    0.5,
                    255,
                    -0.0,
                    self.uniform(-3, 3),
                    each,
                    each[None],
                    each.double(),
                    torch.tensor(3),
                ]
            )
        )


def set_info(image):
    image.info["note"] = "changed"
    return image.copy()


def poke(image):
    image.load()[0, 0] = image.getpixel((image.width - 1, 0))


def leave(image):
    with image as entered:
        return entered.rotate(180)


def enhance_after_change(image, factor):
    enhancer = ImageEnhance.Contrast(image)
    image.putpixel((0, 0), 1)
    return enhancer.enhance(factor)


# Each takes an image, the arguments' source and another image.
NOTED_IMAGE_CALLS = [
    lambda x, a, y: x.convert(a.odd(a.choice(["RGB", "RGB", "L", "RGBA", None]))),
    lambda x, a, y: x.copy(),
    lambda x, a, y: x.load() and None,
    lambda x, a, y: x.crop(a.box(x.size, a.choice([0, 0, 20]))),
    lambda x, a, y: x.crop(a.box(x.size, 1, a.uniform)),
    lambda x, a, y: x.resize(a.size(), a.odd(a.randrange(6))),
    lambda x, a, y: x.resize(
        a.size(), a.randrange(6), a.box(x.size, 0, a.choice([a.uniform, a.randint]))
    ),
    lambda x, a, y: x.resize(size=x.size, box=a.box(x.size)),
    lambda x, a, y: x.transpose(a.odd(a.randrange(7))),
    lambda x, a, y: x.rotate(
        a.choice([90, 270, a.uniform(-50, 50)]),
        a.choice([0, 2, 3]),
        a.random() < 0.5,
        fillcolor=a.color(),
    ),
    lambda x, a, y: x.transform(
        a.size(),
        Image.AFFINE,
        a.matrix(),
        a.choice([0, 2, 3, 3, 1]),
        fillcolor=a.choice([None, a.color()]),
    ),
    lambda x, a, y: x.point(lambda level: level * 1.3 - 9),
    lambda x, a, y: x.point(a.odd([a.randrange(256) for _ in range(a.choice([256, 768]))])),
    lambda x, a, y: x.filter(
        a.choice([ImageFilter.GaussianBlur, ImageFilter.BoxBlur])(
            a.choice([0, 1, a.uniform(0, 3), a.uniform(0, 30)])
        )
    ),
    lambda x, a, y: getattr(
        ImageEnhance, a.choice(["Brightness", "Color", "Contrast", "Sharpness"])
    )(x).enhance(a.factor()),
    lambda x, a, y: getattr(
        ImageOps,
        a.choice(["autocontrast", "equalize", "invert", "grayscale", "mirror", "exif_transpose"]),
    )(x),
    lambda x, a, y: ImageOps.solarize(x, a.odd(a.uniform(0, 256))),
    lambda x, a, y: ImageOps.posterize(x, a.odd(a.randint(1, 8))),
    lambda x, a, y: ImageOps.expand(x, a.sides(), a.color()),
    lambda x, a, y: ImageOps.fit(x, a.size()),
    lambda x, a, y: a.choice([F, F2]).pad(
        x,
        a.sides(),
        a.choice([0, 255, a.color()]),
        a.choice(["constant", "edge", "reflect", "symmetric"]),
    ),
    lambda x, a, y: a.choice([F, F2]).adjust_hue(x, a.odd(a.uniform(-0.52, 0.52))),
    lambda x, a, y: a.choice([F, F2]).rgb_to_grayscale(x, a.choice([1, 3, 3, 2])),
    lambda x, a, y: F.adjust_gamma(x, a.uniform(0.5, 2)),
    lambda x, a, y: (
        x.size,
        x.mode,
        x.format,
        dict(x.info),
        dict(x.getexif()),
        repr(type(x)),
        x.getbands(),
        getattr(x, "filename", None),
    ),
]
TENSOR_MAKERS = [
    lambda x, a, y: F.to_tensor(x),
    lambda x, a, y: F.pil_to_tensor(x),
    lambda x, a, y: F2.to_image(x),
    lambda x, a, y: tv_tensors.Mask(x),
]
OTHER_IMAGE_CALLS = [
    lambda x, a, y: np.array(x),
    lambda x, a, y: (array := np.asarray(x), array.flags.writeable),
    lambda x, a, y: x.convert(a.choice(["P", "1", "HSV", "F", "LA"])),
    lambda x, a, y: x.paste(y, (a.randint(-5, 20), 3)),
    lambda x, a, y: x.paste(a.color(), a.box(x.size)),
    lambda x, a, y: x.thumbnail(a.size()),
    lambda x, a, y: x.draft("L", (40, 40)),
    lambda x, a, y: x.putalpha(77),
    lambda x, a, y: x.resize(a.size(), reducing_gap=2),
    lambda x, a, y: x.filter(ImageFilter.EDGE_ENHANCE),
    lambda x, a, y: x.split()[0],
    lambda x, a, y: x.verify(),
    lambda x, a, y: x.close(),
    lambda x, a, y: (x == y, x != y, x.getpalette(), x.histogram(), x.getbbox()),
    lambda x, a, y: (hasattr(x, "n_frames"), hasattr(x, "layers"), hasattr(x, "to"), x.tell()),
    lambda x, a, y: a.choice([copy.copy, copy.deepcopy, lambda z: pickle.loads(pickle.dumps(z))])(
        x
    ),
    lambda x, a, y: Image.blend(x, a.choice([x, y, x.copy()]), a.factor()),
    lambda x, a, y: ImageDraw.Draw(x).line((0, 0, 30, 20), 1),
    lambda x, a, y: ImageOps.autocontrast(x, 2),
    lambda x, a, y: ImageOps.exif_transpose(x, in_place=True),
    lambda x, a, y: ImageStat.Stat(x).mean,
    lambda x, a, y: (x.save(file := io.BytesIO(), "PNG"), file.getvalue()),
    lambda x, a, y: (
        a.choice([F, F2])
        .gaussian_blur(x, [5, 3], [a.uniform(0.2, 2)])
        .point(lambda level: level // 8)
    ),
    lambda x, a, y: a.choice([set_info, poke, leave])(x),
    lambda x, a, y: enhance_after_change(x, a.factor()),
]


def into_buffer(x, a, y):
    size = (2, x.shape[0], x.shape[1] + a.choice([0, 3]), x.shape[2] + a.choice([0, 5]))
    buffer = a.choice(
        [x.new_zeros(size), x.new_full(size, 7), x.new_zeros(size, dtype=torch.float32)]
    )
    buffer[1, :, : x.shape[1], -x.shape[2] :].copy_(x)
    buffer[0, :, : x.shape[1], : x.shape[2]] += x
    return buffer


NOTED_TENSOR_CALLS = [
    lambda x, a, y: getattr(
        x,
        a.choice(
            ["add", "sub", "mul", "div", "__rsub__", "__rmul__", "__truediv__", "__gt__", "eq"]
        ),
    )(a.operand(x)),
    lambda x, a, y: (
        getattr(x, a.choice(["add_", "sub_", "mul_", "div_", "__iadd__", "__itruediv__"]))(
            a.operand(x)
        )
        is x
    ),
    lambda x, a, y: getattr(
        x,
        a.choice(
            [
                "float",
                "half",
                "bfloat16",
                "double",
                "long",
                "byte",
                "bool",
                "clone",
                "contiguous",
                "detach",
                "cpu",
                "squeeze",
                "zero_",
            ]
        ),
    )(),
    lambda x, a, y: x.to(a.odd(a.choice([torch.float32, torch.float16, torch.uint8, "cpu"]))),
    lambda x, a, y: x.to(memory_format=a.choice([torch.contiguous_format, torch.channels_last])),
    lambda x, a, y: x.contiguous(memory_format=torch.channels_last),
    lambda x, a, y: x.clamp(min=a.choice([0, 0.3]), max=a.choice([None, 0.8, 200])),
    lambda x, a, y: a.choice([F, F2]).normalize(
        x, a.odd([0.4, 0.5, 0.6][: a.choice([1, 3])]), a.odd([0.2]), a.random() < 0.4
    ),
    lambda x, a, y: F2.to_dtype(x, a.choice([torch.float32, torch.uint8]), True),
    lambda x, a, y: F.convert_image_dtype(x, torch.float32),
    lambda x, a, y: x[a.region(x)],
    lambda x, a, y: x.__setitem__(a.region(x), a.operand(x)),
    lambda x, a, y: x.__setitem__(index := a.region(x), torch.rand(x[index].shape) * 99),
    lambda x, a, y: x.__setitem__(..., x.flip(-1)),
    lambda x, a, y: x.flip(a.odd(a.choice([-1, -2, 0, [-1, -2], [-1, -1]]))),
    lambda x, a, y: x.unsqueeze(a.odd(a.choice([0, 0, 1, -1]))),
    lambda x, a, y: x.squeeze(a.choice([0, 1, -1])),
    lambda x, a, y: a.choice([torch.stack, torch.cat])(
        [x, a.choice([x, y, x.flip(-2), torch.ones_like(x)])], a.choice([0, 0, 0, 1])
    ),
    lambda x, a, y: list(x)[-1],
    lambda x, a, y: torch.nn.functional.pad(
        x, a.odd(a.choice([(1, 2), (0, 3, 4, 0), (0, 0), (-1, 2)])), value=a.choice([None, 0, 1.5])
    ),
    lambda x, a, y: F2.resize(
        x,
        a.size(),
        a.choice([InterpolationMode.BILINEAR, InterpolationMode.BICUBIC]),
        antialias=True,
    ),
    lambda x, a, y: F2.resized_crop(
        x,
        a.randrange(3),
        a.randrange(3),
        x.shape[-2] - a.choice([0, 3]),
        x.shape[-1] - a.choice([0, 3]),
        [40, 30],
        antialias=True,
    ),
    lambda x, a, y: a.choice([F, F2]).hflip(x),
    lambda x, a, y: a.choice([tv_tensors.Image, F2.to_image, torch.as_tensor])(x),
    lambda x, a, y: x.as_subclass(torch.Tensor),
    lambda x, a, y: (
        x.shape,
        x.dtype,
        x.stride(),
        x.device,
        x.is_contiguous(),
        type(x).__name__,
        type(x) in (list, torch.Tensor),
        len(x),
    ),
    into_buffer,
]
OTHER_TENSOR_CALLS = [
    lambda x, a, y: x.numpy().__setitem__(0, 1),
    lambda x, a, y: (x.max().item(), repr(x), np.array(x)),
    lambda x, a, y: x.transpose(-1, -2),
    lambda x, a, y: x.unsqueeze_(0).shape,
    lambda x, a, y: x + y,
    lambda x, a, y: y.copy_(x) is y,
    lambda x, a, y: torch.as_tensor(x, dtype=torch.float64),
    lambda x, a, y: torch.ones(2).as_subclass(type(x)) * 2,
    lambda x, a, y: F.to_pil_image(x),
    lambda x, a, y: F2.adjust_brightness(x, 1.2),
    lambda x, a, y: F2.erase(x, 1, 2, 5, 4, torch.tensor(1)),
    lambda x, a, y: F2.resize(x, [20, 30], InterpolationMode.NEAREST),
    lambda x, a, y: a.choice([copy.copy, copy.deepcopy, lambda z: pickle.loads(pickle.dumps(z))])(
        x
    ),
]


class RandomCalls:
    """A sample is what each call has given or raised, and then all objects as they are left."""

    def __init__(self, root, first, count):
        self.paths, self.first, self.count = sorted(root.iterdir()), first, count

    def __len__(self):
        return self.count

    def open(self, a):
        path = a.choice([*self.paths, *self.paths[:2] * 6])
        way = a.randrange(6)
        if way < 3:
            return Image.open(a.choice([path, str(path)]))
        with open(path, "rb") if way == 3 else io.BytesIO(path.read_bytes()) as file:
            image = Image.open(file)
            if a.random() < 0.95:
                image.load()
        return image

    def call(self, a, held):
        x = held[-1] if a.random() < 0.8 else a.choice(held)
        is_image = isinstance(x, Image.Image)
        y = a.choice([each for each in held if isinstance(each, Image.Image) == is_image])
        if is_image:
            (calls,) = a.choices([NOTED_IMAGE_CALLS, TENSOR_MAKERS, OTHER_IMAGE_CALLS], [7, 2, 1])
        else:
            (calls,) = a.choices([NOTED_TENSOR_CALLS, OTHER_TENSOR_CALLS], [9, 1])
        self.last = a.choice(calls)
        return self.last(x, a, y)

    def __getitem__(self, index):
        a = Arguments(self.first + index)
        held, log = [], []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for _ in range(a.randint(2, 12)):
                self.last = self.open
                try:
                    result = self.call(a, held) if held and a.random() < 0.95 else self.open(a)
                except Exception as error:
                    result = type(error).__name__
                is_held = isinstance(result, Image.Image | torch.Tensor)
                held += [result] * is_held
                log.append((self.last.__code__.co_firstlineno, None if is_held else result))
            return log, [self.ending(each, a) for each in held]

    def ending(self, value, a):
        if not isinstance(value, Image.Image):
            return value
        try:
            return F.pil_to_tensor(value) if a.random() < 0.7 else value.copy()
        except Exception as error:
            return type(error).__name__
