"""What the estimator and the command do when told nothing. docs/benchmarks.md has the evidence."""

from dataclasses import replace

from wcp.perturb import Relative
from wcp.training.recipe import Recipe, Schedule

_SMOOTHING = {"epsilon": Relative(0.18), "ramp": 0.3}
_CLUSTERING = {**_SMOOTHING, "entropy": 0.3, "balance": 1.0}
_NOISY = {"noise": 0.5, "weight": 10.0}

# Tables and embeddings get a committee of small networks, each of which holds out one fold.
VECTORS = Recipe(
    Schedule(steps=2000, rate=0.01, weight_decay=0.1),
    labeled_batch=48,
    unlabeled_batch=256,
    method="wcp",
    settings={
        # Perturbing weights and connections too did not lower the error here.
        "wcp": {**_CLUSTERING, "weight_epsilon": 0.0, "drop_ratio": 0.0},
        "vat_entropy": _CLUSTERING,
        "vat": _SMOOTHING,
        "random": _SMOOTHING,
        "pi": _NOISY,
        "temporal_ensembling": _NOISY,
        "mean_teacher": {**_NOISY, "decay": 0.99},
        "softmatch": {"decay": 0.99},
    },
)

# Up to this side, images are taken for benchmark-like thumbnails, not photos.
THUMBNAIL_SIDE = 64

# This suits any network, so it is what a user's own gets.
_PIXELS = Recipe(
    Schedule(steps=3000, rate=0.004, warm_up=0.03, decay_from=0.4, weight_decay=0.1, averaged=0.02),
    labeled_batch=64,
    unlabeled_batch=96,
    method="wcp_match",
    settings={
        "wcp_match": {"decay": 0.99, "ramp": 0.2, "drop_ratio": 0.0},
        "softmatch": {"decay": 0.99, "ramp": 0.2},
        "fixmatch": {"ramp": 0.2},
        "wcp": _CLUSTERING,
        "vat_entropy": _CLUSTERING,
        "vat": _SMOOTHING,
    },
)

# The built-in convnet normalises after every layer, so it bears Muon at a high rate.
_CONVNET = replace(
    _PIXELS,
    schedule=replace(_PIXELS.schedule, rate=0.02, weight_decay=0.15, muon=True),
    unlabeled_batch=128,
    # Labeled images keep their colours, because brightness may be what tells the classes apart.
    labeled_view="medium",
    # Until the labels are learnt well, a step on them is worth more than one on pseudo-labels.
    warm_start_epochs=60,
)

# A user's own module on vectors has no augmentation to lean on.
OWN_MODEL = Recipe(
    Schedule(steps=1500, rate=0.002),
    labeled_batch=64,
    unlabeled_batch=256,
    method="wcp",
    settings=VECTORS.settings,
)

# The steered loss sizes its radius by the harm, which suits words and photos alike.
FINETUNE = Recipe(
    Schedule(steps=40, rate=1e-4, warm_up=0.1, weight_decay=0.01),
    labeled_batch=16,
    unlabeled_batch=16,
    method="wcp",
)

# These two are by the kind of encoder.
ENCODERS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "facebook/dinov2-small"}
# A fit encodes this many unlabeled rows. More gain little, at a high price.
MOST_ENCODED = {"text": 30_000, "image": 4_000}


def pixels(*, grey: bool, on_gpu: bool, own_model: bool = False) -> Recipe:
    """Choose the recipe for images that are learnt from scratch."""
    recipe = _PIXELS if own_model else _CONVNET
    if not grey:
        # On photos, WCP has shown no gain over the steps that it costs.
        recipe = recipe.using(share=0.0)
    if on_gpu:
        recipe = replace(recipe, labeled_batch=128, unlabeled_batch=512).lasting(20_000)
    return recipe


def committee(rows: int, narrow: bool, outputs: int) -> tuple[Recipe, tuple[int, ...]]:
    """Choose a committee's recipe and the widths of its hidden layers."""
    is_large = outputs > 16 or (not narrow and rows > 5000)
    if is_large:
        return scaled(VECTORS, rows), (256, 128)
    # A small job learns as much from a fifth of the arithmetic.
    small = replace(VECTORS, labeled_batch=32, unlabeled_batch=96).lasting(1100)
    return scaled(small, rows), (128, 64)


def scaled(recipe: Recipe, rows: int) -> Recipe:
    """Shorten a recipe for fewer than 50,000 rows, by the square root of their share."""
    share = min(1.0, max(0.05, (rows / 50_000) ** 0.5))
    return recipe.lasting(round(recipe.schedule.steps * share))


def trees_for(steps: int) -> int:
    """Choose a forest's size. A fit that is cut very short should not wait for a full one."""
    return min(60, max(10, steps // 2))


def rows_for(steps: int) -> int:
    """Limit the rows among which neighbours are sought. Only a short fit meets the limit."""
    return max(2000, 100 * steps)


def convnet_width(*, grey: bool, on_gpu: bool, seconds: float | None = None) -> int:
    """Choose the filters of the first layer. Grey images need half as many as colour ones.

    The best number of weights grows as the root of the arithmetic (Hoffmann et al., 2022), so the
    width grows as the fourth root of a time budget, from 32 at one minute to what a GPU gets.
    """
    minutes = max(1.0, (seconds or 0) / 60)
    width = 128 if on_gpu else min(128, 16 * int(2 * minutes**0.25))
    return width // 2 if grey else width
