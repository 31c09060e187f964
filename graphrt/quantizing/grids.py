"""Chooses the grid of a dense layer's input: a scale for each channel, and one zero point."""

from typing import NamedTuple

import numpy as np

from graphrt.quantizing.layers import Layer
from graphrt.quantizing.moments import Moments
from graphrt.quantizing.rounding import shortened
from graphrt.tensor import Array

_HIGHEST_LEVEL = 255
_POSITIONS_FOR_A_SURE_RANGE = 30_000
_HEADROOM_EXPONENT = 1 / 8
_MOST_HEADROOM = 2
_NARROWEST_SHARE = 0.01
"""Of the widest range. A channel that no calibration picture excited may yet be by another."""
_MOST_NOISE = 2
"""What a channel's rounding may add to the outputs, over the most that any channel's must."""


class Grid(NamedTuple):
    scales: Array
    """float32 [channels]"""
    zero_point: int


def choose_grid(layer: Layer, moments: Moments) -> Grid:
    # The fewer values a channel has shown, the more will other pictures exceed its range.
    headroom = np.clip((_POSITIONS_FOR_A_SURE_RANGE / moments.positions) ** _HEADROOM_EXPONENT, 1, _MOST_HEADROOM)
    weights = layer.rows().reshape(layer.filters, -1, layer.taps)
    gains = np.sqrt((weights**2).sum(axis=(0, 2)))

    # A row for each zero point, with the finest scales that still cover the ranges.
    below = np.arange(_HIGHEST_LEVEL + 1).clip(1e-9)[:, None]
    above = below[::-1]
    finest = headroom * np.maximum(moments.high / above, -moments.low / below)
    scales = _shared_with_weights(finest, gains)
    zero_point = int(((scales * gains) ** 2).sum(axis=1).argmin())
    return Grid(shortened(scales[zero_point]), zero_point)


def _shared_with_weights(finest: Array, gains: Array) -> Array:
    """Scales halfway between each channel's own and the widest one, in ratio.

    A channel's scale is multiplied into its weights, which share a filter's step. So with its own scale, a narrow
    channel's weights would round to nothing, and with the widest one its values would.
    """
    widest = finest.max(axis=-1, keepdims=True)
    halfway = np.sqrt(np.maximum(finest, _NARROWEST_SHARE * widest) * widest)
    # A channel may be narrow only because its weights are large. Its rounding must not drown the others.
    largest_noise = _MOST_NOISE * (finest * gains).max(axis=-1, keepdims=True)
    scales = np.minimum(halfway, largest_noise / gains.clip(1e-30))
    return np.where(scales > 0, scales, 1)
