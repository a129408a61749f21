"""A recorded loader keeps the loader's promises."""

import itertools
import json
import threading

import numpy as np
import psutil
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import functional as F

import stoker
from support.batches import interleaved, rows
from support.files import paths_in, public_data
from support.processes import daemons, has_ended, python, run, wait_until
from support.recording import (
    AUGMENT,
    Files,
    assert_as_in_python,
    augmented,
    demands_of,
    outlines,
)
from support.storage import calls, storage

pytestmark = pytest.mark.filterwarnings("error:this loader")


@pytest.mark.parametrize("cache", ["none", "index", "encoded", "packed", "auto"])
def test_every_cache_level_gives_the_same_and_spares_what_it_should(photos, tmp_path, cache):
    with daemons(**storage(log=tmp_path / "log")) as service:
        assert_as_in_python(lambda: Files(photos), epochs=3, cache=cache, service=service.name)
        assert service.status()["samples_decoded"] == 3 * 22
    # The first batch is also checked against Pillow.
    opens = min(calls(tmp_path / "log", "open").values())
    assert opens == (3 if cache in ("none", "index") else 1)


def test_a_validation_transforms_result_is_cached_and_not_the_whole_image(photos, service):
    transform = T.Compose([T.Resize(32), T.CenterCrop(24), T.ToTensor()])
    load = lambda path: transform(Image.open(path).convert("RGB"))  # noqa: E731
    loader = stoker.DataLoader(Files(photos, load), 22, service=service.name)
    first = outlines(loader)
    assert outlines(loader) == first
    assert 0 < service.status()["cache"]["pixel_bytes"] < 22 * 170 * 188


@pytest.mark.parametrize(
    "context",
    [
        "fork",
        pytest.param("spawn", marks=pytest.mark.slow),
        pytest.param("forkserver", marks=pytest.mark.slow),
    ],
)
def test_workers_of_any_kind_record_for_their_loaders_daemon(photos, service, context):
    arguments = {"num_workers": 2, "multiprocessing_context": context, "persistent_workers": True}
    loader = stoker.DataLoader(Files(photos), 4, seed=1, service=service.name, **arguments)
    expected = stoker.DataLoader(Files(photos), 4, seed=1, execution="python")
    assert outlines(loader, 2) == outlines(expected, 2)
    assert service.status()["samples_decoded"] == 2 * 22


def test_training_resumes_on_another_world_size(photos):
    def loader(rank, world_size, **more):
        return stoker.DataLoader(
            Files(photos), 2, True, rank=rank, world_size=world_size, seed=4, **more
        )

    whole = rows(loader(0, 1, execution="python"))
    first = loader(1, 3)
    list(itertools.islice(first, 2))
    resumed = [loader(rank, 2) for rank in range(2)]
    for each in resumed:
        each.load_state_dict(first.state_dict())
    assert interleaved(map(rows, resumed)) == whole[12:]


def test_replicas_get_the_same_batches_from_one_decode(photos, service):
    ranks = [
        stoker.DataLoader(
            Files(photos), 4, True, rank=rank, world_size=2, replicas=2, service=service.name
        )
        for rank in range(2)
    ]
    for one, other in zip(*ranks, strict=True):
        assert torch.equal(one[0], other[0])
    assert service.status()["samples_decoded"] == 22


def test_daemons_lend_each_other_the_files(photos, tmp_path):
    with daemons(ranks=2, **storage(log=tmp_path / "log")) as service:
        loaders = [
            stoker.DataLoader(
                Files(photos),
                11,
                True,
                rank=rank,
                world_size=2,
                cache="encoded",
                service=service.name,
            )
            for rank in range(2)
        ]
        for loader in loaders:
            outlines(loader, 8)
        # A file that is checked against Pillow is also read by the daemon that is asked.
        assert 22 <= calls(tmp_path / "log", "open").total() < 30
        assert all(status["peers"]["files_borrowed"] > 0 for status in service.statuses())


def private_daemons():
    return [child for child in psutil.Process().children() if "--private" in child.cmdline()]


@pytest.mark.parametrize(
    "load", [augmented, lambda path: np.array(Image.open(path).resize((9, 9)))]
)
def test_batches_go_on_after_the_daemon_is_killed(photos, load):
    expected = outlines(stoker.DataLoader(Files(photos, load), 2, seed=1, execution="python"))
    batches = iter(stoker.DataLoader(Files(photos, load), 2, seed=1, num_workers=2))
    held = [next(batches), next(batches)]
    (daemon,) = private_daemons()
    daemon.kill()
    wait_until(lambda: has_ended(daemon))
    with pytest.warns(UserWarning, match="it is started again"):
        held += batches
    assert outlines(held) == expected
    assert len(private_daemons()) == 1


def test_a_peek_within_a_pass_leaves_it_alone(photos):
    loader = stoker.DataLoader(Files(photos), 4, seed=1, num_workers=1)
    held = []
    for batch in loader:
        held.append(batch)
        if len(held) == 2:
            next(iter(loader))
    assert outlines(held) == outlines(
        stoker.DataLoader(Files(photos), 4, seed=1, execution="python")
    )


def test_batches_lie_in_the_ring(photos):
    load = lambda path: F.to_tensor(Image.open(path).resize((128, 128)))  # noqa: E731
    images, _ = next(iter(stoker.DataLoader(Files(photos, load), 4, num_workers=1)))
    with open("/proc/self/maps") as maps:
        rings = [line.split()[0].split("-") for line in maps if "stoker-ring" in line]
    assert any(int(begin, 16) <= images.data_ptr() < int(end, 16) for begin, end in rings)


@pytest.mark.parametrize(
    "arguments",
    [{"dtype": torch.bfloat16, "channels_last": True}, {"output": "numpy"}, {"batch_size": None}],
)
def test_the_loaders_arguments_apply(photos, arguments):
    assert demands_of(assert_as_in_python(lambda: Files(photos), **arguments)) == []


def test_torchvisions_blur_stays_within_a_level(photos):
    def load(path):
        image = Image.open(path).resize((60, 50))
        return F.pil_to_tensor(F.hflip(T.GaussianBlur(9)(image)))

    (ours, _), (theirs, _) = (
        next(iter(loader := stoker.DataLoader(Files(photos, load), 22, execution=execution)))
        for execution in ("recorded", "python")
    )
    assert (ours.int() - theirs).abs().max() <= 1
    assert demands_of(stoker.DataLoader(loader.dataset, 4)) == []


def test_other_threads_and_the_trainer_get_pillows_own_images(photos):
    kinds = set()

    def look():
        with Image.open(paths_in(photos)[0]) as image:
            kinds.add(type(image.convert("L")) is Image.Image)

    def load(path):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        return augmented(path)

    code = Image.open.__code__, F.to_tensor.__code__, Image.OPEN["JPEG"]
    for _ in stoker.DataLoader(Files(photos, load), 8, execution="recorded"):
        look()
        assert code == (Image.open.__code__, F.to_tensor.__code__, Image.OPEN["JPEG"])
    assert kinds == {True}


def test_anothers_hook_on_open_still_acts(photos, monkeypatch):
    original = Image.open
    monkeypatch.setattr(Image, "open", lambda path: ImageOps.mirror(original(path)))
    assert demands_of(assert_as_in_python(lambda: Files(photos))) == []


def test_a_pillow_that_computes_otherwise_ends_recording(photos, monkeypatch):
    def load(path):
        return F.to_tensor(ImageEnhance.Color(Image.open(path).resize((20, 20))).enhance(1.3))

    blend = Image.core.blend
    monkeypatch.setattr(Image.core, "blend", lambda one, other, _: blend(one, other, 0.5))
    expected = outlines(stoker.DataLoader(Files(photos, load), 4, execution="python"))
    loader = stoker.DataLoader(Files(photos, load), 4, num_workers=2)
    with pytest.warns(
        UserWarning, match="differ from those of the installed.*saturation"
    ) as caught:
        assert outlines(loader) == expected
    assert (len(caught), loader.explain().execution) == (1, "python")


WITHOUT_A_DAEMON = """
    loader = stoker.DataLoader(list(range(22)), 4, True, seed=1, num_workers=1)
    print([batch.tolist() for batch in loader], json.dumps(loader.state_dict()), sep="\\n")
    print(loader.explain().reasons[-1])
"""


@pytest.mark.slow
def test_without_a_daemon_python_makes_the_same_batches():
    result = run(*python(WITHOUT_A_DAEMON, torch=True), STOKER_DAEMON="/nowhere")
    assert result.stderr.count("no daemon can be started") == 1
    loader = stoker.DataLoader(list(range(22)), 4, True, seed=1, execution="python")
    assert result.stdout.splitlines() == [
        str([batch.tolist() for batch in loader]),
        json.dumps(loader.state_dict()),
        "not recorded because no daemon can be started",
    ]


@pytest.mark.slow
def test_a_pretrained_model_gives_equal_logits():
    import timm

    photographs = public_data("photos")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    dataset = timm.data.ImageDataset(str(photographs), transform=transform)
    with torch.inference_mode():
        ours, theirs = (
            torch.cat([model(images) for images, _ in loader])
            for loader in (
                stoker.DataLoader(dataset, 25, execution="recorded"),
                torch.utils.data.DataLoader(dataset, 25),
            )
        )
    assert len(set(ours.argmax(1).tolist())) > 50
    assert torch.equal(ours, theirs)


def test_pillow_decodes_what_the_daemon_cannot_for_a_translated_dataset(tmp_path, photos):
    def loader(root, **more):
        dataset = torch.utils.data.Subset(datasets.ImageFolder(root, AUGMENT), range(6)[::-1])
        return stoker.DataLoader(dataset, 3, seed=1, execution="native", **more)

    for kind, folder in (("GIF", "gifs"), ("PNG", "pngs")):
        (tmp_path / folder / "class").mkdir(parents=True)
        for number, path in enumerate(paths_in(photos)[:6]):
            image = Image.open(path).quantize()
            image.save(tmp_path / folder / f"class/{number}.jpg", kind if number % 3 else "PNG")
    expected = outlines(loader(tmp_path / "pngs"), 2)
    assert outlines(loader(tmp_path / "gifs"), 2) == expected
    assert outlines(loader(tmp_path / "gifs", on_error="skip"), 2) == expected


@pytest.mark.slow
def test_pillow_decodes_a_huge_image_if_its_limit_is_lifted(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    (tmp_path / "class").mkdir()
    image = Image.new("1", (14_000, 13_000))
    image.paste(1, (0, 0, 7_000, 13_000))
    image.save(tmp_path / "class/huge.png")
    dataset = datasets.ImageFolder(tmp_path, T.Compose([T.CenterCrop(4), T.PILToTensor()]))
    ((images, _),) = stoker.DataLoader(dataset, execution="native")
    assert images[0, 0].tolist() == [[255, 255, 0, 0]] * 4
