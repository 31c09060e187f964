"""Ops that only move data, of any dtype. Each is one or more strided copies."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from graphrt import Constant, Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory
from graphrt.backend.params.resampling import pad_tables
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.layers.lookup import Resample
from graphrt_opencl.layers.strided import (
    COPY_STRIDED,
    MOST_AXES,
    StridedCopy,
    View,
    copying_whole,
    dense,
    transposing,
)
from graphrt_opencl.operands import values_of
from graphrt_opencl.queue import CommandQueue


class _Move(NamedTuple):
    copy: StridedCopy
    source: int | Constant = 0
    """An input's position, or values of the function's own."""
    output: int = 0


class _Copies(OpenCLFunction):
    kernel = COPY_STRIDED.name

    def __init__(self, find_moves: Callable[[Any, Node], list[_Move]], node: Node, context: Context) -> None:
        super().__init__(node, context)
        self._moves = find_moves(node.op, node)

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        launches = []
        for copy, source, output in self._moves:
            x = self.device.constant(queue, source) if isinstance(source, Constant) else inputs[source]
            launches.append(copy.prepare(self, queue, x, outputs[output]))
        return in_turn(*launches)


def _to_output(node: Node, source: View) -> StridedCopy:
    shape = node.outputs[0].sizes
    return StridedCopy(shape, dense(shape), source)


def _reshape(op: Op, node: Node) -> list[_Move]:
    return [_Move(copying_whole(math.prod(node.outputs[0].sizes)))]


def _transpose(op: ops.Transpose, node: Node) -> list[_Move]:
    x = node.operands[0]
    return [_Move(transposing(x.sizes, op.order(x.rank)))]


def _rearrange(op: ops.DepthToSpace | ops.SpaceToDepth, node: Node) -> list[_Move]:
    split, order = op.rearrangement(node.operands[0].sizes)
    return [_Move(transposing(split, order))]


def _concat(op: ops.Concat, node: Node) -> list[_Move]:
    whole = node.outputs[0]
    start = [0] * whole.rank
    moves = []
    for position, part in enumerate(node.operands):
        copy = StridedCopy(part.sizes, dense(whole.sizes).starting_at(start), dense(part.sizes))
        moves.append(_Move(copy, source=position))
        start[op.axis] += part.sizes[op.axis]
    return moves


def _split(op: ops.Split, node: Node) -> list[_Move]:
    whole = node.operands[0]
    start = [0] * whole.rank
    moves = []
    for position, part in enumerate(node.outputs):
        copy = StridedCopy(part.sizes, dense(part.sizes), dense(whole.sizes).starting_at(start))
        moves.append(_Move(copy, output=position))
        start[op.axis] += part.sizes[op.axis]
    return moves


def _slice(op: ops.Slice, node: Node) -> list[_Move]:
    shape = node.operands[0].sizes
    ranges = op.ranges(shape, *(values_of(node, role) for role in ("starts", "ends", "axes", "steps")))
    first = dense(shape).starting_at([taken.start for taken in ranges])
    strides = [stride * taken.step for stride, taken in zip(first.strides, ranges)]
    return [_Move(_to_output(node, View(strides, first.start)))]


def _expand(op: ops.Expand, node: Node) -> list[_Move]:
    x = node.operands[0]
    new_axes = [1] * (node.outputs[0].rank - x.rank)
    return [_Move(_to_output(node, dense([*new_axes, *x.sizes])))]


def _tile(op: ops.Tile, node: Node) -> list[_Move]:
    """Each axis becomes two: the repeats, along which the input stands still, and then its own."""
    sizes = node.operands[0].sizes
    shape = []
    strides = []
    for repeats, size, stride in zip(values_of(node, "repeats"), sizes, dense(sizes).strides):
        shape += [repeats, size]
        strides += [0, stride]
    return [_Move(StridedCopy(shape, dense(shape), View(strides)))]


def _fill(op: ops.ConstantOfShape | ops.Pad, node: Node) -> list[_Move]:
    """With the one element of the input `value`, or else with zeros."""
    y = node.outputs[0]
    source = Constant(0, y.dtype) if node.input("value") is None else node.roles.index("value")
    return [_Move(_to_output(node, View([0] * y.rank)), source)]


def _amounts(op: ops.Pad, node: Node) -> list[tuple[int, int]]:
    return op.amounts(node.operands[0].rank, values_of(node, "pads"), values_of(node, "axes"))


def _pad_with_a_value(op: ops.Pad, node: Node) -> list[_Move]:
    x = node.operands[0]
    amounts = _amounts(op, node)
    # A negative amount cuts elements off.
    added_before = [max(before, 0) for before, _ in amounts]
    cut_before = [max(-before, 0) for before, _ in amounts]
    cut_after = [max(-after, 0) for _, after in amounts]
    kept = [max(size - before - after, 0) for size, before, after in zip(x.sizes, cut_before, cut_after)]
    target = dense(node.outputs[0].sizes).starting_at(added_before)
    source = dense(x.sizes).starting_at(cut_before)
    return [*_fill(op, node), _Move(StridedCopy(kept, target, source))]


def _shape(op: ops.Shape, node: Node) -> list[_Move]:
    sizes = node.operands[0].sizes[op.start : op.end]
    return [_Move(copying_whole(len(sizes)), Constant(np.array(sizes, np.int64)))]


def _has_few_axes(node: Node) -> str | None:
    most = MOST_AXES // 2 if isinstance(node.op, ops.Tile) else MOST_AXES
    rank = node.outputs[0].rank
    return None if rank <= most else f"takes at most {most} axes, not {rank}"


def _pad(node: Node, context: Context) -> OpenCLFunction:
    op = cast(ops.Pad, node.op)
    if op.mode == "constant":
        return _Copies(_pad_with_a_value, node, context)
    return Resample(pad_tables(op, node.operands[0].sizes, _amounts(op, node)), node, context)


def _factory(find_moves: Callable[[Any, Node], list[_Move]]) -> Factory:
    return Factory(partial(_Copies, find_moves), _has_few_axes)


FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys((ops.Flatten, ops.Identity, ops.Reshape, ops.Squeeze, ops.Unsqueeze), _factory(_reshape)),
    **dict.fromkeys((ops.DepthToSpace, ops.SpaceToDepth), _factory(_rearrange)),
    ops.Concat: _factory(_concat),
    ops.ConstantOfShape: _factory(_fill),
    ops.Expand: _factory(_expand),
    ops.Pad: Factory(_pad, _has_few_axes),
    ops.Shape: _factory(_shape),
    ops.Slice: _factory(_slice),
    ops.Split: _factory(_split),
    ops.Tile: _factory(_tile),
    ops.Transpose: _factory(_transpose),
}
