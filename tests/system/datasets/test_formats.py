"""Each format gives Pillow's pixels, whatever the file is called."""

import io
import itertools
import warnings

import numpy as np
import pytest
from PIL import Image, ImageOps

import stoker
from support.files import folder_of, picture, public_data
from support.pixels import planes
from support.processes import run

pytestmark = pytest.mark.filterwarnings("ignore:.* has 16-bit or 32-bit gray")

SAVINGS = [
    *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")],
    *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")],
    *[("PPM", mode, {}) for mode in ("1", "L", "RGB", "I;16")],
    *[("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16")],
    *[("TIFF", mode, {"compression": way}) for mode in "IF" for way in ("raw", "tiff_deflate")],
    *[("GIF", mode, {"interlace": way}) for mode in ("1", "L", "P") for way in (False, True)],
    ("GIF", "P", {"transparency": 3, "save_all": True, "append_images": [picture(9, 37, 23)]}),
    *[("AVIF", mode, {}) for mode in ("L", "RGB", "RGBA")],
    *[("AVIF", "RGB", {"subsampling": way}) for way in ("4:4:4", "4:2:2")],
    ("AVIF", "RGB", {"range": "limited"}),
    ("AVIF", "RGB", {"save_all": True, "append_images": [picture(9, 37, 23)]}),
    *[("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "tiff_deflate", "packbits")],
    ("TIFF", "RGB", {"compression": "jpeg"}),
    ("TIFF", "RGB", {"big_tiff": True}),
    ("TIFF", "1", {"compression": "group4"}),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {}),
    ("WEBP", "RGBA", {"lossless": True}),
    ("WEBP", "RGB", {"save_all": True, "append_images": [picture(9, 37, 23)]}),
    ("JPEG", "CMYK", {}),
    ("JPEG", "RGB", {"progressive": True}),
    ("MPO", "RGB", {"save_all": True, "append_images": [picture(9, 37, 23)]}),
]


def saved(path, format_name, mode, saving):
    image = picture(1, 37, 23)
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 2)
    if mode in ("I", "F"):
        levels = np.asarray(image.convert("L")) * 1.7 - 50
        image = Image.fromarray(levels.astype(np.int32 if mode == "I" else np.float32))
    image = image.convert(mode)
    if mode.endswith("A"):
        image.putalpha(picture(2, 37, 23).convert("L"))
    image.save(path, format_name, **saving)
    return path


def pillows(path, mode):
    """None if Pillow refuses the file."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return planes(image.convert(mode))
    except (OSError, SyntaxError, ValueError):
        return None


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_what_pillow_writes_is_read_as_pillow_reads_it_under_any_name(tmp_path, mode):
    files = [saved(tmp_path / str(number), *saving) for number, saving in enumerate(SAVINGS)]
    dataset = stoker.ImageFolder(folder_of(tmp_path / "set", *files), mode=mode)
    for sample, file in enumerate(files):
        assert np.array_equal(dataset[sample][0], pillows(file, mode)), SAVINGS[sample]


def test_a_file_cut_anywhere_is_refused_by_name_or_gives_its_whole_pixels(tmp_path):
    files, wholes = [], []
    for number, saving in enumerate(SAVINGS):
        whole = saved(tmp_path / str(number), *saving)
        content = whole.read_bytes()
        for size in (3, 20, len(content) // 3, len(content) - 40):
            files.append(tmp_path / f"{number}-{size}")
            files[-1].write_bytes(content[:size])
            wholes.append(whole)
    dataset = stoker.ImageFolder(folder_of(tmp_path / "set", *files))
    refusals = []
    for sample, whole in enumerate(wholes):
        try:
            assert np.array_equal(dataset[sample][0], pillows(whole, "RGB")), files[sample]
        except stoker.SampleError as error:
            refusals.append(f"{sample:05}.jpg" in str(error))
    assert all(refusals)
    assert len(refusals) > 0.9 * len(files)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_corpus_gives_pillows_pixels(tmp_path, mode):
    suffixes = (".jpg", ".jpeg", ".mpo", ".png", ".bmp", ".webp")
    files = sorted(path for path in public_data("corpus").rglob("*") if path.suffix in suffixes)
    dataset = stoker.ImageFolder(folder_of(tmp_path, *files), mode=mode)
    wrong = []
    for sample, file in enumerate(files):
        expected = pillows(file, mode)
        try:
            found = dataset[sample][0]
        except stoker.SampleError as error:
            if expected is not None and "lossless" not in file.parent.name + file.name:
                wrong.append(f"{file}: {error}")
            continue
        if expected is not None and not np.array_equal(found, expected):
            wrong.append(str(file))
    assert len(files) > 300
    assert wrong == []


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("depth", [8, 10, 12])
def test_each_layout_and_matrix_of_avif(tmp_path, mode, depth):
    files, random = [], np.random.default_rng(depth)
    layouts = itertools.product((400, 420, 422, 444), (1, 4, 6, 9), ("full", "limited"))
    for sampling, matrix, levels in [*layouts, (444, 0, "full")]:
        noise = random.integers(0, 256, (*random.integers(1, 12, 2), len(mode)), np.uint8)
        Image.fromarray(noise).save(tmp_path / "noise.png")
        files.append(tmp_path / f"{sampling}-{matrix}-{levels}.avif")
        options = "-s", 10, "-d", depth, "-y", sampling, "-r", levels, "--cicp", f"1/13/{matrix}"
        run("avifenc", *options, tmp_path / "noise.png", files[-1])
    dataset = stoker.ImageFolder(folder_of(tmp_path / "set", *files))
    wrong = [
        file.name
        for (image, _), file in zip(dataset, files, strict=True)
        if not np.array_equal(image, pillows(file, "RGB"))
    ]
    assert wrong == []


def test_gifs_that_pillow_does_not_write(tmp_path):
    picture(0, 9, 7).save(tmp_path / "plain", "GIF", transparency=5)
    content = (tmp_path / "plain").read_bytes()
    frame = content.index(b",\0\0\0\0\x09\0\x07\0")
    files = [tmp_path / "within", tmp_path / "beyond"]
    for file, screen in zip(files, (b"\x14\0\x10\0", content[6:10]), strict=True):
        moved = content[10 : frame + 1] + b"\x03\0\x02\0" + content[frame + 5 :]
        file.write_bytes(content[:6] + screen + moved)
    files += tmp_path / "stray byte", tmp_path / "no end"
    files[2].write_bytes(content[:frame] + b"\0" + content[frame:])
    files[3].write_bytes(content[:-2])
    dataset = stoker.ImageFolder(folder_of(tmp_path / "set", *files))
    for sample, file in enumerate(files):
        assert np.array_equal(dataset[sample][0], pillows(file, "RGB"))


def test_only_an_image_folder_leaves_gif_and_avif_out_as_torchvision_does(tmp_path):
    (tmp_path / "class").mkdir()
    for suffix in ("gif", "AVIF", "png"):
        picture(0).save(tmp_path / f"class/a.{suffix}")
    assert (len(stoker.ImageFolder(tmp_path)), len(stoker.Images(tmp_path))) == (1, 3)


def test_a_format_that_is_not_read_is_named(tmp_path):
    picture(0).save(tmp_path / "a", "JPEG2000")
    with pytest.raises(stoker.SampleError, match=r"00000\.jpg: it is a JPEG 2000 file"):
        stoker.ImageFolder(folder_of(tmp_path / "set", tmp_path / "a"))[0]


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_exif_rotation_is_opt_in(tmp_path, format_name):
    files = [tmp_path / str(tag) for tag in range(10)]
    for tag, file in enumerate(files):
        exif = Image.Exif()
        exif[0x0112] = tag
        picture(tag, 37, 23).save(file, format_name, exif=exif)
    root = folder_of(tmp_path / "set", *files)
    plain, upright = stoker.ImageFolder(root), stoker.ImageFolder(root, exif_transpose=True)
    for _ in range(2):
        for sample, file in enumerate(files):
            assert np.array_equal(plain[sample][0], pillows(file, "RGB")), sample
            turned = ImageOps.exif_transpose(Image.open(io.BytesIO(file.read_bytes())))
            assert np.array_equal(upright[sample][0], planes(turned.convert("RGB"))), sample
