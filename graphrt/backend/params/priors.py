"""PriorBox, PriorBoxClustered and ComputeAllAnchors all repeat one cell's boxes over a grid."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.op import Node
from graphrt.tensor import Array, Tensor


class Grid(NamedTuple):
    """Cell (h, w) is centred at `((w + offset) * step_x, (h + offset) * step_y)`."""

    height: int
    width: int
    step_x: float
    step_y: float
    offset: float


class PriorParams(NamedTuple):
    grid: Grid
    cell_boxes: Array
    """[P, 4]: corners in pixels from a cell's centre."""
    extent: Array
    """[4], like the fields below: what each corner is divided by, and then limited to."""
    lowest: Array
    highest: Array
    variances: Array


def prior_params(op: ops.PriorBox | ops.PriorBoxClustered, node: Node) -> PriorParams:
    def map_size(tensor: Tensor) -> tuple[int, int]:
        return tensor.sizes[op.layout.index("H")], tensor.sizes[op.layout.index("W")]

    height, width = map_size(node.operands[0])
    image_height, image_width = op.image_size or map_size(node.operands[1])
    step_x, step_y, offset = op.step_w, op.step_h, op.offset
    lowest, highest = ([0.0] * 4, [1.0] * 4) if op.clip else ([-math.inf] * 4, [math.inf] * 4)
    if isinstance(op, ops.PriorBoxClustered):
        boxes = [(-w / 2, -h / 2, w / 2, h / 2) for w, h in zip(op.widths, op.heights)]
    else:
        boxes = list(_cell_boxes(op, image_height))
        if not op.scale_all_sizes:
            step_x, step_y = step_x * image_height, step_y * image_height
        if op.fixed_sizes:
            lowest[:2], highest[2:] = (0, 0), (1, 1)
        if op.dialect == "openvino" and not (step_x and step_y):
            offset = 0.5
    if not (step_x and step_y):
        step_x, step_y = image_width / width, image_height / height
    tables = boxes, [image_width, image_height] * 2, lowest, highest, np.resize(op.variances, 4)
    return PriorParams(Grid(height, width, step_x, step_y, offset), *(np.array(t, np.float32) for t in tables))


def anchor_grid(op: ops.ComputeAllAnchors, node: Node) -> Grid:
    return shifting_grid(op.feat_height, op.feat_width, op.spatial_scale)


def shifting_grid(height: int, width: int, spatial_scale: float) -> Grid:
    stride = float(1 / np.float32(spatial_scale))
    return Grid(height, width, stride, stride, 0.0)


_Box = tuple[float, float, float, float]


def _box(size: float, ratio: float = 1, x: float = 0, y: float = 0) -> _Box:
    half_width, half_height = size * math.sqrt(ratio) / 2, size / math.sqrt(ratio) / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


def _cell_boxes(op: ops.PriorBox, image_height: int) -> Iterator[_Box]:
    for side, density in zip(op.fixed_sizes, op.densities):
        gap = side // density
        shifts = [(gap - side) / 2 + k * gap for k in range(density)]
        yield from (_box(side, ratio, x, y) for ratio in op.fixed_ratios or op.ratios for y in shifts for x in shifts)
    if not op.scale_all_sizes:
        yield from (_box(size * image_height) for size in op.min_sizes)
        yield from (_box(op.min_sizes[0] * image_height, ratio) for ratio in op.ratios[1:])
        return
    for index, size in enumerate(op.min_sizes):
        square, *oblongs = (_box(size, ratio) for ratio in op.ratios)
        large = [_box(math.sqrt(size * op.max_sizes[index]))] if op.max_sizes else []
        yield from [square, *large, *oblongs] if op.min_max_aspect_ratios_order else [square, *oblongs, *large]
