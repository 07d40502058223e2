import pytest
import torch

from wcp.uncertainty.class_prior import ScoredSample, estimate_class_prior


def survey(share, counts, apart=1.0, drawn=0, copies=1):
    """Two unit Gaussians at ±`apart`, scored by Bayes' rule for the labels' own mix."""
    counts = torch.tensor(counts)

    def scores(codes):
        x = torch.randn(len(codes)) + apart * (2 * codes - 1)
        return apart * torch.stack([-x, x], 1) + counts.log()

    labels = torch.repeat_interleave(counts)
    labels[:drawn] = (torch.rand(drawn) < share).long()
    pool = scores((torch.rand(2000 // copies) < share).long()).repeat(copies, 1)
    about = torch.ones(len(labels)), torch.arange(len(labels)) < drawn, counts
    return ScoredSample(
        scores(labels), labels, *about, pool[None], torch.full((len(pool),), copies)
    )


@pytest.mark.parametrize("share", [0.5, 0.2, 0.05])
def test_a_good_model_finds_the_mix_from_equal_labels_and_knows_how_well(share):
    mixes = [estimate_class_prior(survey(share, [40, 40], apart=1.5)) for _ in range(12)]
    assert torch.stack([prior.shares[1] for prior in mixes]).mean() == pytest.approx(
        share, abs=0.03
    )
    bounds = [prior.draws.softmax(1)[:, 1].quantile(torch.tensor([0.02, 0.98])) for prior in mixes]
    assert sum(low <= share <= high for low, high in bounds) >= 10


@pytest.mark.parametrize("weakness", [{"apart": 0.05}, {"apart": 0.4, "copies": 400}])
def test_where_the_confusion_cannot_tell_the_labels_own_mix_stands(weakness):
    for _ in range(12):
        prior = estimate_class_prior(survey(0.15, [51, 9], **weakness))
        assert prior.shares[1].item() == pytest.approx(0.15, abs=0.06)


def test_drawn_labels_pull_a_weak_model_towards_the_pools_mix():
    prior = estimate_class_prior(survey(0.1, [150, 150], apart=0.1, drawn=150))
    assert prior.shares[1].item() == pytest.approx(0.12, abs=0.07)
