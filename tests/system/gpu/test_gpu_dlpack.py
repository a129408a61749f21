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
