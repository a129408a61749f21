"""Trains for two epochs, predicts, and resumes within the second. It knows nothing of Stoker."""

import sys
from pathlib import Path

import datasets
import torch
import transformers

from support.files import paths_in
from support.ranks import digest, report
from support.recording import AUGMENT

root, scratch = sys.argv[1:]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def forward(self, pixel_values, labels):
        if self.training:
            steps.append({"indices": labels.tolist(), "digest": digest(pixel_values)})
        return {"loss": self.layer(pixel_values.mean((2, 3))).sum(), "logits": labels.float()}


def augment(columns):
    images = [AUGMENT(image.convert("RGB")) for image in columns["image"]]
    return {"pixel_values": images, "labels": columns["number"]}


def trainer(folder):
    arguments = transformers.TrainingArguments(
        f"{scratch}/{folder}",
        use_cpu=True,
        ddp_backend="gloo",
        num_train_epochs=2,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=3,
        save_steps=7,
        dataloader_num_workers=1,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to=[],
    )
    return transformers.Trainer(Model(), arguments, train_dataset=dataset)


paths = list(map(str, paths_in(Path(root))))
dataset = datasets.Dataset.from_dict({"image": paths, "number": range(len(paths))})
dataset = dataset.cast_column("image", datasets.Image()).with_transform(augment)

steps = whole = []
first = trainer("whole")
first.train()
predicted = first.predict(dataset).predictions.tolist()
steps = resumed = []
trainer("resumed").train(f"{scratch}/whole/checkpoint-7")
report(first.args.process_index, whole=whole, resumed=resumed, predicted=predicted)
first.accelerator.end_training()
