"""What Python does on the way to a GPU. Tensors on the meta device stand in for those on one."""

import pytest
import torch

import stoker


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
@pytest.mark.parametrize("is_iterable", [False, True])
def test_only_tensors_on_the_host_are_pinned(monkeypatch, is_iterable):
    pinned = []

    def pin_memory(tensor, *_):
        if not tensor.is_cpu:
            raise RuntimeError("only dense CPU tensors can be pinned")
        pinned.append(tensor.tolist())
        return tensor

    samples = [{"there": torch.zeros(2, device="meta"), "here": number} for number in range(4)]
    stream = type(
        "Stream", (torch.utils.data.IterableDataset,), {"__iter__": lambda _: iter(samples)}
    )
    loader = stoker.DataLoader(stream() if is_iterable else samples, 2, pin_memory=True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin_memory)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    assert [batch["there"].is_meta for batch in loader] == [True, True]
    assert pinned == [[0, 1], [2, 3]]


@pytest.mark.slow
def test_lightning_copies_a_batch_without_blocking_as_it_does_a_list(folder, monkeypatch):
    from lightning.fabric.utilities import move_data_to_device

    batch = next(iter(stoker.DataLoader(stoker.ImageFolder(folder))))
    calls, to = [], torch.Tensor.to

    def noting(tensor, *args, **kwargs):
        calls.append(kwargs.get("non_blocking", False))
        return to(tensor, *args, **kwargs)

    monkeypatch.setattr(torch.Tensor, "to", noting)
    for device in ("meta", "cpu"):
        moved = move_data_to_device(batch, torch.device(device))
        move_data_to_device(list(batch), torch.device(device))
        assert moved.valid is batch.valid
    batch.to("meta")
    assert calls == [True] * 4 + [False] * 6
