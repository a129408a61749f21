"""Two epochs on two processes, with a checkpoint every four steps. It may resume from one."""

import json
import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torchvision import datasets, transforms

import stoker


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3 * 8 * 8, 3)
        self.steps = []

    def training_step(self, batch, _):
        images, labels = batch
        assert (images.dtype, self.trainer.train_dataloader.device) == (torch.bfloat16, "cpu")
        self.steps.append([self.current_epoch, batch.indices.tolist(), images.sum().item()])
        return torch.nn.functional.cross_entropy(self.layer(images.float().flatten(1)), labels)

    def validation_step(self, batch, _):
        self.log(
            "valid rows", batch.valid.sum().float(), reduce_fx="sum", sync_dist=True, batch_size=1
        )

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


lightning.seed_everything(0)
transform = transforms.Compose([transforms.RandomResizedCrop(8), transforms.ToTensor()])
dataset = datasets.ImageFolder(sys.argv[1], transform)
train = stoker.DataLoader(
    dataset, 3, shuffle=True, num_workers=2, device="cpu", dtype=torch.bfloat16
)
saver = ModelCheckpoint(sys.argv[2], "{step}", every_n_train_steps=4, save_top_k=-1)
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=2,
    callbacks=[saver],
    logger=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
model = Model()
trainer.fit(model, train, stoker.DataLoader(dataset, 5), ckpt_path=(sys.argv[3:] or [None])[0])
report = {"rank": trainer.global_rank, "steps": model.steps}
sys.stdout.write(
    json.dumps(report | {"valid": trainer.callback_metrics["valid rows"].item()}) + "\n"
)
