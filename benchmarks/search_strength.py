"""The divergence that each search reaches at equal size, on a CNN trained on CIFAR-10."""

import torch
from common import image_set, print_hardware, print_header, print_row, spread

from wcp import PowerSearch, Relative, WCPLoss
from wcp.modalities.augment import ImageViews
from wcp.nn.convnet import convnet
from wcp.perturb import MaskSearch, Perturbation
from wcp.perturb.spaces import joint_norm
from wcp.targets import draw_labels
from wcp.training.batches import TrainingSet
from wcp.training.loop import Trainer
from wcp.training.recipe import Recipe, Schedule
from wcp.training.runtime import Runtime

BATCHES = 8


class PowerMask(MaskSearch):
    """Plain power steps on Q from noise: the yardstick for the connections."""

    probes = True

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def forward(self, clean):
        weights = {name: clean.call.weights.matrices[name] for name in clean.dropped}
        scores = {name: torch.randn_like(weight) for name, weight in weights.items()}
        for _ in range(self.steps):
            moves = Perturbation(weights={name: w * scores[name] for name, w in weights.items()})
            products = clean.curvature(moves).weights
            scores = {name: w * products[name] for name, w in weights.items()}
            norm = joint_norm(scores.values())
            scores = {name: score / norm for name, score in scores.items()}
        return scores


def trained_cnn(data):
    kept = torch.from_numpy(draw_labels(data.train_labels.numpy(), 4000, 0))
    labeled = TrainingSet(
        data.train_images, data.train_labels, [kept], torch.full((10,), 0.1), ImageViews(2, True)
    )
    recipe = Recipe(Schedule(800, 0.003), 64, 1, "supervised")
    trainer = Trainer(convnet(3, 32, 10, 32), labeled, recipe, Runtime.pick("cpu"), 0)
    trainer.run()
    return trainer.result().train()


def compare(space, model, batches, sizes, choices):
    off = {"epsilon": 0, "weight_epsilon": 0, "drop_ratio": 0, "entropy": 0}
    losses = [choice and WCPLoss(**off | sizes | choice) for choice in choices]
    with torch.no_grad():
        print_row(
            space,
            *(spread([loss(model, x) for x in batches], 3) if loss else "" for loss in losses),
        )


if __name__ == "__main__":
    torch.manual_seed(0)
    print_hardware()
    data = image_set("cifar10")
    model = trained_cnn(data)
    batches = ImageViews()(data.test_images[: 128 * BATCHES], "plain").split(128)
    print_header("space", "random", "1 power step", "10 power steps", "shared backward", "spectral")
    searches = [{"search": s} for s in ("random", PowerSearch(1), PowerSearch(10), "shared")]
    compare(
        "inputs, 3% of the spread", model, batches, {"epsilon": Relative(0.03)}, [*searches, None]
    )
    for share in (0.003, 0.02, 0.18):  # the last is the paper's 8 for a norm of 45
        sizes = {"weight_epsilon": Relative(share)}
        compare(f"weights, {share:.1%} of the norm", model, batches, sizes, [*searches, None])
    masks = [{"mask": m} for m in ("random", PowerMask(1), PowerMask(10), "shared", "spectral")]
    for ratio in (0.02, 0.2):
        compare(f"connections, σ = {ratio}", model, batches, {"drop_ratio": ratio}, masks)
