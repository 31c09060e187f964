"""The decoders of one-stage heads, for any batch and any size of map.

Each field of all levels is joined to `[N, M, width]`, with the rows in the order of the node's outputs. The rows that
pass are gathered, and only those are decoded. Their cells and anchors follow from their numbers, so that the file needs
no table with a line for each cell.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.backend.params.heads import BoxCode, HeadRules, head_rules, head_units
from graphrt.formats.calls import call, ints, reshape, take
from graphrt.formats.onnx.expansions.boxes import halves
from graphrt.formats.onnx.expansions.common import TO_THE_END, Inexact, add, cast, divide, gather, multiply, subtract
from graphrt.formats.onnx.expansions.rows import (
    as_column,
    count_true,
    greater,
    join_columns,
    numbers_below,
    owners,
    positions_of,
    size_of,
    where,
)
from graphrt.op import Node
from graphrt.ops.heads import Head, Level, Part
from graphrt.tensor import FLOAT, INT64, Constant, Tensor


class _Geometry(NamedTuple):
    """Each is `[R, 2]`, as (x, y). A decoded point is `points + t * units`."""

    points: Tensor
    units: Tensor
    sizes: Tensor


def decode_head(op: Head, node: Node) -> Sequence[Tensor]:
    levels = op.levels(node.operands)
    tensors = [_held_to_its_size(x) for x in _as_floats(op, node.operands)]
    rules = head_rules(op, classes=0)  # Their number is read from the tensors, where it may be open.
    by_level = [_fields_of_level(op, level, tensors) for level in levels]
    fields = {name: _joined([level[name] for level in by_level]) for name in by_level[0]}

    scores = _passing_scores(rules, fields)
    is_candidate = greater(call(ops.ReduceMax(keepdims=False), scores, ints(2)), 0.0)
    chosen = positions_of(is_candidate)

    def of_chosen(values: Tensor) -> Tensor:
        return gather(call(ops.Flatten(axis=2), values), chosen)

    def field(name: str) -> Tensor:
        return reshape(of_chosen(fields[name]), -1, op.widths()[name])

    rows = call(ops.Mod(), chosen, size_of(scores, 1))
    geometry = _geometry(op, levels, tensors, [size_of(level["box"], 1) for level in by_level], rows)
    boxes = _boxes(rules, geometry, field("box"))
    carried = [_landmarks(geometry, field("landmarks"), op.landmarks)] if op.landmarks else []
    carried += [field("extras")] if op.extras else []
    counts = cast(count_true(is_candidate, axis=1), "int32")
    return boxes, of_chosen(scores), counts, join_columns(*carried) if carried else take(boxes, 1, 0, 0)


def _as_floats(op: Head, tensors: Sequence[Tensor]) -> list[Tensor]:
    grids = zip(op.scales, op.zero_points)
    floats = []
    for x in tensors:
        if x.dtype != FLOAT:
            scale, zero_point = next(grids)
            x = call(ops.DequantizeLinear(), x, Constant(scale), Constant(zero_point, x.dtype))
        floats.append(x)
    return floats


def _held_to_its_size(x: Tensor) -> Tensor:
    """A fixed size goes into the constants for the grid. So a file that is later given another size must fail."""
    if x.rank < 3 or all(not isinstance(size, int) for size in x.shape[1:]):
        return x
    return reshape(x, 0, *(size if isinstance(size, int) else 0 for size in x.shape[1:]))  # 0 keeps a size.


def _joined(levels: Sequence[Tensor]) -> Tensor:
    return call(ops.Concat(axis=1), *levels) if len(levels) > 1 else levels[0]


def _fields_of_level(op: Head, level: Level, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    """Fields after the classes are counted from a row's end, so the number of classes need not be known."""
    fields = {}
    for part in level.parts:
        rows = _rows(op, level, part, tensors[part.position])
        start = 0
        for at, name in enumerate(part.fields):
            if name == "classes":
                stop = -sum(op.widths()[later] for later in part.fields[at + 1 :])
            else:
                stop = start + op.widths()[name]
            fields[name] = take(rows, 2, start, stop or TO_THE_END) if len(part.fields) > 1 else rows
            start = stop
    return fields


def _rows(op: Head, level: Level, part: Part, x: Tensor) -> Tensor:
    """`[N, anchors * cells, K]`."""
    if x.rank == 2:
        x = call(ops.Unsqueeze(), x, ints(0))
    elif x.rank == 3 and op.layout == "NCHW":
        x = call(ops.Transpose(perm=(0, 2, 1)), x)
    count = level.down * level.across * level.anchors
    if x.rank == 3 and isinstance(count, int) and isinstance(part.first_row, int) and count != x.shape[1]:
        x = take(x, 1, part.first_row, part.first_row + count)
    if x.rank == 3 and level.anchors == 1:
        return x

    if not isinstance(part.width, int):
        raise Inexact("its number of classes is open; give the inputs' sizes with --shape")
    if x.rank == 4 and op.layout == "NCHW":
        x = call(ops.Transpose(perm=(0, 1, 3, 2)), reshape(x, 0, level.anchors, part.width, -1))
    elif x.rank < 5 and level.anchors > 1:  # A cell's anchors lie together.
        x = call(ops.Transpose(perm=(0, 2, 1, 3)), reshape(x, 0, -1, level.anchors, part.width))
    return reshape(x, 0, -1, part.width)


def _passing_scores(rules: HeadRules, fields: dict[str, Tensor]) -> Tensor:
    """`[N, M, C]`, with 0 for each class that does not pass."""

    def above_threshold(values: Tensor) -> Tensor:
        return where(greater(values, rules.threshold), values, 0.0)

    def probabilities(name: str) -> Tensor:
        return above_threshold(call(ops.Sigmoid(), fields[name]) if rules.logits else fields[name])

    scores = probabilities("classes")
    if "objectness" in fields:
        scores = above_threshold(multiply(scores, probabilities("objectness")))
    labels = numbers_below(size_of(scores, 2))
    if rules.background >= 0:
        scores = where(call(ops.Equal(), labels, rules.background), 0.0, scores)
    if rules.best_class_only:
        scores = where(call(ops.Equal(), labels, call(ops.ArgMax(axis=2), scores)), scores, 0.0)
    return scores


def _geometry(
    op: Head, levels: Sequence[Level], tensors: Sequence[Tensor], level_rows: Sequence[Tensor], rows: Tensor
) -> _Geometry:
    """Of `rows`, which are counted within an image. A group is one anchor of one level."""
    cell_counts = []
    widths = []
    table: list[list[float]] = []
    for level, count, (stride, anchors) in zip(levels, level_rows, op.grids()):
        cell_counts += [reshape(divide(count, anchors), 1)] * anchors
        widths += [reshape(_cells_across(op, level, tensors), 1)] * anchors
        for _ in range(anchors):
            table.append([stride, *head_units(op, stride, group=len(table))])
    cells_of_groups = call(ops.Concat(axis=0), *cell_counts)
    groups = owners(rows, cells_of_groups)
    first_rows = call(ops.CumSum(exclusive=True), cells_of_groups, Constant(0, INT64))
    cells = as_column(subtract(rows, gather(first_rows, groups)))
    across = as_column(gather(call(ops.Concat(axis=0), *widths), groups))
    places = cast(join_columns(call(ops.Mod(), cells, across), divide(cells, across)), "float32")

    columns = np.hsplit(np.array(table, FLOAT), [1, 2, 4])
    strides, offsets, units, sizes = (gather(Constant(values), groups) for values in columns)
    return _Geometry(multiply(add(places, offsets), strides), units, sizes)


def _cells_across(op: Head, level: Level, tensors: Sequence[Tensor]) -> Tensor:
    if isinstance(level.across, int):
        return Constant(level.across, INT64)
    return size_of(tensors[level.parts[0].position], -1 if op.layout == "NCHW" else -2)


def _boxes(rules: HeadRules, geometry: _Geometry, values: Tensor) -> Tensor:
    if rules.bins > 1:
        weights = call(ops.Softmax(axis=2), reshape(values, -1, 4, rules.bins))
        moments = multiply(weights, np.arange(rules.bins, dtype=FLOAT))
        values = call(ops.ReduceSum(keepdims=False), moments, ints(2))
    first, second = halves(values)
    if rules.box_logits >= 2:
        first = call(ops.Sigmoid(), first)
    if rules.box_logits == 4:
        second = call(ops.Sigmoid(), second)

    points, units, sizes = geometry
    if rules.code == BoxCode.CORNERS:
        return join_columns(add(points, multiply(first, units)), add(points, multiply(second, units)))
    if rules.code == BoxCode.DISTANCES:
        return join_columns(subtract(points, multiply(first, units)), add(points, multiply(second, units)))
    if rules.code == BoxCode.EXP:
        second = call(ops.Exp(), multiply(second, rules.log_scale))
    elif rules.code == BoxCode.SQUARE:
        second = multiply(multiply(second, 4.0), second)
    centre = add(points, multiply(first, units))
    half = multiply(multiply(second, sizes), 0.5)
    return join_columns(subtract(centre, half), add(centre, half))


def _landmarks(geometry: _Geometry, values: Tensor, count: int) -> Tensor:
    steps = multiply(reshape(values, -1, count, 2), as_column(geometry.units))
    return reshape(add(as_column(geometry.points), steps), -1, 2 * count)
