"""The Python package's GPU export, on the CUDA double."""

import pytest

from support.processes import BUILD, lacking, python, run

CONSUMER = """
    import ctypes
    from ctypes import c_void_p as pointer

    gpu = ctypes.CDLL(stoker._core.__file__)
    gpu.double_begin.restype = ctypes.pythonapi.PyCapsule_GetPointer.restype = pointer
    stream = gpu.double_begin()

    data = stoker.ImageFolder(sys.argv[1], T.Compose([T.Resize((33, 35)), T.ToTensor()]))
    settings = {"batch_size": 2, "dtype": "float16", "channels_last": True}
    on_host = stoker.DataLoader(data, **settings)
    host = [images.transpose(0, 2, 3, 1).tobytes() for images, _ in on_host]
    versioned, announced = sys.argv[2] == "True", stream if sys.argv[3] == "True" else -1
    name, offset = (b"dltensor_versioned", 32) if versioned else (b"dltensor", 0)
    seen = []
    for images, _ in stoker.DataLoader(data, device="cuda:1", **settings):
        assert images.__dlpack_device__() == (2, 1)
        capsule = images.__dlpack__(stream=announced, max_version=(1, 0) if versioned else None)
        managed = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), name)
        seen.append(ctypes.create_string_buffer(len(host[len(seen)])))
        size = ctypes.c_size_t(len(seen[-1]))
        gpu.double_read(seen[-1], pointer.from_address(managed + offset), size, pointer(stream))
    gpu.double_drain()
    print([buffer.raw for buffer in seen] == host)
"""


@pytest.mark.parametrize(("versioned", "waits"), [(False, True), (True, True), (True, False)])
def test_the_consumers_stream_waits_unless_it_declines(folder, versioned, waits):
    package = BUILD / "python-double"
    if not package.exists():
        lacking("this build has no CUDA")
    command = python(CONSUMER, folder, versioned, waits)
    assert run(*command, PYTHONPATH=package).stdout == f"{waits}\n"


# torch has no GPU here, so this takes a recorded batch's arrays below the loader.
RECORDED = """
    import ctypes, torch
    from ctypes import c_void_p as pointer
    from PIL import Image
    from torchvision.transforms import functional as F
    from stoker._recording.findings import Mode

    gpu = ctypes.CDLL(stoker._core.__file__)
    gpu.double_begin.restype = pointer
    stream = gpu.double_begin()

    paths = stoker.ImageFolder(sys.argv[1]).samples

    def make(step):
        images = [Image.open(path).resize((30 + step, 21)) for path, _ in paths[step : step + 3]]
        scaled = torch.stack([F.to_tensor(image) * 2 - 1 for image in images])
        gray = torch.stack([F.to_tensor(image.convert("L")) for image in images])
        apart = torch.stack([F.to_tensor(image) * at for at, image in enumerate(images)])
        return scaled.half().contiguous(memory_format=torch.channels_last), gray, apart

    loader = stoker.DataLoader([0], device="cuda:1", output="dlpack")
    driver = loader._driver
    recorder = driver.python.setup(loader._present_arguments(), driver.engine).new_recorder([0])
    epoch = stoker._core.PythonEpoch(driver.engine, None, False)
    steps = [0, 0, 1, 1]
    for step in steps:
        _, pending, _ = recorder.record(lambda: make(step), Mode.RECORDED)
        attached = pending.attachment.release() if pending.attachment else (-1, 0)
        epoch.submit(pending.programs, *attached)
    for step in steps:
        for array, expected in zip(epoch.next(stream, None)[0].values(), make(step), strict=True):
            dtype = getattr(torch, array.dtype)
            found = torch.empty_strided(array.shape, array._strides, dtype=dtype)
            size = ctypes.c_size_t(found.nbytes)
            addresses = pointer(found.data_ptr()), pointer(array._address)
            gpu.double_read(*addresses, size, pointer(stream))
            gpu.double_drain()
            assert (found.dtype, found.stride()) == (expected.dtype, expected.stride())
            assert torch.equal(found, expected)
    print("equal")
"""


def test_recorded_batches_are_finished_on_the_gpu(folder):
    package = BUILD / "python-double"
    if not package.exists():
        lacking("this build has no CUDA")
    assert run(*python(RECORDED, folder, torch=True), PYTHONPATH=package).stdout == "equal\n"
