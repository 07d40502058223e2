"""The defaults on MNIST with 100 labels, as 784 plain features and as images, and `wcp demo`."""

import json
import re
import tempfile

from common import (
    DATA,
    command,
    hide,
    image_set,
    print_hardware,
    print_header,
    print_row,
    spread,
    timed,
)

from wcp import WCPClassifier

SEEDS = range(5)

if __name__ == "__main__":
    print_hardware()
    X, y, X_test, y_test = (part.numpy() for part in image_set("mnist"))
    X = X.reshape(-1, 784)
    X_test = X_test.reshape(-1, 784)
    errors = []
    seconds = []
    for seed in SEEDS:
        model, took = timed(
            lambda seed=seed: WCPClassifier(random_state=seed).fit(X, hide(y, 100, seed))
        )
        errors.append(100 * (1 - model.score(X_test, y_test)))
        seconds.append(took)
    print_header("what", "test error, %", "longest, s")
    print_row("MNIST, 784 features, 100 labels", spread(errors, 2), f"{max(seconds):.0f}")

    demos = [command("demo", "--seed", seed) for seed in SEEDS]
    lines = [re.findall(r" *(.+): +([\d.]+)% error", output) for output, _ in demos]
    for results in zip(*lines, strict=True):
        longest = max(took for _, took in demos)
        print_row(f"demo: {results[0][0]}", spread(error for _, error in results), f"{longest:.0f}")

    with tempfile.TemporaryDirectory() as run:
        _, took = command("train", DATA / "mnist", "--labels", 100, "--out", run)
        scores = json.loads(command("evaluate", run, DATA / "mnist", "--json")[0].splitlines()[-1])
    print_row(
        "wcp train mnist --labels 100, one draw", f"{100 * scores['error']:.2f}", f"{took:.0f}"
    )
