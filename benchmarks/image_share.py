"""What WCP adds to the default for images: paired, at equal time, on training images held aside."""

import argparse
import time

import torch
from common import image_set, print_hardware, print_header, print_row, spread, standard_error

from wcp.modalities import defaults
from wcp.modalities.augment import ImageViews
from wcp.networks.convnet import convnet
from wcp.training.batches import TrainingSet, apply
from wcp.training.loop import Trainer
from wcp.training.runtime import Runtime

POOL, LABELS_PER_CLASS, TIMED_STEPS = 40_000, 400, 12
METHODS = {"the default": "wcp_match", "without WCP": "softmatch", "labels only": "supervised"}
RUNTIME, VIEW = Runtime.pick(compile=False), ImageViews(3, True)
ON_GPU = RUNTIME.device.type == "cuda"


def trainer_for(data, method, steps, seed):
    images, labels = data.train_images[:POOL], data.train_labels[:POOL]
    torch.manual_seed(seed)
    order = torch.randperm(POOL)
    known = torch.cat([order[labels[order] == code][:LABELS_PER_CLASS] for code in range(10)])
    pool = TrainingSet(images, labels, [known], torch.full((10,), 0.1), VIEW)
    recipe = (defaults.PIXELS_ON_GPU if ON_GPU else defaults.PIXELS).using(method).lasting(steps)
    model = convnet(3, 32, 10, defaults.convnet_width(3, ON_GPU))
    return Trainer(model, pool, recipe, RUNTIME, seed)


def step_costs(data):
    """Each method's time for a step, as a share of the first one's."""
    clock = time.perf_counter if ON_GPU else time.process_time
    trainers = [trainer_for(data, method, 1000, 0) for method in METHODS.values()]
    seconds = torch.zeros(TIMED_STEPS, len(trainers), dtype=torch.float64)
    for row in seconds:
        for place, trainer in enumerate(trainers):
            start = clock()
            trainer.step(), RUNTIME.wait()
            row[place] = clock() - start
    return (seconds / seconds[:, :1]).median(0).values.tolist()


def error(data, method, steps, seed):
    trainer = trainer_for(data, method, steps, seed)
    trainer.run()
    guesses = apply(trainer.result(), data.train_images[POOL:], VIEW, RUNTIME.device).argmax(1)
    return 100 * (guesses != data.train_labels[POOL:]).double().mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000, help="of the default")
    parser.add_argument("--seeds", type=int, default=3)
    asked, data, first = parser.parse_args(), image_set("cifar10"), None
    print_hardware()
    print_header("what", "steps", "validation error", "− the default")
    for (title, method), cost in zip(METHODS.items(), step_costs(data), strict=True):
        steps = round(asked.steps / cost)
        errors = torch.stack([error(data, method, steps, seed) for seed in range(asked.seeds)])
        first = errors if first is None else first
        print_row(title, steps, spread(errors), standard_error(errors - first))
