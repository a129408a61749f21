"""Writes small, whole inputs for each fuzzer into a folder of its name."""

import io
import itertools
from pathlib import Path

import numpy as np
from PIL import Image

from support.files import picture, write_idx
from support.processes import ROOT
from support.shards import write_tar
from support.wire import HELLO, encoded


def jpeg():
    kinds = itertools.product(["RGB", "L"], [0, 1, 2], [False, True], [0, 2], [(19, 11), (120, 72)])
    for number, (mode, subsampling, optimize, restart, size) in enumerate(kinds):
        file = io.BytesIO()
        saving = {
            "subsampling": subsampling,
            "optimize": optimize,
            "restart_marker_blocks": restart,
        }
        picture(number, *size).convert(mode).save(file, "JPEG", quality=100 - number % 40, **saving)
        # The fuzzer's choices lie behind the image, so that changing them does not harm it.
        yield file.getvalue() + bytes(range(number, number + 64))


def image():
    exif = Image.Exif()
    exif[0x0112] = 6
    modes = {
        "BMP": "1 P RGB RGBA",
        "PPM": "1 L RGB",
        "PNG": "P RGBA",
        "TIFF": "1 P RGB CMYK I F",
        "AVIF": "RGB RGBA",
    }
    for name, listed in (modes | {"WEBP": "RGB", "JPEG": "RGB", "GIF": "P L"}).items():
        for mode in listed.split():
            file = io.BytesIO()
            picture(0, 9, 5).convert(mode).save(file, name, exif=exif)
            yield file.getvalue()
            if (name, mode) == ("BMP", "P"):
                runs = b"\x03\x01\x00\x03\x01\x02\x03\x00\x00\x00\x00\x02\x01\x01\x00\x01"
                yield file.getvalue()[:30] + b"\x01" + file.getvalue()[31:-60] + runs
    yield from (b"P1 2 1 0 1", b"P2 # note\n2 1 999 5 999", b"P3 1 1 7 1 2 3")


def listed():
    Path("listed").mkdir(exist_ok=True)
    Path("listed/a.jpg").touch()
    yield from (b"a.jpg 1\nb c.png 2\n", b',path,label\r\n0,"a.jpg","x ""y"""\r\n', b"a.jpg\n")
    yield from (b"\xef\xbb\xbfsep=;\na.jpg;1,5;2\n;;\n", b"label\tfile\ncat\ta.jpg\n")
    yield rb'{"f": "a.jpg", "label": [1, NaN], "t": "\ud83d\ude00\n", "x": {"y": [null]}}'
    yield b'[{"f": "a.jpg", "label": ["cat", "dog"]},\n {"f": "a.jpg", "label": []}]'


def dataset():
    for values in (np.zeros((2, 3, 3, 3), "u1"), np.ones((2, 3), ">c8", "F"), np.arange(9)):
        file = io.BytesIO()
        np.save(file, values)
        yield file.getvalue()
    yield np.array([20240520, 1, 8, *[0] * 257], "<i4").tobytes()
    for suffix in ("", ".gz"):
        yield write_idx(Path("scratch" + suffix), np.zeros((2, 3, 3))).read_bytes()
    for name, label in (("cls", "3"), ("txt", "text"), ("json", '{"label": [1, 0.5]}')):
        yield write_tar(Path("scratch"), {"a.jpg": b"x", f"a.{name}": label}).read_bytes()[:3072]
    members = {"a.json": '{"label": 1}', "a.txt": "text", "a.jpg": b"x", "b.png": b"y"}
    yield write_tar(Path("scratch"), members).read_bytes()[:5120]


def frame():
    for step in (
        "resize { shorter_side: 7 max_size: 9 }",
        "random_crop { size { width: 5 height: 20 } pad_if_needed: true padding { mode: EDGE } }",
        "random_resized_crop { size { width: 5 height: 4 } min_ratio: 1 max_ratio: 2 }",
        "color_jitter { hue { max: 0.1 } contrast { max: 2 } }",
        "gaussian_blur { kernel { width: 3 height: 5 } sigma { min: 1 max: 2 } }",
        "random_rotation { degrees { max: 99 } expand: true warp { center: [1, 2] } }",
        "random_affine { shear_x { max: 9 } warp { interpolation: NEAREST } }",
        "rand_augment { operations: 3 bins: 31 }",
        "erase { scale { max: 1 } ratio { min: 1 max: 2 } values: 3 }",
        "choice { weights: 1 branches { transforms { grayscale { channels: 1 } } } }",
    ):
        yield HELLO + encoded(f"open {{ pipeline {{ transforms {{ {step} }} }} }}")
    for operation in (
        "crop { left: 1 top: 2 width: 5 height: 4 }",
        "flip: VERTICAL",
        "resize { size { width: 20 height: 3 } interpolation: BICUBIC }",
        "resize { size { width: 7 height: 30 } interpolation: LANCZOS "
        "arithmetic: PILLOW_HEIGHT_FIRST box: [0.5, 1, 9, 8] }",
        "resize { size { width: 4 height: 4 } arithmetic: TORCH }",
        "box_blur { radius_x: 1.5 radius_y: 20 is_gaussian: true }",
        "alpha: ADD } operations { alpha: MULTIPLY } operations { alpha: DROP",
        "pad { left: 30 bottom: 2 mode: REFLECT fill: 7 }",
        "warp { size { width: 9 height: 9 } matrix: [1, 0.5, 2, 0, 1, -3] fill: [1, 2, 3] }",
        "blur { kernel { width: 3 height: 5 } sigma: 1 }",
        "paint { box { width: 2 height: 3 } fill: 9 }",
        *("contrast: 1.5", "sharpness: 2", "hue: 0.1", "grayscale: 1", "equalize {}"),
    ):
        erased = "branches { erasure { box { width: 1 height: 1 } } } branches {}"
        chain = f"chain {{ operations {{ {operation} }} {erased} }}"
        program = f'{{ inputs {{ source {{ location: "/a" }} {chain} fixed_operations: 1 }} }}'
        yield encoded(f"render {{ program {program} finish {{ dtype: FLOAT16 }} }}")
        yield encoded(f"submit {{ rows {program} rows {program} }}")
    for part in (
        'tensors { has_images: true tensors { shape: [1, 1, 1, 3] data: "abc" } }',
        r'files { paths: "a\0b\0" labels: [1, 2] }',
    ):
        yield encoded(f"describe {{ content {{ parts {{ {part} }} chosen: 0 }} }}")
        mix = "dataset { mix { weights: 1 length: 5 } }"
        yield encoded(f"describe {{ {mix} content {{ parts {{ {part} }} }} }}")


def xml():
    entries = "<Contents><Key>a%20b+c&amp;</Key></Contents><CommonPrefixes><Prefix>d/</Prefix>"
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
    page = f"<EncodingType>url</EncodingType>{entries}</CommonPrefixes>{more}<Name/>"
    yield f'<?xml version="1.0"?><ListBucketResult xmlns="x">{page}</ListBucketResult>'.encode()
    yield b"<Error><!-- a --><Code>NoSuchKey</Code><Message><![CDATA[<]]>&#x41;</Message></Error>"


def aws():
    yield b"[default]\nregion = eu-1\ns3 =\n  addressing_style = path\nendpoint_url=http://h:1/\n"
    yield b"\xef\xbb\xbf[profile 'lab'] # a\r\nservices: s\r\n[services s]\r\ns3=\r\n a=x"


def url():
    yield from (b"s3://bucket/a b/c.tar\nd.jpg", b"https://host:1/a%20/?b=c#d\n../e f")
    yield from (b"http://[::1]/a?X-Amz-Signature=b\nc", b"http://user:word@host\na")


def disk():
    data, keys = sorted((ROOT / "tests/formats/disk-cache-1").iterdir())
    yield bytes([keys.stat().st_size // 16]) + keys.read_bytes() + data.read_bytes()


for target, seeds in {
    "jpeg": jpeg,
    "image": image,
    "list": listed,
    "dataset": dataset,
    "frame": frame,
    "xml": xml,
    "aws": aws,
    "url": url,
    "disk": disk,
}.items():
    Path(target).mkdir(exist_ok=True)
    for number, seed in enumerate(seeds()):
        Path(target, f"seed-{number}").write_bytes(seed)
