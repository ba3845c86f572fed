"""Average a token loss over the ranks; once, all of one rank's labels are masked."""

from datetime import timedelta

import torch
import torch.distributed as dist

MASKED = -100

dist.init_process_group("gloo", timeout=timedelta(seconds=30))
head = torch.nn.Linear(16, 10)
optimizer = torch.optim.SGD(head.parameters(), lr=0.01)

for step in range(10):
    labels = torch.randint(10, (12,))
    labels[: 12 if dist.get_rank() == 2 and step == 6 else 4] = MASKED
    loss = torch.nn.functional.cross_entropy(head(torch.randn(12, 16)), labels)
    mean_loss = loss.detach() / dist.get_world_size()
    dist.all_reduce(mean_loss)  # <- cause
    if not mean_loss.isfinite():
        raise FloatingPointError(f"the loss diverged in step {step}")
    loss.backward()
    optimizer.step()
dist.destroy_process_group()
