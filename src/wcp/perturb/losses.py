"""The papers' losses: a model and a batch in, a scalar to add to the training loss out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from wcp.perturb.arguments import Arguments
from wcp.perturb.base import PerturbationLoss, WorstCase, choose
from wcp.perturb.bends import bend_terms
from wcp.perturb.call import Call
from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.divergences import KL, Divergence, OverClasses, SquaredError
from wcp.perturb.masks import MASKS, MaskSearch
from wcp.perturb.outputs import Output
from wcp.perturb.searches import SEARCHES, RandomSearch, Search, SharedSearch
from wcp.perturb.spaces import Perturbation, Radius, Relative, Sizes, check_radius
from wcp.perturb.steering import Steering

# The plain formula takes these for the sizes that are not given.
PLAIN_SIZES = Sizes(
    epsilon=Relative(0.3), weight_epsilon=Relative(0.003, harm=0.1), drop_ratio=0.02
)
_INPUTS_ALONE = Sizes(epsilon=PLAIN_SIZES.epsilon)


class WCPLoss(PerturbationLoss):
    """Worst-case perturbations of inputs, weights and connections, with entropy minimisation.

    It needs no labels. Left alone, it steers itself: it waits until the model has learnt its
    labels, sizes each perturbation by the harm that it does, and keeps the classes from merging.
    It does that from what it has seen, so make it once, outside the loop. For regression it
    penalises bends, and not slopes.

    Naming `epsilon`, `entropy` or `balance` gives the papers' plain formula instead. A size or a
    weight of 0 switches its part off. docs/losses.md has the defaults of both forms.

    Parameters
    ----------
    epsilon : float or Relative, optional
        The L2 radius of each example, as a number or relative to the batch's spread.
    weight_epsilon : float or Relative, optional
        The L2 radius of all weight matrices together, as a number or relative to their norm.
    drop_ratio : float, optional
        The share of its connections that each of `drop_layers` loses.
    drop_layers : str or sequence of str, optional
        Names of modules or parameters. By default it is the middle weight matrix.
    entropy : float, optional
        The weight of the clean predictions' mean entropy. Regression has none.
    balance : float, optional
        The weight of KL(mean prediction ‖ `class_prior`).
    class_prior : array-like of shape (n_classes,), optional
        The classes' shares in the unlabeled data. If they are not given, steering learns them,
        and `balance` takes them to be equal.
    divergence : {"kl", "bernoulli", "squared"} or Divergence, optional
        These suit classes, sigmoid outputs and regression. By default it follows the
        `problem_type` of a Hugging Face model, and is "kl" for any other.
    search : {"shared", "power", "random", "released"} or Search, default="shared"
        How the additive parts are found.
    mask : {"shared", "spectral", "random"} or MaskSearch, default="shared"
        How the connections to drop are found.
    share_dropout : bool, default=False
        Whether the perturbed pass repeats the clean pass's dropout masks.
    steer : bool, optional
        True always steers, and leaves whatever is named as it is given. False never steers.
    input : str, optional
        The name of the tensor to perturb, where the batch has several that could be meant.
    output : str, int or callable, optional
        Where the model's result holds the logits: a name, a place or a function of it.

    References
    ----------
    Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning", CVPR 2020.

    Examples
    --------
    >>> model = torch.nn.Linear(8, 3)
    >>> regularizer = WCPLoss()
    >>> regularizer(model, torch.randn(64, 8)).backward()
    >>> model.weight.grad.shape
    torch.Size([3, 8])
    """

    class_prior: Tensor | None
    _PLAIN_ENTROPY = 0.3

    def __init__(
        self,
        epsilon: Radius | None = None,
        *,
        weight_epsilon: Radius | None = None,
        drop_ratio: float | None = None,
        drop_layers: str | Sequence[str] | None = None,
        entropy: float | None = None,
        balance: float | None = None,
        class_prior: Sequence[float] | Tensor | None = None,
        divergence: str | Divergence | None = None,
        search: str | Search = "shared",
        mask: str | MaskSearch = "shared",
        share_dropout: bool = False,
        steer: bool | None = None,
        input: str | None = None,
        output: Output = None,
    ) -> None:
        super().__init__(
            divergence=divergence, share_dropout=share_dropout, input=input, output=output
        )
        can_steer = isinstance(self.divergence, OverClasses | SquaredError | None)
        if steer and not can_steer:
            raise ValueError("steer needs divergence='kl', 'bernoulli' or 'squared'.")
        if steer is None:
            steer = can_steer and epsilon is None and entropy is None and balance is None
        self.steering = Steering() if steer else None

        if drop_ratio is None and (drop_layers is not None or mask != "shared"):
            # Naming layers or a mask asks for DropConnect, whatever steering would choose.
            drop_ratio = PLAIN_SIZES.drop_ratio
        if drop_ratio is not None and not 0 <= drop_ratio <= 1:
            raise ValueError(f"drop_ratio must be between 0 and 1; got {drop_ratio}.")
        self.epsilon = epsilon
        self.weight_epsilon = weight_epsilon
        self.drop_ratio = drop_ratio
        self.drop_layers = [drop_layers] if isinstance(drop_layers, str) else drop_layers
        for name, radius in (("epsilon", epsilon), ("weight_epsilon", weight_epsilon)):
            if radius is not None:
                check_radius(name, radius)

        self._steers_entropy = entropy is None
        if entropy is None:
            entropy = 0.0 if steer else self._PLAIN_ENTROPY
        self.entropy = entropy
        self.balance = balance or 0.0
        if not (0 <= self.entropy < math.inf and 0 <= self.balance < math.inf):
            raise ValueError(f"entropy and balance must be zero or more; got {entropy}, {balance}.")
        if self.divergence is not None:
            self._check_balance(self.divergence)
        self.register_buffer("class_prior", _shares(class_prior))
        self.search = choose("search", search, SEARCHES)
        self.mask = choose("mask", mask, MASKS)

    def per_example(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Tensor:
        """Measure the divergence that the worst case causes in each prediction.

        Parameters
        ----------
        model : torch.nn.Module
            As in a call.
        *args, **kwargs
            As in a call.

        Returns
        -------
        Tensor
            One value for each example, pixel or token. It has no gradient.
        """
        worst = self._worst_case(model, Arguments(args, kwargs))
        call = worst.call
        with torch.no_grad(), call.run(worst.perturbation, same_dropout=worst.share_dropout) as out:
            return call.without_padding(call.divergence_at(out))

    def _find(
        self, model: nn.Module, arguments: Arguments, divergence: Divergence, learning: bool
    ) -> WorstCase:
        self._check_balance(divergence)
        bends = self.steering is not None and isinstance(divergence, SquaredError)
        call = Call(
            model,
            arguments,
            divergence,
            input=self.input,
            output=self.output,
            perturbs_input=self.epsilon is None or bool(self.epsilon),
            replays_dropout=self._probes or self.share_dropout or bends,
            renormalises=self.steering is not None,
        )
        with call.run(Perturbation()) as output:
            if bends:
                return self._find_bend(call, output, learning)
            return self._find_smoothing(call, output, learning)

    @property
    def _probes(self) -> bool:
        return self.search.probes or self.mask.probes

    def _find_smoothing(self, call: Call, output: Tensor, learning: bool) -> WorstCase:
        defaults = PLAIN_SIZES
        weight: Tensor | float = 1.0
        metrics: dict[str, Tensor | float] = {}
        steered_terms = None
        if self.steering is not None:
            course = self.steering.course(call, self._prior(call, output), learning)
            defaults = course.sizes
            weight = course.weight
            metrics["confidence"] = course.confidence
            steered_terms = partial(course.terms, with_entropy=self._steers_entropy)

        clean_terms = self._clean_terms(call, output)
        follows_entropy = "entropy" in clean_terms
        slope = call.accumulate(
            weight * sum(clean_terms.values(), output.new_zeros(())),
            output,
            at_input=follows_entropy,
            keep_graph=self._probes or not follows_entropy,
        )
        clean = CleanPass(
            call=call,
            output=output,
            sizes=self._sizes(defaults),
            drop_layers=self.drop_layers,
            keep_graph=self._probes,
            entropy_slope=slope if follows_entropy else None,
            learning=learning,
        )
        # Their gradient has been collected, so only their values are still needed.
        settled = {name: term.detach() for name, term in clean_terms.items()}

        def terms(moved: Tensor) -> dict[str, Tensor]:
            found = {"divergence": call.mean(call.divergence_at(moved)), **settled}
            if steered_terms is not None:
                for name, term in steered_terms(moved).items():
                    found[name] = found[name] + term if name in found else term
            return found

        worst = self._searched(clean, self.search)
        return WorstCase(
            call=call,
            perturbation=worst,
            terms=terms,
            share_dropout=self.share_dropout,
            weight=weight,
            metrics=metrics | clean.measured(worst),
        )

    def _find_bend(self, call: Call, output: Tensor, learning: bool) -> WorstCase:
        clean = CleanPass(
            call=call,
            output=output,
            sizes=self._sizes(_INPUTS_ALONE),
            drop_layers=self.drop_layers,
            keep_graph=True,
            entropy_slope=None,
            learning=learning,
        )
        # The steepest direction is the one in which a number most needs its bends.
        search = RandomSearch() if isinstance(self.search, SharedSearch) else self.search
        worst = self._searched(clean, search)
        return WorstCase(
            call=call,
            perturbation=worst,
            terms=bend_terms(call, output, worst),
            share_dropout=True,
            metrics=clean.measured(worst),
        )

    def _sizes(self, defaults: Sizes) -> Sizes:
        """Take each size as the user gave it, or else from `defaults`."""
        sizes = defaults
        if self.epsilon is not None:
            sizes = replace(sizes, epsilon=self.epsilon)
        if self.weight_epsilon is not None:
            sizes = replace(sizes, weight_epsilon=self.weight_epsilon)
        if self.drop_ratio is not None:
            sizes = replace(sizes, drop_ratio=self.drop_ratio, drop_harm=None)
        return sizes

    def _searched(self, clean: CleanPass, search: Search) -> Perturbation:
        worst = search(clean) if clean.sizes.epsilon or clean.shifted else Perturbation()
        if clean.dropped:
            worst.keep = clean.masks(self.mask(clean))
        return worst

    def _clean_terms(self, call: Call, output: Tensor) -> dict[str, Tensor]:
        terms = {}
        entropy = call.divergence.entropy(output) if self.entropy else None
        if entropy is not None:
            terms["entropy"] = self.entropy * call.mean(entropy)
        if self.balance:
            terms["balance"] = self.balance * self._imbalance(call, output)
        return terms

    def _check_balance(self, divergence: Divergence) -> None:
        if self.balance and not isinstance(divergence, KL):
            raise ValueError("balance needs classes that exclude each other: divergence='kl'.")

    def _imbalance(self, call: Call, logits: Tensor) -> Tensor:
        classes = logits.shape[-1]
        totals = call.without_padding(logits.softmax(-1)).reshape(-1, classes).sum(0)
        mix = (totals / totals.sum().clamp_min(1)).clamp_min(1e-12)
        prior = self._prior(call, logits)
        return (mix * (mix * classes if prior is None else mix / prior).log()).sum()

    def _prior(self, call: Call, logits: Tensor) -> Tensor | None:
        if self.class_prior is None or not isinstance(call.divergence, KL):
            return None
        if len(self.class_prior) != logits.shape[-1]:
            raise ValueError(
                f"class_prior has {len(self.class_prior)} classes; "
                f"the model has {logits.shape[-1]}."
            )
        return self.class_prior.to(logits)


class VATLoss(WCPLoss):
    """Virtual adversarial training: `WCPLoss` on the inputs alone. It steers itself likewise.

    Parameters
    ----------
    epsilon : float or Relative, optional
        The L2 radius of each example, as a number or relative to the batch's spread.
    entropy : float, optional
        1 gives the paper's VAT with entropy minimisation. The plain formula's default is 0.
    search : {"shared", "power", "random", "released"} or Search, default="shared"
        "power" is the paper's.
    balance, class_prior, divergence, share_dropout, steer, input, output
        As in `WCPLoss`.

    References
    ----------
    Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training: A Regularization Method for
    Supervised and Semi-Supervised Learning", 2017.
    """

    _PLAIN_ENTROPY = 0.0

    def __init__(
        self,
        epsilon: Radius | None = None,
        *,
        entropy: float | None = None,
        balance: float | None = None,
        class_prior: Sequence[float] | Tensor | None = None,
        divergence: str | Divergence | None = None,
        search: str | Search = "shared",
        share_dropout: bool = False,
        steer: bool | None = None,
        input: str | None = None,
        output: Output = None,
    ) -> None:
        super().__init__(
            epsilon,
            weight_epsilon=0.0,
            drop_ratio=0.0,
            entropy=entropy,
            balance=balance,
            class_prior=class_prior,
            divergence=divergence,
            search=search,
            share_dropout=share_dropout,
            steer=steer,
            input=input,
            output=output,
        )


def _shares(prior: Sequence[float] | Tensor | None) -> Tensor | None:
    if prior is None:
        return None
    shares = torch.as_tensor(prior, dtype=torch.float32)
    if shares.ndim != 1 or not (shares.isfinite() & (shares > 0)).all():
        raise ValueError("class_prior must be one positive number per class.")
    return shares / shares.sum()
