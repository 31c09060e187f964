"""Enlarging, cropping and stretching a map are all linear, so each pixel is a weighted sum of a few cells."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.op import Node
from graphrt.tensor import Array

_TAPS = 3
"""Along an axis, a pixel lies between two cells of the enlarged map, and those between at most three of the map's."""


class Taps(NamedTuple):
    """For each pixel along one axis. A pixel's cells do not fall from one tap to the next."""

    cells: Array
    """int64 [3, pixels]"""
    weights: Array
    """float32 [3, pixels]; none is negative, and a pixel's add up to 1."""


class MaskParams(NamedTuple):
    down: Taps
    across: Taps
    threshold: float


def mask_params(op: ops.AssembleMasks | ops.HasMask, node: Node) -> MaskParams:
    _, map_height, map_width = node.operands[0].sizes
    window = op.window or (0, 0, map_height, map_width)
    top, left, bottom, right = window
    factor = next(factor for factor in (1, 2, 4) if all(edge * factor % 1 == 0 for edge in window))
    height, width = op.size
    return MaskParams(
        down=_taps(height, top, bottom, map_height, factor),
        across=_taps(width, left, right, map_width, factor),
        threshold=float(np.float32(op.threshold)),
    )


@lru_cache(maxsize=16)  # A node is planned again for each number of rows.
def _taps(pixels: int, start: float, stop: float, cells: int, factor: int) -> Taps:
    """For a window from `start` to `stop` of so many `cells`, which are first enlarged `factor` times."""
    each_pixel = np.arange(pixels)
    fine_cells = round((stop - start) * factor)
    terms = [
        (cell, fine_weight * weight)
        for fine_cell, fine_weight in _neighbours(each_pixel, pixels, fine_cells)
        for cell, weight in _neighbours(fine_cell + round(start * factor), cells * factor, cells)
    ]
    first_cell = terms[0][0]
    last_cell = terms[-1][0]
    weights = np.zeros((_TAPS, pixels))
    for cell, weight in terms:
        weights[cell - first_cell, each_pixel] += weight
    return Taps(np.minimum(first_cell + np.arange(_TAPS)[:, None], last_cell), weights.astype(np.float32))


def _neighbours(targets: Array, target_size: int, source_size: int) -> list[tuple[Array, Array]]:
    """Linear resizing: the source before each target and the one after it, with their weights."""
    position = np.clip((targets + 0.5) * source_size / target_size - 0.5, 0, source_size - 1)
    before = np.floor(position)
    fraction = position - before
    return [(before.astype(np.int64), 1 - fraction), (np.ceil(position).astype(np.int64), fraction)]
