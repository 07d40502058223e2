"""WCP under Hugging Face Accelerate: python or accelerate launch examples/with_accelerate.py"""

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from own_loop import batches, network, report

import wcp

accelerator = Accelerator()
model = network()
regularizer = wcp.WCPLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
model, optimizer = accelerator.prepare(model, optimizer)
for batch in batches(seed=accelerator.process_index):
    x, y, x_any = (part.to(accelerator.device) for part in batch)
    with accelerator.autocast():
        loss = F.cross_entropy(model(x), y) + regularizer(model, x_any)
    optimizer.zero_grad()
    accelerator.backward(loss)
    optimizer.step()
if accelerator.is_main_process:
    report(accelerator.unwrap_model(model))
