"""WCP in a LightningModule."""

import lightning
import torch
import torch.nn.functional as F
from own_loop import batches, network, report

import wcp


class SemiSupervised(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = network()
        self.regularizer = wcp.WCPLoss()

    def training_step(self, batch):
        x, y, x_any = batch
        return F.cross_entropy(self.model(x), y) + self.regularizer(self.model, x_any)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-3)


module = SemiSupervised()
trainer = lightning.Trainer(max_epochs=1, barebones=True)
trainer.fit(module, batches())
report(module.model)
