"""Every roi node pools bins of one or more levels; they differ in where the bins lie and how cells combine."""

import math
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.op import Node
from graphrt.tensor import Array

SAMPLES, WHOLE_CELLS, POSITION_SENSITIVE = range(3)
LARGEST_COORDINATE = 2.0**24
"""Beyond this, float32 cannot tell neighbouring cells apart."""


class Binning(NamedTuple):
    kind: int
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
        return RoiParams(Binning(POSITION_SENSITIVE, op.group_size, op.group_size), (Level(op.spatial_scale),))
    rows, columns = op.output_size
    if isinstance(op, ops.RoIPool):
        return RoiParams(Binning(WHOLE_CELLS, rows, columns, takes_max=True), (Level(op.spatial_scale),))
    binning = Binning(SAMPLES, rows, columns, sampling_ratio=op.sampling_ratio, aligned=op.aligned)
    if isinstance(op, ops.RoIAlign):
        return RoiParams(binning._replace(takes_max=op.mode == "max"), (Level(op.spatial_scale),))
    # The level's formula, solved for the side at which each level begins. Area 0 is always the finest.
    with np.errstate(over="ignore"):
        sides = op.canonical_scale * np.exp2(-np.log2(op.scales[1:]) - op.canonical_level - 1e-6)
        starts = np.maximum(sides, 1e-38).astype(np.float32).tolist()
    levels = map(Level, op.scales, [-math.inf, *starts], [*starts, math.nan])
    return RoiParams(binning._replace(offset=float(op.pixel_offset)), tuple(levels))


def levels_of(params: RoiParams, rois: Array) -> Array:
    """Each roi's position in `params.levels`."""
    with np.errstate(all="ignore"):
        sides = rois[:, 3:] - rois[:, 1:3]
        side = np.where((sides >= 0).all(axis=1), np.sqrt((sides + params.binning.offset).prod(axis=1)), 0)
    return sum((side >= level.smallest for level in params.levels[1:]), np.zeros(len(rois), int))
