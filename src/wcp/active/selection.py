"""A batch of rows to label on a sheet: chosen ones, with random ones among them."""

import numpy as np
import torch

from wcp.active.strategy import QueryStrategy
from wcp.common import InputError
from wcp.data.examples import Examples, take
from wcp.ensemble import HashOrder
from wcp.ensemble.hash_order import CHOSEN_PER_DRAWN
from wcp.modalities import Modality
from wcp.run.model import Run

# The distances among so many rows take 64 MB.
_MAX_CANDIDATES = 4000


def suggestions(
    examples: Examples,
    blank: np.ndarray,
    count: int,
    modality: Modality,
    device: torch.device,
    run: Run | None,
) -> np.ndarray:
    """Pick the rows that are most worth labeling. Every fourth is drawn at random.

    Parameters
    ----------
    examples : DataFrame or ndarray
        All the rows.
    blank : ndarray of bool, of shape (rows,)
        Which of them have no label.
    count : int
        How many to pick, if there are so many.
    modality : Modality
        What encodes the rows.
    device : torch.device
        Where the encoder and the network work.
    run : Run or None
        The fit so far. Without one, the picks cover the data.

    Returns
    -------
    ndarray of int
        Indices into `examples`.
    """
    hash_order = HashOrder(modality.fingerprints(examples))
    rows = _rows_to_encode(hash_order, blank, count, modality)
    inputs, readable = modality.encode(take(examples, rows), device)
    rows = rows[readable]

    # From here on, indices are into `rows`.
    unlabeled = np.flatnonzero(blank[rows])
    labeled = np.flatnonzero(~blank[rows])
    count = min(count, len(unlabeled))
    if not count:
        raise InputError("Every unlabeled row is a copy of a labeled one, or cannot be read.")
    drawn, candidates = np.split(unlabeled, [count // (CHOSEN_PER_DRAWN + 1)])
    chosen = QueryStrategy(inputs, modality, device, run).pick(
        unlabeled=candidates,
        labeled=np.concatenate([drawn, labeled]),
        count=count - len(drawn),
        copies=hash_order.copies[rows],
    )
    drawn_positions = CHOSEN_PER_DRAWN * np.arange(1, len(drawn) + 1)
    return rows[np.insert(chosen, drawn_positions, drawn)]


def _rows_to_encode(
    hash_order: HashOrder, blank: np.ndarray, count: int, modality: Modality
) -> np.ndarray:
    """List the first `count` blank rows of the order, then other candidates, then labeled rows."""
    limit = max(_MAX_CANDIDATES, count)
    # A fit has encoded the start of the order. Within that, the candidates may be any.
    already_encoded = modality.max_unlabeled_rows or len(blank)
    unlabeled = hash_order.draw_distinct(blank)[: max(already_encoded, count)]
    first, others = np.split(unlabeled, [count])
    shuffled = others[torch.randperm(len(others)).numpy()]
    labeled = hash_order.draw(~blank)[:limit]
    return np.concatenate([first, shuffled[: limit - len(first)], labeled])
