"""`predict` on new texts and photos, beside the same encoders at their libraries' defaults.

For the figures with AVX2 alone, pass --avx2. Needs the `benchmarks` extra.
"""

import os
import sys

if "--avx2" in sys.argv:
    for name in ("ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY", "MKL_ENABLE_INSTRUCTIONS"):
        os.environ[name] = "avx2" if name.startswith("ATEN") else "AVX2"

import tempfile
from contextlib import nullcontext
from unittest import mock

import numpy as np
import torch
import transformers
from common import hide, print_hardware, print_header, print_row, spread, take_turns
from PIL import Image
from sentence_transformers import SentenceTransformer
from tasks import LABELS, load

import wcp
from wcp.modalities.defaults import ENCODERS

ROUNDS = 3
TIMED = {"banking77": 1500, "flowers": 48}


def without_bfloat16():
    return mock.patch("torch.cpu.get_capabilities", return_value={})


def their_texts():
    model = SentenceTransformer(ENCODERS["text"], device="cpu")
    return lambda X: model.encode(X.text.tolist())


def their_photos():
    reader = transformers.BitImageProcessorPil.from_pretrained(ENCODERS["image"])
    model = transformers.AutoModel.from_pretrained(ENCODERS["image"])

    @torch.inference_mode()
    def encode(X):
        for paths in np.array_split(X.iloc[:, 0].to_numpy(), len(X) // 8):
            model(**reader([Image.open(path) for path in paths], return_tensors="pt"))

    return encode


def row(name, theirs, avx2):
    X, y, X_test, y_test = load(name)
    few = hide(y, LABELS[name], 0)
    rows = np.flatnonzero((few != None) | (np.arange(len(y)) % (20 if avx2 else 2) == 0))  # noqa: E711
    model = wcp.WCPClassifier(random_state=0, steps=10 if avx2 else None).fit(
        X.iloc[rows], few[rows]
    )
    timed = X_test.sample(TIMED[name], random_state=0)

    def ours():
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, WCP_CACHE=empty):
            model.predict(timed)

    slow, fast = np.array(take_turns([lambda: theirs(timed), ours], ROUNDS))
    each = (f"{1000 * np.median(seconds) / len(timed):.2f}" for seconds in (slow, fast))
    figures = [" → ".join(each), spread(slow / fast, 2)]
    if not avx2:
        here = model.predict(X_test)
        with without_bfloat16():
            elsewhere = model.predict(X_test)
        errors = (f"{np.mean(found != y_test):.2%}" for found in (elsewhere, here))
        figures += [" → ".join(errors), f"{np.mean(here == elsewhere):.2%}"]
    print_row(name, *figures)


if __name__ == "__main__":
    avx2 = "--avx2" in sys.argv
    print_hardware()
    print_header("task", "ms a row", "speed-up", "error, float32 → bfloat16", "same class in both")
    with without_bfloat16() if avx2 else nullcontext():
        row("banking77", their_texts(), avx2)
        row("flowers", their_photos(), avx2)
