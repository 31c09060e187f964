"""Sums that stay accurate however long they are."""

from collections.abc import Sequence

import numpy as np

from graphrt_numpy.table import Array


def precise_sum(x: Array, axes: int | Sequence[int], *, keepdims: bool = False) -> Array:
    """Along any axis but the last, NumPy adds one by one. A million floats would then lose a hundredth of their sum."""
    if x.dtype.kind != "f":
        return x.sum(axes, keepdims=keepdims)
    return x.sum(axes, np.float64, keepdims=keepdims).astype(x.dtype)
