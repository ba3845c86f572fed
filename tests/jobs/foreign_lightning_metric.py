"""Training with Lightning. With --fault, rank 0 alone logs a synchronized metric in one epoch."""

import sys
import time
from datetime import timedelta

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def on_train_epoch_end(self):
        if self.current_epoch == 1 and (self.global_rank == 0 or "--fault" not in sys.argv):
            self.log("norm", self.layer.weight.norm(), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


strategy = DDPStrategy(timeout=timedelta(seconds=60))
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_epochs=3)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=4))  # <- cause
# A thread of gloo may still need the GIL to free a tensor; docs/internals/testing.md has the race.
time.sleep(0.5)
