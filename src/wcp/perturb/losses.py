"""The papers' losses and their settings. `consistency.py` and `bends.py` do the arithmetic."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.perturb.adversary import Adversary
from wcp.perturb.arguments import Arguments
from wcp.perturb.base import PerturbationLoss, WorstCase, resolve
from wcp.perturb.bends import find_bend
from wcp.perturb.call import Call
from wcp.perturb.consistency import CleanTerms, find_worst_divergence
from wcp.perturb.divergences import Divergence, OverClasses, SquaredError
from wcp.perturb.masks import MASKS, MaskSearch
from wcp.perturb.outputs import Output
from wcp.perturb.searches import SEARCHES, Search
from wcp.perturb.spaces import Perturbation, Radius, Relative, Sizes, check_radius
from wcp.perturb.steering import Steering

# The plain formula takes these for the sizes that are not named.
PLAIN_SIZES = Sizes(
    epsilon=Relative(0.3), weight_epsilon=Relative(0.003, harm=0.1), drop_ratio=0.02
)
# Steered regression perturbs the inputs alone.
_BEND_SIZES = Sizes(epsilon=PLAIN_SIZES.epsilon)


class WCPLoss(PerturbationLoss):
    """Worst-case perturbations of inputs, weights and connections, with entropy minimisation.

    It needs no labels. Call it as `loss(model, x)`, and add the result to the supervised loss.

    Left alone, it steers itself: it waits until the model has learnt its labels, sizes each
    perturbation by the divergence that it causes, and keeps the classes from merging. It does that
    from running statistics, so make it once, outside the loop, and store its `state_dict`. For
    regression it penalises second differences, and not slopes.

    Naming `epsilon`, `entropy` or `balance` gives the plain formula of [1]_ instead. A size or a
    weight of 0 switches its part off.

    Parameters
    ----------
    epsilon : float or Relative, optional
        The L2 radius of each example, as a number or relative to the batch's spread. The plain
        formula's default is `Relative(0.3)`.
    weight_epsilon : float or Relative, optional
        The L2 radius of all weight matrices together, as a number or relative to their norm. The
        plain formula's default is `Relative(0.003, harm=0.1)`. Steering perturbs the weights of a
        convnet only.
    drop_ratio : float, optional
        The share of its connections that each of `drop_layers` loses, the paper's σ. The default
        is 0.02 for the plain formula, or if `drop_layers` or a `mask` is named. Otherwise steering
        drops connections of a convnet only.
    drop_layers : str or sequence of str, optional
        Names of modules or parameters. By default it is the middle weight matrix.
    entropy : float, optional
        The weight of the clean predictions' mean entropy. The plain formula's default is 0.3.
        Regression has none.
    balance : float, optional
        The weight of KL(mean prediction ‖ `class_prior`). The plain formula's default is 0.
    class_prior : array-like of shape (classes,), optional
        The classes' shares in the unlabeled data. If they are not given, steering learns them,
        and `balance` takes them to be equal.
    divergence : {"kl", "bernoulli", "squared"} or Divergence, optional
        These suit classes, sigmoid outputs and regression. By default it follows the
        `problem_type` of a Hugging Face model, and is "kl" for any other.
    search : {"shared", "power", "random", "released"} or Search, default="shared"
        How the additive parts are found. "power" is the paper's, and takes more passes.
    mask : {"shared", "spectral", "random"} or MaskSearch, default="shared"
        How the connections to drop are found. "spectral" is the paper's, and takes more passes.
    share_dropout : bool, default=False
        Whether the perturbed pass repeats the clean pass's dropout masks.
    steer : bool, optional
        True always steers, and leaves whatever is named as it is given. False never steers.
    input : str, optional
        The name of the tensor to perturb, where the batch has several that could be meant.
    output : str, int or callable, optional
        Where the model's result holds the logits: a name, an index or a function of it.

    Attributes
    ----------
    metrics : dict of str to float
        The terms, the weight and the sizes of the latest call.

    See Also
    --------
    VATLoss : The same on the inputs alone.
    AdversarialLoss : The supervised loss at the worst input.

    Notes
    -----
    With p the clean prediction, which the first term holds fixed, the plain formula is::

        mean KL(p ‖ softmax f(x + r; keep ∘ (θ + δ)))
            + entropy × mean H(p) + balance × KL(mean p ‖ class_prior)

    The searches choose r, δ and the mask to raise the first term. docs/method.md explains them,
    and steering.

    References
    ----------
    .. [1] Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning",
       CVPR 2020.

    Examples
    --------
    >>> import torch
    >>> import torch.nn.functional as F
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> x = torch.randn(16, 8)
    >>> y = torch.randint(3, (16,))
    >>> unlabeled = torch.randn(64, 8)
    >>> regularizer = wcp.WCPLoss()
    >>> loss = F.cross_entropy(model(x), y) + regularizer(model, unlabeled)
    >>> loss.backward()

    The paper's formula, with its searches:

    >>> regularizer = wcp.WCPLoss(epsilon=2.0, drop_ratio=0.25, search="power", mask="spectral")
    >>> regularizer(model, unlabeled).backward()
    >>> regularizer.metrics["drop_ratio"]
    0.25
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
            raise InputError("steer needs divergence='kl', 'bernoulli' or 'squared'.")
        if steer is None:
            steer = can_steer and epsilon is None and entropy is None and balance is None
        self.steering = Steering() if steer else None

        if drop_ratio is None and (drop_layers is not None or mask != "shared"):
            # Naming layers or a mask asks for DropConnect, whatever steering would choose.
            drop_ratio = PLAIN_SIZES.drop_ratio
        self.epsilon = epsilon
        self.weight_epsilon = weight_epsilon
        self.drop_ratio = drop_ratio
        self.drop_layers = [drop_layers] if isinstance(drop_layers, str) else drop_layers
        self._check_sizes()

        self._steers_entropy = entropy is None
        if entropy is None:
            entropy = 0.0 if steer else self._PLAIN_ENTROPY
        self.entropy = entropy
        self.balance = balance or 0.0
        if not (0 <= self.entropy < math.inf and 0 <= self.balance < math.inf):
            raise InputError(f"entropy and balance must be zero or more; got {entropy}, {balance}.")
        if self.divergence is not None:
            self._check_balance(self.divergence)
        self.register_buffer("class_prior", _normalise_prior(class_prior))

        self.search = resolve("search", search, SEARCHES)
        self.mask = resolve("mask", mask, MASKS)

    def _check_sizes(self) -> None:
        if self.drop_ratio is not None and not 0 <= self.drop_ratio <= 1:
            raise InputError(f"drop_ratio must be between 0 and 1; got {self.drop_ratio}.")
        if self.epsilon is not None:
            check_radius("epsilon", self.epsilon)
        if self.weight_epsilon is not None:
            check_radius("weight_epsilon", self.weight_epsilon)

    def _check_balance(self, divergence: Divergence) -> None:
        if self.balance and not divergence.exclusive_classes:
            raise InputError("balance needs classes that exclude each other: divergence='kl'.")

    def per_example(self, model: nn.Module, /, *args: Any, **kwargs: Any) -> Tensor:
        """Measure the divergence that the worst case causes in each prediction.

        Parameters
        ----------
        model : torch.nn.Module
            As in `forward`.
        *args, **kwargs
            As in `forward`.

        Returns
        -------
        Tensor of shape (batch, ...)
            One value for each example, pixel or token. For sigmoid outputs and regression there
            is one for each output. It has no gradient.
        """
        worst = self._worst_case(model, Arguments(args, kwargs))
        call = worst.call
        with (
            torch.no_grad(),
            call.run(worst.perturbation, same_dropout=worst.share_dropout) as output,
        ):
            return call.without_padding(call.divergence_at(output))

    def _find(
        self, model: nn.Module, arguments: Arguments, divergence: Divergence, updates_state: bool
    ) -> WorstCase:
        self._check_balance(divergence)
        # The settings are read at each call, since a schedule may change them in between.
        adversary = Adversary(
            search=self.search,
            mask=self.mask,
            epsilon=self.epsilon,
            weight_epsilon=self.weight_epsilon,
            drop_ratio=self.drop_ratio,
            drop_layers=self.drop_layers,
        )
        penalises_bends = self.steering is not None and isinstance(divergence, SquaredError)
        call = Call(
            model,
            arguments,
            divergence,
            input=self.input,
            output=self.output,
            perturbs_input=self.epsilon is None or bool(self.epsilon),
            replays_dropout=adversary.probes or self.share_dropout or penalises_bends,
            renormalises=self.steering is not None,
        )
        with call.run(Perturbation()) as output:
            if penalises_bends:
                return find_bend(
                    call,
                    output,
                    adversary=adversary,
                    default_sizes=_BEND_SIZES,
                    updates_state=updates_state,
                )
            clean_terms = CleanTerms(self.entropy, self.balance, self.class_prior)
            steered = None
            if self.steering is not None:
                steered = self.steering.steer(
                    call,
                    prior=clean_terms.prior_for(call, output),
                    with_entropy=self._steers_entropy,
                    updates_state=updates_state,
                )
            return find_worst_divergence(
                call,
                output,
                adversary=adversary,
                default_sizes=PLAIN_SIZES,
                clean_terms=clean_terms,
                steered=steered,
                share_dropout=self.share_dropout,
                updates_state=updates_state,
            )


class VATLoss(WCPLoss):
    """Virtual adversarial training, which is `WCPLoss` on the inputs alone.

    It needs no labels. Call it as `loss(model, x)`, and add the result to the supervised loss.
    Left alone, it steers itself as `WCPLoss` does. Naming `epsilon`, `entropy` or `balance` gives
    the plain formula of [1]_ instead.

    Parameters
    ----------
    epsilon : float or Relative, optional
        The L2 radius of each example, as a number or relative to the batch's spread. The plain
        formula's default is `Relative(0.3)`.
    entropy : float, optional
        The weight of the clean predictions' mean entropy. The plain formula's default is 0, and
        1 gives the paper's VAT with entropy minimisation.
    balance : float, optional
        The weight of KL(mean prediction ‖ `class_prior`). The plain formula's default is 0.
    class_prior : array-like of shape (classes,), optional
        The classes' shares in the unlabeled data. If they are not given, steering learns them,
        and `balance` takes them to be equal.
    divergence : {"kl", "bernoulli", "squared"} or Divergence, optional
        These suit classes, sigmoid outputs and regression. By default it follows the
        `problem_type` of a Hugging Face model, and is "kl" for any other.
    search : {"shared", "power", "random", "released"} or Search, default="shared"
        How the direction is found. "power" is the paper's, and takes more passes.
    share_dropout : bool, default=False
        Whether the perturbed pass repeats the clean pass's dropout masks.
    steer : bool, optional
        True always steers, and leaves whatever is named as it is given. False never steers.
    input : str, optional
        The name of the tensor to perturb, where the batch has several that could be meant.
    output : str, int or callable, optional
        Where the model's result holds the logits: a name, an index or a function of it.

    Attributes
    ----------
    metrics : dict of str to float
        The terms, the weight and the sizes of the latest call.

    See Also
    --------
    WCPLoss : It also perturbs weights and connections.

    References
    ----------
    .. [1] Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training: A Regularization Method
       for Supervised and Semi-Supervised Learning", 2017.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> unlabeled = torch.randn(4, 8)
    >>> regularizer = wcp.VATLoss(epsilon=2.0, entropy=1.0, search="power")
    >>> regularizer(model, unlabeled).backward()
    >>> regularizer.perturbation(model, unlabeled).inputs.norm(dim=1).round(decimals=3)
    tensor([2., 2., 2., 2.])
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


def _normalise_prior(prior: Sequence[float] | Tensor | None) -> Tensor | None:
    if prior is None:
        return None
    shares = torch.as_tensor(prior, dtype=torch.float32)
    if shares.ndim != 1 or not (shares.isfinite() & (shares > 0)).all():
        raise InputError("class_prior must be one positive number per class.")
    return shares / shares.sum()
