"""The training loop."""

import copy
import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from wcp.common.errors import TrainingError
from wcp.common.progress import advance, log, metrics
from wcp.methods import Batch, Task, make_method
from wcp.training import ranks
from wcp.training.batches import Batches, TrainingSet
from wcp.training.checkpoints import Checkpoints
from wcp.training.compilation import Passes, compile_passes, has_users_code, repeats_its_operations
from wcp.training.muon import Muon
from wcp.training.recipe import Recipe
from wcp.training.runtime import Runtime, moved_to
from wcp.training.timing import LONGEST_WARM_START, Pace, seconds_per_call

_HISTORY_POINTS = 100
_NORM_BATCHES = 32


_LossAndGradients = tuple[Tensor, tuple[Tensor | None, ...]]


class Trainer:
    """Trains a model in place. The same seed, steps and thread count give the same weights.

    Parameters
    ----------
    model : nn.Module
        The network, which is moved to the runtime's device.
    data : TrainingSet
        What it learns from.
    recipe : Recipe
        The method, the batches and the schedule.
    runtime : Runtime
        The device and the precision.
    seed : int
        What every step's randomness is derived from.

    Attributes
    ----------
    done : int
        The steps that have been taken.
    history : list of dict
        The step, the mean loss and the learning rate at up to a hundred points.
    notes : dict
        Whatever the caller wants kept in checkpoints.
    """

    def __init__(
        self, model: nn.Module, data: TrainingSet, recipe: Recipe, runtime: Runtime, seed: int
    ) -> None:
        self.model = moved_to(runtime.device, model).train()
        self.recipe = recipe
        self.runtime = runtime
        self.seed = seed
        task = Task(
            model, len(data.inputs), class_prior=data.class_prior, divergence=data.divergence
        )
        self.method = make_method(recipe.method, task, recipe.method_settings).to(runtime.device)
        self.feed(data)

        self.weights: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        decay = recipe.schedule.weight_decay
        self.optimizer = torch.optim.AdamW(self.weights, weight_decay=decay, fused=True)
        kernels = [weight for weight in self.weights if recipe.schedule.muon and weight.ndim == 4]
        self.muon = Muon(kernels, runtime.bfloat16)
        # A method that takes no unlabeled data has nothing to wait for.
        labels = len(data.labeled[0]) if self.method.views else 0
        self._full_warm_start = recipe.warm_start_steps(labels)
        self.average = [p.detach().clone() for p in self.weights if recipe.schedule.averaged]
        self.done = 0
        self.history: list[dict[str, float]] = []
        self.notes: dict[str, Any] = {}
        self.compiles = runtime.compiles(self.steps)
        self._compiled: Passes | None = None

    @property
    def steps(self) -> int:
        """The steps of the whole schedule."""
        return self.recipe.schedule.steps

    @property
    def warm_start_steps(self) -> int:
        """The first steps, which learn from the labels alone."""
        return min(self._full_warm_start, int(LONGEST_WARM_START * self.steps))

    def feed(self, data: TrainingSet) -> None:
        """Draw the coming batches from `data`."""
        self.data = data
        self.batches = Batches(data, self.recipe, self.method.views, self.runtime.device, self.seed)

    def passes(self, batch: Batch) -> _LossAndGradients:
        """Run the method's forward and backward passes."""
        return self._differentiated(self.method, batch)

    def _differentiated(
        self, objective: Callable[[nn.Module, Batch], Tensor], batch: Batch
    ) -> _LossAndGradients:
        with self.runtime.autocast():
            loss = objective(self.model, batch)
        return loss.detach(), torch.autograd.grad(loss, self.weights, allow_unused=True)

    def compile(self, backend: str = "inductor") -> None:
        """Compile the passes. The trial runs that this takes leave no trace in the model."""
        model_state = copy.deepcopy(self.model.state_dict())
        method_state = copy.deepcopy(self.method.state_dict())
        try:
            self._compiled = compile_passes(self.passes, self.batches.at(0, 0.0), backend)
        finally:
            self.model.load_state_dict(model_state)
            self.method.load_state_dict(method_state)

    def _compile_where_it_pays(self) -> None:
        if self._compiled is None and self.compiles and self._recordable():
            try:
                self.compile()
            except Exception as error:  # There may be no compiler, or a branch on a value.
                reason = str(error).strip().split("\n")[0]
                log.warning(f"Training uncompiled, because compiling failed: {reason}")
                self._compiled = self.passes

    def _recordable(self) -> bool:
        if not repeats_its_operations(self.method, self.batches.at(0, 0.0)):
            return False
        asked_for = self.runtime.compile is True
        return asked_for or not (has_users_code(self.model) or has_users_code(self.method))

    def step(self) -> Tensor:
        """Take one step, and give its loss. Nothing in it waits for the device."""
        schedule = self.recipe.schedule
        progress = min(1.0, self.done / self.steps)
        # Seeding each step afresh lets any step be repeated without stored generator states.
        self.runtime.reseed(self.seed, self.done, ranks.rank())
        with ranks.peers_alive():  # A steered loss exchanges its state.
            loss, gradients = self._next_passes()
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = None if gradient is None else _laid_out_like(weight, gradient)
        ranks.average([loss, *(w.grad for w in self.weights if w.grad is not None)])
        # Muon clears the gradients that it has used, so AdamW passes over those weights.
        self.muon.step(schedule.rate_at(progress), schedule.weight_decay)
        for group in self.optimizer.param_groups:
            group["lr"] = schedule.rate_at(progress)
            group["betas"] = (schedule.beta1_at(progress), 0.999)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.done += 1
        with torch.no_grad():
            self.method.after_step(self.model, progress)
            if self.average:
                horizon = max(1.0, min(self.done, schedule.averaged * self.steps))
                torch._foreach_lerp_(self.average, self.weights, 1 / horizon)
        return loss

    def _next_passes(self) -> _LossAndGradients:
        start = self.warm_start_steps
        if self.done < start:
            batch = self.batches.at(self.done, 0.0, labels_only=True)
            return self._differentiated(self.method.labeled_loss, batch)
        # The method's own schedule, such as its ramp, begins where the warm start ends.
        progress = min(1.0, (self.done - start) / (self.steps - start))
        return (self._compiled or self.passes)(self.batches.at(self.done, progress))

    def run(
        self, stage: str = "training", checkpoints: Checkpoints | None = None, until: float = 1.0
    ) -> None:
        """Train up to the share `until` of the schedule."""
        last = round(until * self.steps)
        record_every = math.ceil(self.steps / _HISTORY_POINTS)
        total_loss = torch.zeros((), device=self.runtime.device)
        unrecorded = 0
        self.model.train()
        with (
            self.runtime.seeded(),
            checkpoints.deferring_signals() if checkpoints else nullcontext(),
        ):
            if self.done < last:
                self._compile_where_it_pays()
            while self.done < last:
                total_loss += self.step()
                unrecorded += 1
                if self.done % record_every == 0 or self.done == last:
                    self._record(stage, total_loss.item() / unrecorded)
                    total_loss.zero_()
                    unrecorded = 0
                advance(stage, self.done, self.steps)
                if checkpoints and (checkpoints.stop_requested or checkpoints.due()):
                    checkpoints.save(stage, self.state_dict())
                    if checkpoints.stop_requested:
                        raise KeyboardInterrupt

    def _record(self, stage: str, loss: float) -> None:
        if not math.isfinite(loss):
            raise TrainingError(
                f"Training diverged by step {self.done}: the loss is {loss}. "
                "Look for extreme input values, or use smaller perturbations."
            )
        rate = self.optimizer.param_groups[0]["lr"]
        self.history.append({"step": self.done, "loss": loss, "rate": rate})
        metrics.info(stage, extra={"point": self.history[-1]})

    @torch.no_grad()
    def result(self) -> nn.Module:
        """Give a copy of the model as it stands, ready to predict."""
        model = copy.deepcopy(self.model)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        for weight, average in zip(trained, self.average, strict=False):
            weight.copy_(average)
        # BatchNorm's running statistics lag behind the weights, and may have seen only labels.
        batches = (self.batches.at(step, 1.0) for step in range(min(_NORM_BATCHES, self.steps)))
        with self.runtime.seeded(self.seed, "statistics", ranks.rank()), self.runtime.autocast():
            inputs = (batch.views[0] if batch.views else batch.inputs for batch in batches)
            torch.optim.swa_utils.update_bn(inputs, model)
        ranks.average([buffer for buffer in model.buffers() if buffer.is_floating_point()])
        return model.eval()

    def steps_until(self, deadline: float, share: float, timed_for: float) -> int:
        """Count the steps that fit in a `share` of the time to `deadline`.

        Real steps are timed for about `timed_for` seconds, so this trainer is then spent.
        """
        full = self.seconds_per_step(timed_for)
        warm_start = self._timed(0, timed_for / 4) if self.warm_start_steps else full
        seconds = (deadline - time.monotonic()) * share
        return ranks.agreed(Pace(full, warm_start).steps_in(seconds, self._full_warm_start))

    def seconds_per_step(self, budget: float) -> float:
        """Time about `budget` seconds of real steps, after which this trainer is spent."""
        return self._timed(self.warm_start_steps, budget)

    def _timed(self, number: int, budget: float) -> float:
        def repeat_step() -> None:
            self.done = number
            self.step()

        with self.runtime.seeded():
            self._compile_where_it_pays()
            return seconds_per_call(repeat_step, self.runtime, budget)

    def state_dict(self) -> dict[str, Any]:
        """Give all that a checkpoint must hold."""
        return {
            "model": self.model.state_dict(),
            "method": self.method.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "momenta": self.muon.momenta,
            "average": self.average,
            "done": self.done,
            "history": self.history,
            "notes": self.notes,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        self.model.load_state_dict(state["model"])
        # A method may have gained a buffer since an earlier release wrote the checkpoint.
        self.method.load_state_dict(state["method"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        for weight, moments in self.optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = _laid_out_like(weight, moments[name])
        kept = [*state["average"], *state.get("momenta", [])]
        for tensor, stored in zip([*self.average, *self.muon.momenta], kept, strict=True):
            tensor.copy_(stored)
        self.done = state["done"]
        self.history = state["history"]
        self.notes = state["notes"]


def _laid_out_like(weight: Tensor, tensor: Tensor) -> Tensor:
    """Give `tensor` the weight's strides, as the fused optimiser pairs elements by address."""
    return tensor if tensor.stride() == weight.stride() else torch.empty_like(weight).copy_(tensor)
