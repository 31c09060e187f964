"""Resizes 8-bit pictures as OpenCV does, which most detectors were trained behind: with no anti-aliasing.

Its fixed-point linear rounding matters: exact arithmetic moves a face detector's middling scores by 0.02.
"""

import numpy as np

from graphrt.backend.params.resampling import keys_cubic
from graphrt.tensor import Array

_LINEAR_BITS = 11


def resize(pixels: Array, height: int, width: int, interpolation: str) -> Array:
    """`pixels` is [H, W, C]; `interpolation` is nearest, linear or cubic."""
    if interpolation == "nearest":
        rows, columns = (
            (np.arange(n) * (1 / (n / size))).astype(int) for n, size in zip((height, width), pixels.shape)
        )
        return np.asarray(pixels[rows[:, None], columns])
    rows, row_weights = _taps(pixels.shape[0], height, interpolation)
    columns, column_weights = _taps(pixels.shape[1], width, interpolation)
    needed, positions = np.unique(rows, return_inverse=True)
    narrow = sum(pixels[needed[:, None], tap] * weights[:, None] for tap, weights in zip(columns, column_weights))
    lines = np.asarray(narrow)[positions.reshape(rows.shape)]
    weights = row_weights[..., None, None]
    if interpolation == "linear":  # Each product is cut short, to fit 16-bit lanes.
        resized: Array = (((lines >> 4) * weights >> 16).sum(axis=0) + 2) >> 2
    else:
        resized = np.rint((lines * weights).sum(axis=0))
    return resized.clip(0, 255)


def _taps(size: int, count: int, interpolation: str) -> tuple[Array, Array]:
    """The source positions and their weights, each [taps, count]."""
    centres = ((np.arange(count) + 0.5) * (size / count) - 0.5).astype(np.float32)
    taps = np.floor(centres) + np.array([0, 1] if interpolation == "linear" else [-1, 0, 1, 2], np.float32)[:, None]
    d = np.abs(taps - centres)
    if interpolation == "linear":
        weights = np.rint((1 - d) * (1 << _LINEAR_BITS)).astype(np.int32)
    else:
        weights = keys_cubic(d, -0.75)
    return taps.astype(int).clip(0, size - 1), weights
