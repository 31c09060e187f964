"""Weights that a test and its reference framework can both make, so that no file has to hold them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np


def seeded_weights(shapes: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
    """They keep the signal's size. RandomState gives the same numbers in every version of NumPy."""
    rng, weights = np.random.RandomState(0), {}
    for name, shape in sorted(shapes.items()):
        if len(shape) > 1:
            values = rng.normal(0, 1 if "embeddings" in name else math.prod(shape[1:]) ** -0.5, shape)
        else:
            values = rng.uniform(0.7, 1.3, shape) if name.endswith(("weight", "var")) else rng.normal(0, 0.1, shape)
        weights[name] = values.astype(np.float32)
    return weights
