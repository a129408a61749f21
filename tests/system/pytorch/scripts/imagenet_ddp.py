"""ImageNet's recipe with validation, with the loader's class as its one variable."""

import importlib
import json
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DistributedSampler, Subset
from torchvision import datasets, transforms

DataLoader = importlib.import_module(sys.argv[1]).DataLoader
dist.init_process_group("gloo")
finish = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
augment = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
train = datasets.ImageFolder(sys.argv[2], transforms.Compose(augment + finish))
frame = [transforms.Resize(256), transforms.CenterCrop(224)]
validation = datasets.ImageFolder(sys.argv[2], transforms.Compose(frame + finish))
train_sampler = DistributedSampler(train)
validation_sampler = DistributedSampler(validation, shuffle=False, drop_last=True)
loaders = [
    DataLoader(train, 4, shuffle=False, num_workers=2, pin_memory=True, sampler=train_sampler),
    DataLoader(validation, 4, shuffle=False, num_workers=2, sampler=validation_sampler),
]
covered = len(loaders[1].sampler) * dist.get_world_size()
rest = Subset(loaders[1].dataset, range(covered, len(loaders[1].dataset)))
loaders.append(DataLoader(rest, batch_size=4, shuffle=False, num_workers=2))

model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, len(train.classes)))
)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
trained, validated = [], []
for epoch in range(2):
    train_sampler.set_epoch(epoch)
    for images, target in loaders[0]:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), target).backward()
        optimizer.step()
        trained += target.tolist()
    for loader in loaders[1:]:
        for images, target in loader:
            validated += (images.mean((1, 2, 3)) + 10 * target).tolist()
native = [getattr(loader, "native", None) for loader in loaders]
report = {"rank": dist.get_rank(), "native": native, "trained": trained, "validated": validated}
sys.stdout.write(json.dumps(report) + "\n")
dist.destroy_process_group()
