"""The papers' objective: the worst case's divergence, plus entropy and class balance."""

from dataclasses import dataclass

from torch import Tensor

from wcp.common import InputError
from wcp.perturb.adversary import Adversary
from wcp.perturb.base import Metrics, WorstCase
from wcp.perturb.call import Call
from wcp.perturb.clean_pass import CleanPass
from wcp.perturb.spaces import Sizes
from wcp.perturb.steering import SteeredCall


@dataclass(frozen=True)
class CleanTerms:
    """The weights of the terms that are taken at the clean pass, as `WCPLoss` names them."""

    entropy: float
    balance: float
    class_prior: Tensor | None

    def at(self, call: Call, output: Tensor) -> dict[str, Tensor]:
        """Compute each term whose weight is not zero, by name."""
        terms = {}
        entropy = call.divergence.entropy(output) if self.entropy else None
        if entropy is not None:
            terms["entropy"] = self.entropy * call.mean(entropy)
        if self.balance:
            terms["balance"] = self.balance * self._imbalance(call, output)
        return terms

    def _imbalance(self, call: Call, logits: Tensor) -> Tensor:
        """Compute KL(mean prediction ‖ prior). Without a prior, the classes are equally likely."""
        classes = logits.shape[-1]
        probabilities = call.without_padding(logits.softmax(dim=-1))
        totals = probabilities.reshape(-1, classes).sum(dim=0)
        mean = (totals / totals.sum().clamp_min(1)).clamp_min(1e-12)
        prior = self.prior_for(call, logits)
        ratio = mean * classes if prior is None else mean / prior
        return (mean * ratio.log()).sum()

    def prior_for(self, call: Call, logits: Tensor) -> Tensor | None:
        """Give the class prior in the type and on the device of `logits`, if it applies."""
        if self.class_prior is None or not call.divergence.exclusive_classes:
            return None
        if len(self.class_prior) != logits.shape[-1]:
            raise InputError(
                f"class_prior has {len(self.class_prior)} classes; "
                f"the model has {logits.shape[-1]}."
            )
        return self.class_prior.to(logits)


def find_worst_divergence(
    call: Call,
    output: Tensor,
    *,
    adversary: Adversary,
    default_sizes: Sizes,
    clean_terms: CleanTerms,
    steered: SteeredCall | None,
    share_dropout: bool,
    updates_state: bool,
) -> WorstCase:
    """Differentiate the clean terms at `output`, and find the perturbation that moves it most.

    Steering, if it is on, replaces the `default_sizes`, weighs the loss, and adds its own terms.
    """
    weight: Tensor | float = 1.0
    metrics: Metrics = {}
    if steered is not None:
        default_sizes = steered.sizes
        weight = steered.weight
        metrics["confidence"] = steered.confidence

    terms_at_clean = clean_terms.at(call, output)
    clean_loss = weight * sum(terms_at_clean.values(), start=output.new_zeros(()))
    # The entropy's backward pass also gives the search its direction.
    has_entropy = "entropy" in terms_at_clean
    cotangent = call.accumulate(
        clean_loss, output, at_input=has_entropy, keep_graph=adversary.probes or not has_entropy
    )
    # Their gradient has been collected, so only their values are still needed.
    clean_values = {name: term.detach() for name, term in terms_at_clean.items()}

    def terms_at(perturbed: Tensor) -> dict[str, Tensor]:
        terms = {"divergence": call.mean(call.divergence_at(perturbed)), **clean_values}
        if steered is not None:
            for name, term in steered.terms(perturbed).items():
                terms[name] = terms[name] + term if name in terms else term
        return terms

    clean = CleanPass(
        call=call,
        output=output,
        sizes=adversary.sizes(default_sizes),
        drop_layers=adversary.drop_layers,
        keep_graph=adversary.probes,
        entropy_cotangent=cotangent if has_entropy else None,
        updates_state=updates_state,
    )
    worst = adversary.perturb(clean)
    return WorstCase(
        call=call,
        perturbation=worst,
        terms=terms_at,
        share_dropout=share_dropout,
        weight=weight,
        metrics=metrics | clean.size_metrics(worst),
    )
