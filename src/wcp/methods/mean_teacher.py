"""Mean Teacher (Tarvainen and Valpola, 2017): agree with an average of your own weights."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wcp.methods.base import Batch, Task
from wcp.methods.pi import Pi


class MeanTeacher(Pi):
    """The teacher's decay is `early_decay` during the ramp, while the student changes fast."""

    def __init__(
        self, task: Task, decay: float = 0.999, early_decay: float = 0.99, **pi: Any
    ) -> None:
        super().__init__(task, **pi)
        self.decay, self.early_decay = decay, early_decay
        self.teacher = copy.deepcopy(task.model).requires_grad_(False)

    def regularizer(self, model: nn.Module, batch: Batch) -> Tensor:
        with torch.no_grad():
            target = self.predict(self.teacher, batch.views[1])
        return F.mse_loss(self.predict(model, batch.views[0]), target)

    @torch.no_grad()
    def after_step(self, model: nn.Module, progress: float) -> None:
        decay = self.early_decay if progress < self.ramp else self.decay
        torch._foreach_lerp_(list(self.teacher.parameters()), list(model.parameters()), 1 - decay)
