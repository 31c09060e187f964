"""Priors, and the decoding and clipping of boxes, as constants and arithmetic."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.backend.params.boxes import box_decode_params
from graphrt.backend.params.priors import prior_params
from graphrt.formats.calls import call, folded, ints, reshape, take
from graphrt.formats.onnx.expansions.common import Inexact, add, divide, gather, multiply, subtract
from graphrt.op import Node, Op
from graphrt.tensor import FLOAT, Tensor


def constant_priors(op: Op, node: Node) -> Sequence[Tensor]:
    if not (values := folded(node)):
        raise Inexact("its result is not a constant")
    return values


def prior_box(op: ops.PriorBox | ops.PriorBoxClustered, node: Node) -> Tensor:
    """From a line for each row and each column of cells. A table of all priors would outweigh a slim 8-bit network."""
    params = prior_params(op, node)
    grid = params.grid
    x = (np.arange(grid.width, dtype=FLOAT) + grid.offset) * grid.step_x
    y = (np.arange(grid.height, dtype=FLOAT) + grid.offset) * grid.step_y
    centres = add(np.outer(x, [1, 0, 1, 0])[:, None], np.outer(y, [0, 1, 0, 1])[:, None, None])
    boxes = divide(add(centres, params.cell_boxes), params.extent)
    boxes = call(ops.Min(), call(ops.Max(), boxes, params.lowest), params.highest)
    variances = call(ops.Expand(), params.variances, ints(*boxes.sizes))
    return reshape(call(ops.Concat(axis=0), boxes, variances), 1, 2, -1)


def halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """The first two and the last two of four numbers."""
    return take(x, axis=-1, start=0, stop=2), take(x, axis=-1, start=2, stop=4)


def decoded(
    anchors: Tensor, deltas: Tensor, *, offset: float = 0, inset: float = 0, max_log_scale: float = math.inf
) -> Tensor:
    """Each anchor's centre moves by two deltas, in units of its size; the other two scale that size, as logarithms."""
    near_corner, far_corner = halves(anchors)
    shift, log_scale = halves(deltas)
    size = add(subtract(far_corner, near_corner), offset)
    centre = add(add(near_corner, multiply(size, 0.5)), multiply(shift, size))
    scale = call(ops.Exp(), call(ops.Min(), log_scale, max_log_scale))
    half_size = multiply(multiply(size, scale), 0.5)
    return call(ops.Concat(axis=-1), subtract(centre, half_size), subtract(add(centre, half_size), inset))


def clipped(boxes: Tensor, limits: Any) -> Tensor:
    return call(ops.Max(), call(ops.Min(), boxes, limits), 0.0)


def _boxes_per_row(x: Tensor) -> int:
    width = x.shape[-1]
    if not isinstance(width, int):
        raise Inexact("its last axis has no fixed size")
    return width // 4


def box_decode(op: ops.BoxDecode, node: Node) -> Tensor:
    params = box_decode_params(op, node)
    boxes, deltas, *variances = node.operands
    count = _boxes_per_row(deltas)
    same_rows = [0] * (deltas.rank - 1)  # To Reshape, a 0 keeps the size.
    deltas = reshape(deltas, *same_rows, count, 4)
    deltas = multiply(deltas, reshape(variances[0], 0, 1, 4)) if variances else divide(deltas, list(op.weights))
    corners = take(boxes, axis=1, start=-4, stop=5)  # A roi has its image's number before them.
    anchors = reshape(divide(corners, params.scale), 0, 1, 4)
    result = decoded(anchors, deltas, offset=params.offset, inset=params.inset, max_log_scale=params.max_log_scale)
    if params.clips:
        result = clipped(result, [params.max_x, params.max_y] * 2)
    return reshape(multiply(result, params.final_scale), *same_rows, count * 4)


def box_clip(op: ops.BoxClip, node: Node) -> Tensor:
    boxes, im_info = node.operands[:2]
    if im_info.rank == 2 and im_info.shape[0] != 1:
        raise Inexact("it may have an im_info row for each of several images")
    height_width_scale = reshape(im_info, -1)
    limits = gather(height_width_scale, ints(1, 0, 1, 0))
    if op.dialect == "paddle":
        scale = take(height_width_scale, axis=0, start=2, stop=3)
        original_size = call(ops.Floor(), add(divide(limits, scale), 0.5))
        limits = subtract(original_size, 1.0)
    if boxes.shape[-1] == 5:
        images = take(boxes, axis=1, start=0, stop=1)
        corners = take(boxes, axis=1, start=1, stop=5)
        return call(ops.Concat(axis=1), images, clipped(corners, limits))
    return clipped(boxes, call(ops.Tile(), limits, ints(_boxes_per_row(boxes))))
