import inspect
import pickle

import numpy as np
import pytest
import torch
from torch.utils import _pytree

import stoker
from stoker import transforms as T
from support.processes import python, run


@pytest.fixture
def data(folder):
    return stoker.ImageFolder(folder, T.Compose([T.Resize((96, 96)), T.ToTensor()]))


def test_it_takes_torchs_arguments_in_torchs_order():
    theirs = list(inspect.signature(torch.utils.data.DataLoader).parameters.values())
    ours = list(inspect.signature(stoker.DataLoader).parameters.values())[: len(theirs)]
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in theirs
    ]


def test_it_is_a_torch_loader_with_its_arguments_as_attributes(data):
    given = {"batch_size": 4, "num_workers": 10, "persistent_workers": True, "cache": "index"}
    given |= {"prefetch_factor": 3, "dtype": torch.float16, "rank": 1, "world_size": 2}
    loader = stoker.DataLoader(data, **given)
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert {name: getattr(loader, name) for name in given} == given
    assert all(hasattr(loader, name) for name in inspect.signature(stoker.DataLoader).parameters)
    assert loader.native


def test_a_batch_keeps_its_rows_when_it_is_moved_mapped_or_pickled(data):
    batch = next(iter(stoker.DataLoader(data, 4, True)))
    half = batch.to("cpu", torch.float16, memory_format=torch.channels_last)
    assert [array.dtype for array in half] == [torch.float16, torch.int64]
    assert [array.dtype for array in batch.to(half[0])] == [torch.float16, torch.int64]
    for copy in (half, _pytree.tree_map(torch.clone, batch), pickle.loads(pickle.dumps(batch))):
        assert isinstance(copy, list)
        assert copy.indices.equal(batch.indices)
        assert copy.valid.equal(batch.valid)


def test_batch_transform(data):
    loader = stoker.DataLoader(data, 4, batch_transform=lambda batch: (batch[0], batch[1] + 7))
    batch = next(iter(loader))
    assert (batch[1].tolist(), batch.indices.tolist()) == ([7] * 4, [0, 1, 2, 3])


def test_stats(data):
    with stoker.DataLoader(data, 10) as loader:
        list(loader)
    stats = loader.stats()
    assert (stats["batches"], stats["samples"], stats["skipped"]) == (4, 37, 0)
    assert stats["wait_seconds"] > 0
    with pytest.raises(stoker.ConfigError, match="closed"):
        iter(loader)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_pin_memory_without_a_gpu_warns_and_works(data):
    with pytest.warns(UserWarning, match="pin_memory has no effect"):
        assert len(list(stoker.DataLoader(data, 10, pin_memory=True))) == 4


@pytest.mark.parametrize("channels_last", [False, True])
def test_numpy_and_both_dlpack_capsules(data, channels_last):
    def first(output):
        return next(iter(stoker.DataLoader(data, 4, output=output, channels_last=channels_last)))[0]

    expected, shared = first("torch"), first("dlpack")
    assert np.array_equal(first("numpy"), expected)
    assert first("numpy").flags.writeable
    assert (shared.shape, shared.dtype) == ((4, 3, 96, 96), "float32")
    for version, name in [(None, '"dltensor"'), ((1, 1), '"dltensor_versioned"')]:
        capsule = shared.__dlpack__(max_version=version)
        assert name in repr(capsule)
        tensor = torch.from_dlpack(capsule)
        assert tensor.equal(expected)
        assert tensor.data_ptr() % 256 == 0
    with pytest.raises(BufferError):
        shared.__dlpack__(dl_device=(2, 0))


def test_numpy_batches_outlive_their_loader(data):
    with stoker.DataLoader(data, 2, output="numpy") as loader:
        kept = [images[1:] for images, _ in loader]
    expected = [images[1:] for images, _ in stoker.DataLoader(data, 2)]
    assert np.array_equal(np.concatenate(kept), torch.cat(expected))


@pytest.mark.slow
def test_too_old_a_torch_is_named():
    script = """
        import torch
        torch.__version__ = type(torch.__version__)("2.3.1")
        stoker.DataLoader
    """
    result = run(*python(script, torch=True), check=False)
    assert "Stoker needs PyTorch 2.4 or later, and this is 2.3.1" in result.stderr


def test_an_unused_capsule_gives_its_slot_back(data):
    loader = stoker.DataLoader(data, 2, output="dlpack")
    for images, _ in loader:
        images.__dlpack__()
    assert loader.stats()["host_copies"] == 0


@pytest.mark.slow
def test_jax_takes_batches_where_torch_is_not_installed(data):
    script = """
        import jax.numpy as jnp
        data = stoker.ImageFolder(sys.argv[1], T.Compose([T.Resize((96, 96)), T.ToTensor()]))
        plain = next(iter(stoker.DataLoader(data, 4)))[0]
        shared = next(iter(stoker.DataLoader(data, 4, output="dlpack", dtype=jnp.bfloat16)))[0]
        images = jnp.from_dlpack(shared)
        print(type(plain).__name__, images.dtype, (images == plain.astype(jnp.bfloat16)).all())
    """
    assert run(*python(script, data.root), JAX_PLATFORMS="cpu").stdout == "ndarray bfloat16 True\n"


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({}, "SequentialSampler"),
        ({"shuffle": True}, "RandomSampler"),
        ({"distributed": True}, "DistributedSampler"),
    ],
)
def test_its_sampler_tells_frameworks_how_it_samples(data, arguments, kind):
    sampler = stoker.DataLoader(data, **arguments).sampler
    assert isinstance(sampler, getattr(torch.utils.data, kind))
    assert sorted(sampler) == list(range(37))
