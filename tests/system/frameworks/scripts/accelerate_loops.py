"""Accelerate with torch's loader, under install(), and with Stoker's loader given to prepare()."""

import shutil
import sys
import warnings
from pathlib import Path

import torch
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from accelerate.utils import set_seed
from torch.utils.data import DataLoader, DistributedSampler, SubsetRandomSampler
from torchvision import datasets

import stoker
from support.ranks import digest, report
from support.recording import AUGMENT, Files

root, scratch = Path(sys.argv[1]), sys.argv[2]
warnings.filterwarnings("error", message="each of the job's")


def train(accelerator, loader, describe):
    model = torch.nn.Linear(1, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
    steps = []
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch[0].float().mean()[None]).sum())
            optimizer.step()
        steps.append(describe(batch) | {"syncs": accelerator.sync_gradients})
    return steps


def run(make_loader, describe, **configuration):
    set_seed(0)
    accelerator = Accelerator(
        cpu=True,
        gradient_accumulation_steps=3,
        dataloader_config=DataLoaderConfiguration(**configuration),
    )
    loader, evaluation = accelerator.prepare(make_loader(True), make_loader(False))
    epochs = [train(accelerator, loader, describe) for _ in range(3)]
    gathered = [
        accelerator.gather_for_metrics(torch.tensor(describe(batch)["indices"]))
        for batch in evaluation
    ]

    set_seed(0)
    resumed = accelerator.prepare(make_loader(True))
    resumed.set_epoch(1)
    rest = skip_first_batches(resumed, 2)
    return {
        "length": [len(loader), len(rest)],
        "epochs": epochs,
        "gathered": torch.cat(gathered).tolist(),
        "resumed": [[describe(batch) for batch in each] for each in (rest, resumed)],
    }


def torchs(shuffle):
    return DataLoader(Files(root), 4, shuffle, num_workers=1)


def of_torchs(batch):
    return {"indices": batch[1].tolist(), "digest": digest(batch)}


def of_stokers(batch):
    assert batch[0].dtype == torch.bfloat16
    assert batch[1].eq(-1).all()
    return {
        "indices": batch.indices.tolist(),
        "valid": batch.valid.tolist(),
        "digest": digest(batch[0]),
    }


def stokers(dataset, sharding):
    def make(shuffle):
        return stoker.DataLoader(
            dataset,
            4,
            dtype=torch.bfloat16,
            batch_transform=lambda batch: [batch[0], torch.full_like(batch[1], -1)],
            **sharding(shuffle),
        )

    return make


def with_checkpoint(make_loader):
    accelerator = Accelerator(
        cpu=True, dataloader_config=DataLoaderConfiguration(use_stateful_dataloader=True)
    )
    loader, seen = accelerator.prepare(make_loader(True)), []
    # Accelerate has all ranks write the loader's state to one file at once, which can garble it.
    folders = [Path(scratch, name) for name in ("0", "1")]
    own = folders[accelerator.process_index]
    list(loader)
    for step, batch in enumerate(loader):
        seen.append(of_stokers(batch))
        if step == 1:
            accelerator.save_state(own)
    seen += map(of_stokers, loader)
    accelerator.wait_for_everyone()
    if own != folders[0]:
        shutil.copy(folders[0] / "dl_state_dict.bin", own)
    accelerator.wait_for_everyone()
    accelerator.free_memory()
    loader = accelerator.prepare(make_loader(True))
    accelerator.load_state(own)
    return seen[2:], [of_stokers(batch) for _ in range(2) for batch in loader]


def dispatched():
    configuration = DataLoaderConfiguration(dispatch_batches=True)
    loader = Accelerator(cpu=True, dataloader_config=configuration).prepare(
        stoker.DataLoader(Files(root), 4)
    )
    rest = skip_first_batches(loader, 2)
    try:
        refuses = not loader.state_dict()
    except stoker.ConfigError:
        refuses = True
    indices = {
        name: [batch[1].tolist() for batch in each]
        for name, each in (("rest", rest), ("whole", loader))
    }
    return indices | {"length": len(rest), "refuses": refuses}


results = {"torch": run(torchs, of_torchs, use_seedable_sampler=True)}
stoker.install()
results["installed"] = run(torchs, of_torchs, use_seedable_sampler=True)
stoker.uninstall()

folder = datasets.ImageFolder(root, AUGMENT)
unsharded = stokers(folder, lambda shuffle: {"shuffle": shuffle})
results["native"] = run(unsharded, of_stokers)
results["seedable"] = run(unsharded, of_stokers, use_seedable_sampler=True)
results["recorded"] = run(stokers(Files(root), lambda s: {"shuffle": s}), of_stokers)
results["distributed"] = run(
    stokers(folder, lambda s: {"shuffle": s, "distributed": True}), of_stokers
)
results["sampler"] = run(
    stokers(folder, lambda s: {"sampler": DistributedSampler(folder, shuffle=s)}), of_stokers
)
subset = stokers(folder, lambda _: {"sampler": SubsetRandomSampler(range(37))})
results["checkpoints"] = [with_checkpoint(unsharded), with_checkpoint(subset)]
results["torchs seeds"] = with_checkpoint(
    stokers(folder, lambda s: {"shuffle": s, "seed": "torch"})
)
results["dispatched"] = dispatched()
accelerator = Accelerator(cpu=True)
replicated = stoker.DataLoader(folder, 4, True, distributed=True, replicas=2)
results["replicas"] = [batch.indices.tolist() for batch in accelerator.prepare(replicated)]
report(accelerator.process_index, **results)
accelerator.end_training()
