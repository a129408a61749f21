"""A sharded loader beside Accelerate, without prepare()."""

import json
import sys

import torch
from accelerate import Accelerator

import stoker

accelerator = Accelerator(cpu=True)
dataset = torch.utils.data.TensorDataset(torch.arange(21))
loader = stoker.DataLoader(dataset, 4, shuffle=True, distributed=True, device=accelerator.device)
accelerator.register_for_checkpointing(loader)
batches = iter(loader)
seen = [next(batches)]
accelerator.save_state(sys.argv[1])
accelerator.wait_for_everyone()
next(batches)
accelerator.load_state(sys.argv[1])
seen += loader
gathered = [accelerator.gather(batch[0])[accelerator.gather(batch.valid)] for batch in seen]
report = {"rank": accelerator.process_index, "gathered": torch.cat(gathered).tolist()}
sys.stdout.write(json.dumps(report) + "\n")
accelerator.end_training()
