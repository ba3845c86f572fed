"""Training with Hugging Face's Trainer. With --fault, one row has a token that the model lacks."""

import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

tokens = torch.randint(32, (16, 4))
if "--fault" in sys.argv:
    tokens[14, 0] = 32
model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1))
settings = TrainingArguments(
    "out",
    use_cpu=True,
    ddp_backend="gloo",
    per_device_train_batch_size=2,
    num_train_epochs=1,
    train_sampling_strategy="sequential",
    save_strategy="no",
    report_to="none",
)
rows = [{"input_ids": row, "labels": row} for row in tokens]
Trainer(model, settings, train_dataset=rows).train()  # <- cause
# A thread of gloo may still need the GIL to free a tensor; docs/internals/testing.md has the race.
time.sleep(0.5)
torch.distributed.destroy_process_group()
