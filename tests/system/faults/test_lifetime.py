"""Promise 6: a batch is the user's for as long as they hold it."""

import gc

import psutil
import torch

import stoker
from support.batches import AUGMENT_LARGE, rows
from support.processes import daemons, python, run


def make(folder, **arguments):
    data = stoker.ImageFolder(folder, AUGMENT_LARGE)
    return stoker.DataLoader(data, 2, True, seed=0, **arguments)


def test_a_list_of_all_batches(folder):
    loader = make(folder)
    assert rows(list(loader)) == rows(make(folder))
    assert loader.stats()["host_copies"] > 0


def test_a_plain_loop_copies_no_image_even_if_labels_are_kept(folder):
    loader = make(folder)
    labels = [labels for _, labels in loader]
    assert len(labels) == 19
    assert loader.stats()["host_copies"] == 0


def test_views_outlive_their_batch_and_their_loader(folder):
    kept = []
    with make(folder) as loader:
        for step, (images, _) in enumerate(loader):
            view = images[0, 1, 5:] if step % 2 else images.numpy()[0]
            kept.append((view, torch.as_tensor(view).clone()))
        rows(loader)
    del loader, images
    gc.collect()
    assert all(torch.equal(torch.as_tensor(view), copy) for view, copy in kept)


def test_writing_to_a_batch_harms_no_other(folder):
    found = []
    for batch in make(folder):
        found += rows([batch])
        batch[0].zero_()
    assert found == rows(make(folder))


def test_a_batch_and_its_pass_outlive_a_killed_daemon(folder):
    with daemons() as first:
        walk = iter(make(folder, service=first.name))
        held = [next(walk), next(walk)]
        first.process.kill()
    with daemons(name=first.name):
        rest = rows(walk)
    assert rows(held) + rest == rows(make(folder))


def test_a_forked_child_keeps_a_batch_that_its_parent_drops(folder):
    script = """
        steps = T.Compose([T.RandomResizedCrop(96), T.ToTensor()])
        loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1], steps), 2, True)
        walk = iter(loader)
        images = next(walk)[0]
        copy = images.copy()
        hear, tell = os.pipe()
        if (child := os.fork()) == 0:
            os.read(hear, 1)
            assert (images == copy).all()
            assert sum(len(labels) for _, labels in loader) == 37
            sys.exit()
        del images
        assert sum(len(labels) for _, labels in walk) == 35
        os.write(tell, b"x")
        assert os.waitpid(child, 0)[1] == 0
        print(sum(len(labels) for _, labels in loader))
    """
    assert run(*python(script, folder)).stdout == "37\n"


def test_abandoned_passes_and_loaders_leak_nothing(folder):
    process = psutil.Process()
    loader = make(folder)

    def usage_after(passes):
        for _ in range(passes):
            next(iter(loader))
        for _ in range(passes // 20):
            next(iter(make(folder)))
        gc.collect()
        rings = [m for m in process.memory_maps(grouped=False) if "stoker-ring" in m.path]
        return process.num_fds(), process.num_threads(), len(rings)

    before = usage_after(20)
    assert usage_after(400) == before
    assert len(rows(loader)) == 37
