"""Pooling over rois. Along each axis, a bin is a list of cells with weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphrt.backend.checks import check_rois
from graphrt.backend.params.proposals import round_half_away
from graphrt.backend.params.rois import POSITION_SENSITIVE, SAMPLES, WHOLE_CELLS, Binning, RoiParams, levels_of
from graphrt_numpy.table import Array


class _Bin(NamedTuple):
    cells: Array
    weights: Array
    has_zeros: bool = False
    """Some samples lie outside the map."""


def pool_rois(p: RoiParams, *inputs: Array) -> Array:
    check_rois(p, *inputs)
    *maps, rois = inputs
    b = p.binning
    depth = maps[0].shape[1] // (b.rows * b.columns if b.kind == POSITION_SENSITIVE else 1)
    pooled = np.zeros((len(rois), depth, b.rows, b.columns), np.float32)
    for patch, (image, x1, y1, x2, y2), level in zip(pooled, rois, levels_of(p, rois)):
        features, scale = maps[level][int(image)], p.levels[level].scale
        bins = _sampled_bins if b.kind == SAMPLES else _whole_bins
        across = list(bins(b, x1, x2, scale, b.columns, features.shape[2]))
        for row, y in enumerate(bins(b, y1, y2, scale, b.rows, features.shape[1])):
            for column, x in enumerate(across):
                planes = (
                    features[row * b.columns + column :: b.rows * b.columns]
                    if b.kind == POSITION_SENSITIVE
                    else features
                )
                if len(y.cells) and len(x.cells):
                    terms = planes[:, y.cells[:, None], x.cells] * (y.weights[:, None] * x.weights)
                    least = 0 if y.has_zeros or x.has_zeros else -np.inf
                    patch[:, row, column] = terms.max((1, 2), initial=least) if b.takes_max else terms.sum((1, 2))
    return pooled


def _sampled_bins(b: Binning, near: Array, far: Array, scale: float, bins: int, size: int) -> Iterator[_Bin]:
    start, end = near * scale - 0.5 * b.aligned, far * scale - 0.5 * b.aligned
    side = (end - start if b.aligned else np.maximum(end - start, 1)) / bins
    count = b.sampling_ratio or max(0, int(np.ceil(side)))
    for index in range(bins):
        origin, first, stop = start + index * side, 0, count
        if not b.sampling_ratio and count > size:  # Only samples near the map matter; the margin covers rounding.
            first, stop = max(0, int(-origin / side * count) - 32), min(count, int((size - origin) / side * count) + 32)
        samples = origin + (np.arange(first, stop).astype(np.float32) + 0.5) * side / count
        samples = samples[(samples >= -1) & (samples <= size)].clip(0, size - 1)
        below = np.floor(samples)
        cells = np.concatenate([below, np.minimum(below + 1, size - 1)]).astype(int)
        weights = np.concatenate([1 - (samples - below), samples - below])
        if not b.takes_max:
            cells, positions = np.unique(cells, return_inverse=True)
            weights = (np.bincount(positions, weights) / count).astype(np.float32)
        yield _Bin(cells, weights, len(samples) < count)


def _whole_bins(b: Binning, near: Array, far: Array, scale: float, bins: int, size: int) -> Iterator[_Bin]:
    steps = np.arange(bins + 1, dtype=np.float32)
    if b.kind == WHOLE_CELLS:
        start, end = (int(round_half_away(corner * scale)) for corner in (near, far))
        edges = steps * (np.float32(max(end - start + 1, 1)) / bins)
    else:
        near, far = round_half_away(near) * scale, (round_half_away(far) + 1) * scale
        start, edges = 0, near + steps * (np.maximum(far - near, 0.1) / bins)
    for low, high in zip(np.floor(edges), np.ceil(edges[1:])):
        cells = np.arange(int(np.clip(start + float(low), 0, size)), int(np.clip(start + float(high), 0, size)))
        yield _Bin(cells, np.ones(len(cells), np.float32) / (1 if b.takes_max else len(cells)))
