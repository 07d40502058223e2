"""WCP under DistributedDataParallel: torchrun --nproc-per-node 2 examples/with_ddp.py"""

import torch
import torch.distributed as dist

# Imported after the group is made, this would keep gloo's threads alive, to abort at exit.
import torch.distributed.nn
import torch.nn.functional as F
from own_loop import batches, network, report

import wcp


def train(model):
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    regularizer = wcp.WCPLoss()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for x, y, x_any in batches(seed=dist.get_rank()):
        # The supervised pass goes through the wrapper, which then averages both gradients.
        loss = F.cross_entropy(wrapped(x), y) + regularizer(wrapped, x_any)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


dist.init_process_group("gloo")
model = network()
train(model)
if dist.get_rank() == 0:
    report(model)
dist.destroy_process_group()
