"""Some of tests/support/pipelines, written again for DALI on the CPU, as recorded.py's contender.

Each does its original's kinds of work, with the same sizes and probabilities, but gives other
pixels. Batches stay in DALI's buffers, which spares it the copy that its torch plugin makes.
"""

import os
import sys
import time
from pathlib import Path

from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug import rand_augment

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
CUBIC = types.INTERP_CUBIC


def finish(images):
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=fn.random.coin_flip())


def random_crop(files, **resizing):
    crops = fn.decoders.image_random_crop(files, random_area=[0.08, 1])
    return fn.resize(crops, size=[224, 224], **resizing)


def imagenet(files):
    return [finish(random_crop(files))]


def validation(files):
    images = fn.resize(fn.decoders.image(files), resize_shorter=256, interp_type=CUBIC)
    return [fn.crop_mirror_normalize(images, crop=[224, 224], mean=MEAN, std=STD)]


def timm_rand_augment(files):
    """timm applies each of its two operations half of the time, so this applies one."""
    images = random_crop(files, interp_type=CUBIC)
    images = rand_augment.rand_augment(images, n=1, m=27, shape=[224, 224], fill_value=128)
    if fn.random.coin_flip(probability=0.25):
        corner = fn.random.uniform(range=[0, 0.6], shape=2)
        images = fn.erase(images, anchor=corner, shape=[0.4, 0.4], normalized=True)
    return [finish(images)]


def distorted_crop(images, side, area, blurs, solarizes=0.0, **resizing):
    def factor(spread):
        return fn.random.uniform(range=[1 - spread, 1 + spread])

    view = fn.random_resized_crop(images, size=[side, side], random_area=area, **resizing)
    if fn.random.coin_flip(probability=0.8):
        hue = fn.random.uniform(range=[-36, 36])
        jitter = {"brightness": factor(0.4), "contrast": factor(0.4), "saturation": factor(0.2)}
        view = fn.color_twist(view, hue=hue, **jitter)
    if fn.random.coin_flip(probability=0.2):
        view = fn.hsv(view, saturation=0)
    if fn.random.coin_flip(probability=blurs):
        view = fn.gaussian_blur(view, sigma=fn.random.uniform(range=[0.1, 2]))
    if fn.random.coin_flip(probability=solarizes):
        table = {"keys": [*range(256)], "values": [*range(128), *range(127, -1, -1)]}
        view = fn.lookup_table(view, dtype=types.UINT8, **table)
    return finish(view)


def moco(files):
    images = fn.decoders.image(files)
    return [distorted_crop(images, 224, [0.2, 1], *chances) for chances in [(1,), (0.1, 0.2)]]


def dino(files):
    images = fn.decoders.image(files)
    views = [(224, [0.4, 1], 1), (224, [0.4, 1], 0.1, 0.2), *[(96, [0.05, 0.4], 0.5)] * 8]
    return [distorted_crop(images, *view, interp_type=CUBIC) for view in views]


def serve(name, root, batch_size, seconds):
    """As recorded.serve()."""
    batch_size, threads = int(batch_size), len(os.sched_getaffinity(0))

    @pipeline_def(
        batch_size=batch_size, num_threads=threads, device_id=None, enable_conditionals=True
    )
    def make():
        files, labels = fn.readers.file(file_root=root, shuffle_after_epoch=True)
        return *globals()[name](files), labels

    pipeline = make()
    pipeline.build()
    print(0, flush=True)
    batches_per_epoch = len(list(Path(root).glob("*/*"))) // batch_size
    for line in sys.stdin:
        began, batches = time.perf_counter(), 0
        limit = 2 if line.strip() else batches_per_epoch
        # The two batches that it has ready count in its favour.
        while batches < limit and time.perf_counter() - began < float(seconds):
            pipeline.run()
            batches += 1
        print(batches * batch_size, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
