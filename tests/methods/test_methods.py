"""What every method must do, and what sets each apart."""

import pytest
import torch
import torch.nn.functional as F
from helpers import blobs, small_mlp

from wcp import Batch, InputError, Task
from wcp.methods import METHODS, make_method
from wcp.modalities.augment import noisy_rows
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime


@pytest.mark.parametrize("name", METHODS)
def test_learns_and_its_regulariser_has_a_gradient(name):
    X, y, truth = map(torch.tensor, blobs())
    data = TrainingSet(X.float(), y, [torch.arange(12)], torch.full((3,), 1 / 3), noisy_rows)
    recipe = Recipe(Schedule(120, 0.03), 12, 64, name)
    model = small_mlp(dropout=0.1, sizes=(4, 16, 16, 3))
    trainer = Trainer(model, data, recipe, Runtime(torch.device("cpu"), False), 0)
    trainer.run()
    assert (trainer.result()(data.inputs).argmax(1) == truth).float().mean() > 0.9

    penalty = trainer.method.regularizer(model, trainer.batches.at(0, 1.0))
    if name == "supervised":
        assert penalty == 0
    else:
        assert torch.autograd.grad(penalty, model[0].weight)[0].any()


def model_method_and_batch(name, **settings):
    model = small_mlp()
    views = (torch.randn(6, 5), torch.randn(6, 5))
    method = make_method(name, Task(model, 6, torch.full((3,), 1 / 3)), settings)
    batch = Batch(
        inputs=views[0],
        targets=torch.eye(3).repeat(2, 1),
        views=views,
        rows=torch.arange(6),
        progress=torch.ones(()),
    )
    return model, method, batch


def test_temporal_ensembling_corrects_its_start():
    model, method, batch = model_method_and_batch("temporal_ensembling", noise=0)
    first, second = (model(view).softmax(1) for view in batch.views)
    assert method.regularizer(model, batch) == 0
    method.regularizer(model, batch._replace(views=batch.views[1:]))
    target = (0.6 * 0.4 * first + 0.4 * second) / (1 - 0.6**2)
    torch.testing.assert_close(method.regularizer(model, batch), F.mse_loss(first, target))


def test_the_teacher_is_a_moving_average():
    model, method, _ = model_method_and_batch("mean_teacher")
    before = model[0].weight.detach().clone()
    model[0].weight.data += 1
    method.after_step(model, 0.0)
    torch.testing.assert_close(method.teacher[0].weight, before + 0.01)


def test_fixmatch_trusts_only_confident_predictions_and_softmatch_by_degrees():
    predictions = torch.tensor([[0.96, 0.02, 0.02], [0.1, 0.8, 0.1], [0.3, 0.3, 0.4]])
    _, fixmatch, _ = model_method_and_batch("fixmatch")
    labels, weights = fixmatch.pseudo_labels(predictions)
    assert labels.tolist() == [0, 1, 2]
    assert weights.tolist() == [True, False, False]
    _, softmatch, _ = model_method_and_batch("softmatch", decay=0)
    _, weights = softmatch.pseudo_labels(predictions)
    assert weights[0] == 1
    assert 0 < weights[2] < 0.5


def test_the_image_default_sizes_its_radius_by_the_harm_it_does():
    model, method, batch = model_method_and_batch("wcp_match", share=1.0, harm=1e-4, drop_ratio=0)
    for _ in range(200):
        method.regularizer(model, batch)
    assert method.loss(model, batch.views[0]).item() == pytest.approx(1e-4, rel=0.05)


@pytest.mark.parametrize("divergence", ["squared", "bernoulli"])
def test_numbers_and_tags_get_no_class_prior_and_no_method_that_needs_classes(divergence):
    task = Task(small_mlp(), pool_size=6, class_prior=torch.ones(1), divergence=divergence)
    assert make_method("wcp", task, {}).loss.class_prior is None
    with pytest.raises(InputError, match="learns only classes"):
        make_method("fixmatch", task, {})


def test_unknown_names_and_settings_are_explained():
    with pytest.raises(InputError, match="Did you mean 'mean_teacher'"):
        model_method_and_batch("mean-teacher")
    with pytest.raises(InputError, match="epsilom"):
        model_method_and_batch("vat", epsilom=1)
