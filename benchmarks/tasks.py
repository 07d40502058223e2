"""The real tasks on which the defaults are judged."""

from functools import cache

import numpy as np
import pandas as pd
import torch
from common import DATA, image_set
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import wcp
from wcp.modalities import Request, fit_modality
from wcp.modalities.columns import NumberColumn

LABELS = {
    "mnist": 100,
    "pendigits": 50,
    "letter": 260,
    "dry_bean": 70,
    "adult": 100,
    "banking77": 385,
    "flowers": 15,
}


@cache
def load(name):
    """X, y, X_test and y_test, as a user would have them."""
    if name == "mnist":
        X, y, X_test, y_test = (part.numpy() for part in image_set(name))
        return X.reshape(-1, 784), y, X_test.reshape(-1, 784), y_test
    (X, y), (X_test, y_test) = (wcp.read(DATA / name, split=split) for split in ("train", "test"))
    return X, y.to_numpy(), X_test, y_test.to_numpy()


@cache
def for_peers(name):
    """Tables standardised and one-hot, pixels as 64 components, texts and photos embedded."""
    X, _, X_test, _ = load(name)
    if name == "mnist":
        components = PCA(64, random_state=0).fit(X / 255)
        return components.transform(X / 255), components.transform(X_test / 255)
    modality = fit_modality(Request(X))
    if modality.columns[0].encoder:
        both = [modality.encode(part, torch.device("cpu"))[0].numpy() for part in (X, X_test)]
        return [(part - both[0].mean(0)) / both[0].std(0).mean() for part in both]
    table = pd.concat([X, X_test], ignore_index=True)
    numbers = [column.name for column in modality.columns if isinstance(column, NumberColumn)]
    scaled = StandardScaler().fit(X[numbers].astype(float)).transform(table[numbers].astype(float))
    others = table.drop(columns=numbers)
    features = np.hstack([scaled, pd.get_dummies(others)]) if others.shape[1] else scaled
    return features[: len(X)], features[len(X) :]
