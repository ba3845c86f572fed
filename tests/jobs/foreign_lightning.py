"""Training with Lightning, whose rank 0 starts the others. The argument is the rank that fails."""

import sys
import time

import lightning
import torch

import ranktrace


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        ranktrace.step(self.global_step)
        if self.global_step == 3 and self.global_rank == int(sys.argv[1]):
            batch = batch[:, 1:]
        return self.layer(batch).square().mean()  # <- cause

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, barebones=True)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=4))
# A thread of gloo may still need the GIL to free a tensor; docs/internals/testing.md has the race.
time.sleep(0.5)
