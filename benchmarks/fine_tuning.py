"""Fine-tuning a Hugging Face classifier from three labels per class.

Each seed draws ten of banking77's intents about cards, which are easily confused, and keeps their
short texts.
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import torch
import transformers
from common import DATA, hide, print_hardware, print_header, print_row, spread

import wcp
from wcp.modalities.defaults import ENCODERS
from wcp.training.runtime import Runtime

SEEDS = range(10, 14)
CLASSES = 10
STEPS = 200


def texts_and_classes(split, seed):
    X, y = wcp.read(DATA / "banking77", split=split)
    about_cards = sorted(name for name in y.unique() if "card" in name)
    drawn = pd.Index(np.random.default_rng(seed).choice(about_cards, CLASSES, replace=False))
    kept = y.isin(drawn) & (X.text.str.len() < 70)
    return X.text[kept].to_numpy(object), drawn.get_indexer(y[kept])


def own_loop(texts, few, tested, regularizer=None):
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODERS["text"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        ENCODERS["text"], num_labels=CLASSES
    ).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-4, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, STEPS // 10, STEPS)
    labeled = np.flatnonzero(pd.notna(few))

    def tokens(some):
        return tokenizer(list(some), padding=True, return_tensors="pt")

    for _ in range(STEPS):
        rows = labeled[torch.randperm(len(labeled))[:8]]
        others = tokens(texts[torch.randint(len(texts), (16,))])
        with Runtime.pick("cpu").autocast():
            loss = model(**tokens(texts[rows]), labels=torch.tensor(few[rows].tolist())).loss
            if regularizer is not None:
                loss = loss + regularizer(model, others)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return model.eval()(**tokens(tested)).logits.argmax(1).numpy()


def errors(seed):
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    (texts, y), (tested, truth) = (texts_and_classes(split, seed) for split in ("train", "test"))
    few = hide(y, 3 * CLASSES, seed)

    def loop(*regularizer):
        torch.manual_seed(seed)
        return own_loop(texts, few, tested, *regularizer)

    frozen = wcp.WCPClassifier(random_state=seed).fit(texts, few)
    guesses = {
        "your loop, labels only": loop(),
        "with `WCPLoss()`": loop(wcp.WCPLoss()),
        "`WCPClassifier()`, on the frozen encoder": frozen.predict(tested),
    }
    return {title: 100 * np.mean(found != truth) for title, found in guesses.items()}


if __name__ == "__main__":
    print_hardware()
    print_header("what", "test error", "− labels only")
    with ProcessPoolExecutor(2, get_context("spawn")) as processes:
        draws = pd.DataFrame(processes.map(errors, SEEDS))
    for title, column in draws.items():
        print_row(title, spread(column), spread(column - draws.iloc[:, 0]))
