"""The usual Slurm script, with the loader's class as its one variable."""

import importlib
import json
import os
import sys

import torch
import torch.distributed as dist
import torchvision
from torch import nn
from torchvision import transforms

DataLoader = importlib.import_module(sys.argv[1]).DataLoader
rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
dist.init_process_group("gloo", f"file://{sys.argv[3]}", rank=rank, world_size=size)
gpu = torch.device("cuda" if torch.cuda.is_available() else "cpu")

transform = transforms.Compose([transforms.Resize((300, 300)), transforms.ToTensor()])
dataset = torchvision.datasets.MNIST(sys.argv[2], train=True, transform=transform)
sampler = torch.utils.data.distributed.DistributedSampler(dataset, size, rank, shuffle=True)
loader = DataLoader(
    dataset=dataset,
    batch_size=128,
    shuffle=False,
    drop_last=True,
    num_workers=10,
    persistent_workers=True,
    pin_memory=True,
    prefetch_factor=2,
    sampler=sampler,
)

torch.manual_seed(0)
layers = nn.Sequential(nn.AvgPool2d(10), nn.Flatten(), nn.Linear(900, 10))
model = nn.parallel.DistributedDataParallel(layers.to(gpu))
optimizer = torch.optim.SGD(model.parameters(), 0.02)
losses = []
for epoch in range(2):
    sampler.set_epoch(epoch)
    for images, labels in loader:
        images, labels = images.to(gpu, non_blocking=True), labels.to(gpu, non_blocking=True)
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
print(json.dumps({"rank": rank, "native": getattr(loader, "native", None), "losses": losses}))
dist.barrier()
dist.destroy_process_group()
