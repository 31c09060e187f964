"""Every roi node pools bins of one or more levels; they differ in where the bins lie and how cells combine."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.op import Node
from graphrt.tensor import Array

LARGEST_COORDINATE = 2.0**24
"""Beyond this, float32 cannot tell neighbouring cells apart."""
_LEVEL_EPSILON = 1e-6
"""It is part of the formula of MultiScaleRoIAlign."""
_LEAST_SIDE = 1e-38
"""Still above 0 in float32."""


class BinKind(IntEnum):
    SAMPLES = 0
    """RoIAlign's: points between the cells."""
    WHOLE_CELLS = 1
    """RoIPool's."""
    POSITION_SENSITIVE = 2
    """PSROIPooling's: whole cells, and each bin has channels of its own."""


SAMPLES, WHOLE_CELLS, POSITION_SENSITIVE = BinKind


class Binning(NamedTuple):
    kind: BinKind
    rows: int
    columns: int
    takes_max: bool = False
    sampling_ratio: int = 0
    aligned: bool = False
    offset: float = 0.0
    """Added to a roi's sides when its level is chosen."""


class Level(NamedTuple):
    """A map, for the rois whose `sqrt(area)` is at least `smallest` and not at least `too_large`."""

    scale: float
    smallest: float = -math.inf
    too_large: float = math.nan


class RoiParams(NamedTuple):
    binning: Binning
    levels: tuple[Level, ...]


def roi_params(op: ops.RoIAlign | ops.RoIPool | ops.PSROIPooling | ops.MultiScaleRoIAlign, node: Node) -> RoiParams:
    if isinstance(op, ops.PSROIPooling):
        binning = Binning(BinKind.POSITION_SENSITIVE, rows=op.group_size, columns=op.group_size)
        return RoiParams(binning, (Level(op.spatial_scale),))
    rows, columns = op.output_size
    if isinstance(op, ops.RoIPool):
        return RoiParams(Binning(BinKind.WHOLE_CELLS, rows, columns, takes_max=True), (Level(op.spatial_scale),))
    binning = Binning(BinKind.SAMPLES, rows, columns, sampling_ratio=op.sampling_ratio, aligned=op.aligned)
    if isinstance(op, ops.RoIAlign):
        return RoiParams(binning._replace(takes_max=op.mode == "max"), (Level(op.spatial_scale),))
    return RoiParams(binning._replace(offset=float(op.pixel_offset)), _pyramid(op))


def _pyramid(op: ops.MultiScaleRoIAlign) -> tuple[Level, ...]:
    # The level's formula, solved for the side at which each level begins. Area 0 is always the finest.
    with np.errstate(over="ignore"):
        sides = op.canonical_scale * np.exp2(-np.log2(op.scales[1:]) - op.canonical_level - _LEVEL_EPSILON)
        boundaries = np.maximum(sides, _LEAST_SIDE).astype(np.float32).tolist()
    starts = [-math.inf, *boundaries]
    stops = [*boundaries, math.nan]
    return tuple(Level(scale, start, stop) for scale, start, stop in zip(op.scales, starts, stops))


def levels_of(params: RoiParams, rois: Array) -> Array:
    """Each roi's position in `params.levels`."""
    with np.errstate(all="ignore"):
        sides = rois[:, 3:] - rois[:, 1:3]
        areas = (sides + params.binning.offset).prod(axis=1)
        side = np.where((sides >= 0).all(axis=1), np.sqrt(areas), 0)
    positions = np.zeros(len(rois), int)
    for position, level in enumerate(params.levels):
        positions[side >= level.smallest] = position
    return positions
