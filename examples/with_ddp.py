"""torchrun --nproc-per-node 2 examples/with_ddp.py"""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from own_loop import batches, network, report

import wcp

dist.init_process_group("gloo")
model, regularizer = torch.nn.parallel.DistributedDataParallel(network()), wcp.WCPLoss(balance=1.0)
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
for x, y, x_any in batches(seed=dist.get_rank()):
    # The supervised pass goes through the wrapper, which then averages both gradients.
    loss = F.cross_entropy(model(x), y) + regularizer(model, x_any)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
if dist.get_rank() == 0:
    report(model.module)
dist.destroy_process_group()
