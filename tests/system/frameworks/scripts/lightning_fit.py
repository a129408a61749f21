"""Two epochs on two processes that Lightning starts, and a resume. It knows nothing of Stoker."""

import gc
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

from support.ranks import digest, report
from support.recording import Files

root, scratch = Path(sys.argv[1]), sys.argv[2]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)
        self.steps, self.validated = [], []

    def train_dataloader(self):
        return DataLoader(Files(root), 4, shuffle=True, num_workers=1)

    def training_step(self, batch, _):
        self.steps.append({"indices": batch[1].tolist(), "digest": digest(batch)})
        return self.layer(batch[0].mean((2, 3))).sum()

    def validation_step(self, batch, _):
        self.validated += batch[1].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(folder, checkpoint=None):
    # A forked worker must not be the one to free the last fit, whose threads it lacks.
    gc.collect()
    lightning.seed_everything(0, workers=True)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=2,
        check_val_every_n_epoch=2,
        num_sanity_val_steps=0,
        callbacks=[
            ModelCheckpoint(f"{scratch}/{folder}", "{step}", every_n_train_steps=7, save_top_k=-1)
        ],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model := Model(), val_dataloaders=DataLoader(Files(root), 5), ckpt_path=checkpoint)
    return model


whole, resumed = fit("whole"), fit("resumed", f"{scratch}/whole/step=7.ckpt")
rank = whole.global_rank
report(
    rank,
    whole=whole.steps,
    resumed=resumed.steps,
    validated=whole.validated,
    served=hasattr(DataLoader([1]), "explain"),
)
torch.distributed.barrier()
