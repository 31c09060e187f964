"""The nodes that pool over rois."""

import math
from functools import partial
from typing import Any, cast

import numpy as np

from graphrt import Node, ops
from graphrt.backend import Context, Factory, checks
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.rois import BinKind, Binning, RoiParams, roi_params
from graphrt_numba.common.functions.strided import copy, dense, permuted
from graphrt_numba.common.kernels.scratch import Scratch
from graphrt_numba.detection.fused import READ_CHANNELS_LAST, RoisOfChannelsLast
from graphrt_numba.detection.kernels import rois
from graphrt_numba.function import NativeFunction
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_TO_CHANNELS_LAST = (0, 2, 3, 1)


def _axis_scratch(f: NativeFunction, work: Work, binning: Binning, bins: int, size: int) -> Scratch:
    """For a `rois.Axis` of so many bins, on a map of at most `size` cells."""
    entries = bins * rois.bin_room(binning, size)
    return f.per_thread(work, ints=2 * bins + 1 + entries, floats=entries)


def _pool(p: RoiParams, node: Node, context: Context, channels_last: bool = False) -> NativeFunction:
    """The inputs are a map for each level, and then the rois."""
    f = NativeFunction(node, context)
    f.explain = partial(checks.check_rois, p)
    binning = p.binning
    maps = node.operands[:-1]
    boxes = f.input(len(maps))
    output_shape = node.outputs[0].sizes
    work = Work(items=output_shape[0], cycles=3 * math.prod(output_shape))
    if not work.items:
        return f
    if binning.kind == BinKind.POSITION_SENSITIVE:
        x = rois.Map(f.input("features"), *maps[0].sizes)
        f.add(rois.pool_position_sensitive(work, binning, p.levels[0].scale, f.output(), x, boxes))
        return f

    shapes = [x.sizes if channels_last else [x.sizes[axis] for axis in _TO_CHANNELS_LAST] for x in maps]
    _, most_height, most_width, channels = np.max(shapes, axis=0).tolist()
    tile = rois.WIDE_TILE if channels >= rois.WIDE_TILE.width else rois.NARROW_TILE
    # The levels take turns, so they share all scratch.
    transposed = f.scratch(0 if channels_last else max(map(math.prod, shapes)) + LANES)
    down = _axis_scratch(f, work, binning, binning.rows, most_height)
    across = _axis_scratch(f, work, binning, binning.columns, most_width)
    staging = f.per_thread(work, ints=0, floats=binning.rows * binning.columns * tile.width)
    for position, (level, shape) in enumerate(zip(p.levels, shapes)):
        data = f.input(position)
        if not channels_last:
            f.add(copy(shape, dense(transposed, shape), permuted(dense(data, maps[position].sizes), _TO_CHANNELS_LAST)))
            data = transposed
        images, height, width, _ = shape
        x = rois.Map(data, images, channels, height, width)
        f.add(rois.pool(work, tile, binning, level, f.output(), x, boxes, down, across, staging))
    return f


def _pool_channels_last(node: Node, context: Context) -> NativeFunction:
    layer: Any = cast(RoisOfChannelsLast, node.op).layer
    return _pool(roi_params(layer, node), node, context, channels_last=True)


FUNCTIONS = {
    **dict.fromkeys((*READ_CHANNELS_LAST, ops.PSROIPooling), helpers.create_roi_pooling(_pool)),
    RoisOfChannelsLast: Factory(_pool_channels_last),
}
