import pytest
import torch

from wcp.uncertainty.class_prior import ScoredSample, estimate_class_prior


def scored_sample(share, counts, separation=1.0, drawn=0, copies=1):
    """Score two unit Gaussians at ±`separation`, by Bayes' rule for the labels' own shares.

    The second class is this `share` of the pool, and of the first `drawn` labels.
    """
    counts = torch.tensor(counts)

    def scores(codes):
        x = torch.randn(len(codes)) + separation * (2 * codes - 1)
        return separation * torch.stack([-x, x], dim=1) + counts.log()

    def draw_codes(rows):
        return (torch.rand(rows) < share).long()

    labels = torch.repeat_interleave(counts)
    labels[:drawn] = draw_codes(drawn)
    pool_scores = scores(draw_codes(2000 // copies)).repeat(copies, 1)
    return ScoredSample(
        out_of_fold=scores(labels),
        labels=labels,
        weights=torch.ones(len(labels)),
        drawn=torch.arange(len(labels)) < drawn,
        counts=counts,
        by_fold=pool_scores[None],
        copies=torch.full((len(pool_scores),), copies),
    )


@pytest.mark.parametrize("share", [0.5, 0.2, 0.05])
def test_a_good_model_finds_the_shares_from_equal_labels_and_knows_how_well(share):
    priors = [
        estimate_class_prior(scored_sample(share, [40, 40], separation=1.5)) for _ in range(12)
    ]
    estimates = torch.stack([prior.shares[1] for prior in priors])
    assert estimates.mean() == pytest.approx(share, abs=0.03)
    quantiles = torch.tensor([0.02, 0.98])
    intervals = [prior.draws.softmax(dim=1)[:, 1].quantile(quantiles) for prior in priors]
    assert sum(low <= share <= high for low, high in intervals) >= 10


@pytest.mark.parametrize(("separation", "copies"), [(0.05, 1), (0.4, 400)])
def test_where_the_confusion_cannot_tell_the_labels_own_shares_stand(separation, copies):
    for _ in range(12):
        prior = estimate_class_prior(scored_sample(0.15, [51, 9], separation, copies=copies))
        assert prior.shares[1].item() == pytest.approx(0.15, abs=0.06)


def test_drawn_labels_pull_a_weak_model_towards_the_pools_shares():
    prior = estimate_class_prior(scored_sample(0.1, [150, 150], separation=0.1, drawn=150))
    assert prior.shares[1].item() == pytest.approx(0.12, abs=0.07)
