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
from wcp.perturb.steering import Steering
from wcp.training import ranks
from wcp.training.batches import Batches, TrainingSet
from wcp.training.checkpoints import Checkpoints
from wcp.training.compilation import Passes, compile_passes
from wcp.training.muon import Muon
from wcp.training.recipe import Recipe
from wcp.training.runtime import Runtime, moved_to

_HISTORY_POINTS = 100
_NORM_BATCHES = 32
_UNTIMED_STEPS = 3  # The first steps choose kernels, and capture a CUDA graph.
_LONGEST_WARM_START = 0.85  # as a share of the steps

_LossAndGradients = tuple[Tensor, tuple[Tensor | None, ...]]


class Trainer:
    """Trains `model` in place. The same seed, steps and thread count give the same weights."""

    def __init__(
        self, model: nn.Module, data: TrainingSet, recipe: Recipe, runtime: Runtime, seed: int
    ) -> None:
        self.model = moved_to(runtime.device, model).train()
        self.recipe, self.runtime, self.seed = recipe, runtime, seed
        task = Task(model, len(data.inputs), data.class_prior, data.divergence)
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
        self.notes: dict[str, Any] = {}  # whatever the caller wants kept in checkpoints
        self.compiles = runtime.compiles(self.steps)
        self._compiled: Passes | None = None

    @property
    def steps(self) -> int:
        return self.recipe.schedule.steps

    @property
    def warm_start_steps(self) -> int:
        """The first steps, which learn from the labels alone."""
        return min(self._full_warm_start, int(_LONGEST_WARM_START * self.steps))

    def feed(self, data: TrainingSet) -> None:
        self.data = data
        self.batches = Batches(data, self.recipe, self.method.views, self.runtime.device, self.seed)

    def passes(self, batch: Batch) -> _LossAndGradients:
        return self._differentiated(self.method, batch)

    def _differentiated(
        self, objective: Callable[[nn.Module, Batch], Tensor], batch: Batch
    ) -> _LossAndGradients:
        with self.runtime.autocast():
            loss = objective(self.model, batch)
        return loss.detach(), torch.autograd.grad(loss, self.weights, allow_unused=True)

    def compile(self, backend: str = "inductor") -> None:
        state = copy.deepcopy([self.model.state_dict(), self.method.state_dict()])
        try:
            self._compiled = compile_passes(self.passes, self.batches.at(0, 0.0), backend)
        finally:
            self.model.load_state_dict(state[0])
            self.method.load_state_dict(state[1])

    def _compile_where_it_pays(self) -> None:
        if self._compiled is None and self.compiles and self._recordable():
            try:
                self.compile()
            except Exception as error:  # no Triton, no C++ compiler, a branch on a value, …
                reason = str(error).strip().split("\n")[0]
                log.warning(f"Training uncompiled, because compiling failed: {reason}")
                self._compiled = self.passes

    def _recordable(self) -> bool:
        """Whether every step makes the same operations, so that one recording serves for all."""
        # Probes replay the generator's state, and steering talks to the other ranks.
        unrecorded = any(
            getattr(module, "probes", False)
            or getattr(module, "share_dropout", False)
            or (isinstance(module, Steering) and ranks.count() > 1)
            for module in self.method.modules()
        )
        # Batches of tokens change their shape.
        if unrecorded or not self.batches.at(0, 0.0).inputs.is_floating_point():
            return False
        if self.runtime.compile:
            return True
        # A recording would freeze whatever the user's code draws or counts in Python.
        modules = [*self.model.modules(), *self.method.modules()]
        return all(type(module).__module__.startswith(("torch.nn.", "wcp.")) for module in modules)

    def step(self) -> Tensor:
        """One update. Nothing in it waits for the device."""
        schedule, progress = self.recipe.schedule, min(1.0, self.done / self.steps)
        # Seeding each step afresh lets any step be repeated without stored generator states.
        self.runtime.reseed(self.seed, self.done, ranks.rank())
        with ranks.peers_alive():  # a steered loss exchanges its state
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
        last, between = round(until * self.steps), math.ceil(self.steps / _HISTORY_POINTS)
        total, counted = torch.zeros((), device=self.runtime.device), 0
        self.model.train()
        with (
            self.runtime.seeded(),
            checkpoints.deferring_signals() if checkpoints else nullcontext(),
        ):
            if self.done < last:
                self._compile_where_it_pays()
            while self.done < last:
                total, counted = total + self.step(), counted + 1
                if self.done % between == 0 or self.done == last:
                    self._record(stage, total.item() / counted)
                    total, counted = torch.zeros_like(total), 0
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
        """A copy of the model as it stands, ready to predict."""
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
        """How many steps fit in a `share` of the time to `deadline`. It spends this trainer."""
        full = self.seconds_per_step(timed_for)
        warm = self._timed(0, timed_for / 4) if self.warm_start_steps else full
        seconds = (deadline - time.monotonic()) * share
        with_whole_warm_start = (seconds + (full - warm) * self._full_warm_start) / full
        with_warm_start_cut = seconds / (full - _LONGEST_WARM_START * (full - warm))
        return ranks.agreed(max(1, int(min(with_whole_warm_start, with_warm_start_cut))))

    def seconds_per_step(self, budget: float) -> float:
        """Timed over about `budget` seconds of real steps, after which this trainer is spent."""
        return self._timed(self.warm_start_steps, budget)

    def _timed(self, number: int, budget: float) -> float:
        """Repeat the step of this number for about `budget` seconds, and give its mean time."""

        def step() -> None:
            self.done = number
            self.step()

        with self.runtime.seeded():
            self._compile_where_it_pays()
            for _ in range(_UNTIMED_STEPS):
                step()
            self.runtime.wait()
            start, timed, elapsed = time.perf_counter(), 0, 0.0
            while elapsed <= budget:
                for _ in range(max(1, timed // 2)):
                    step()
                    timed += 1
                self.runtime.wait()
                elapsed = ranks.agreed(time.perf_counter() - start)
        return elapsed / timed

    def state_dict(self) -> dict[str, Any]:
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
        self.done, self.history, self.notes = state["done"], state["history"], state["notes"]


def _laid_out_like(weight: Tensor, tensor: Tensor) -> Tensor:
    """The fused optimiser pairs elements by their place in memory, whatever the strides say."""
    return tensor if tensor.stride() == weight.stride() else torch.empty_like(weight).copy_(tensor)
