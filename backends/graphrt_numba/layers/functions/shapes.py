"""Ops that only move data. Each is one or more strided copies.

Shapes and views here have one more axis than their tensors, over an element's units: the two words of an int64.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphrt import Node, Op, Tensor, ops
from graphrt.backend import Context, Factory
from graphrt.backend.params.resampling import pad_tables
from graphrt_numba.common.functions.elements import copy_units, copy_whole, in_units, unit_bytes
from graphrt_numba.common.functions.strided import View, dense, permuted
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.layers.functions.lookup import resample


def _factory(add_calls: Callable[[NativeFunction, Any], None]) -> Factory:
    """For `add_calls(function, op)`."""

    def configure(node: Node, context: Context) -> NativeFunction:
        f = NativeFunction(node, context)
        add_calls(f, node.op)
        return f

    return Factory(configure)


def _view_of(data: Place, tensor: Tensor) -> View:
    return dense(Place(data.base, itemsize=unit_bytes(tensor.dtype)), in_units(tensor))


def _input(f: NativeFunction, position: int = 0) -> View:
    return _view_of(f.input(position), f.node.operands[position])


def _output(f: NativeFunction, position: int = 0) -> View:
    return _view_of(f.output(position), f.node.outputs[position])


def _starting_at(view: View, starts: Sequence[int]) -> View:
    offset = sum(start * stride for start, stride in zip(starts, view.strides))
    return View(view.data + offset, view.strides)


def _copy(f: NativeFunction, shape: Sequence[int], target: View, source: View) -> None:
    f.add(copy_units(f.node.outputs[0].dtype, shape, target, source))


def _copy_to_output(f: NativeFunction, source: View) -> None:
    _copy(f, in_units(f.node.outputs[0]), _output(f), source)


def _filling(f: NativeFunction) -> View:
    """The one element of the input "value", or else a zero, at every position of the output."""
    y = f.node.outputs[0]
    value = table([0], y.dtype.type) if f.node.input("value") is None else f.input("value")
    return View(value, [0] * y.rank + [1])


def _copy_known(f: NativeFunction, values: ArrayLike) -> None:
    """For an output that was settled when the shapes were."""
    y = f.node.outputs[0]
    f.add(copy_whole(y, f.output(), table(values, y.dtype.type)))


def _reshape(f: NativeFunction, op: Op) -> None:
    f.add(copy_whole(f.node.outputs[0], f.output(), f.input("x")))


def _transpose(f: NativeFunction, op: ops.Transpose) -> None:
    rank = f.node.operands[0].rank
    _copy_to_output(f, permuted(_input(f), (*op.order(rank), rank)))


def _rearrange(f: NativeFunction, op: ops.DepthToSpace | ops.SpaceToDepth) -> None:
    x = f.node.operands[0]
    split, order = op.rearrangement(x.sizes)
    split = (*split, in_units(x)[-1])
    order = (*order, len(order))
    shape = [split[axis] for axis in order]
    _copy(f, shape, dense(f.output(), shape), permuted(dense(f.input("x"), split), order))


def _concat(f: NativeFunction, op: ops.Concat) -> None:
    starts = [0] * f.node.outputs[0].rank
    for position, x in enumerate(f.node.operands):
        _copy(f, in_units(x), _starting_at(_output(f), starts), _input(f, position))
        starts[op.axis] += x.sizes[op.axis]


def _split(f: NativeFunction, op: ops.Split) -> None:
    starts = [0] * f.node.outputs[0].rank
    for position, y in enumerate(f.node.outputs):
        _copy(f, in_units(y), _output(f, position), _starting_at(_input(f), starts))
        starts[op.axis] += y.sizes[op.axis]


def _slice(f: NativeFunction, op: ops.Slice) -> None:
    starts, ends, axes, steps = map(f.input_values, ("starts", "ends", "axes", "steps"))
    ranges = op.ranges(f.node.operands[0].sizes, starts, ends, axes, steps)
    first = _starting_at(_input(f), [taken.start for taken in ranges])
    # A step that is never taken may be too large for a stride.
    strides = [stride * taken.step if len(taken) > 1 else 0 for stride, taken in zip(first.strides, ranges)]
    _copy_to_output(f, View(first.data, [*strides, 1]))


def _pad(f: NativeFunction, op: ops.Pad) -> None:
    x = f.node.operands[0]
    amounts = op.amounts(x.rank, f.input_values("pads"), f.input_values("axes"))
    if op.mode != "constant":
        resample(f, pad_tables(op, x.sizes, amounts))
        return
    # A negative amount cuts elements off.
    added_before = [max(before, 0) for before, _ in amounts]
    cut_before = [max(-before, 0) for before, _ in amounts]
    cut_after = [max(-after, 0) for _, after in amounts]
    kept = [max(size - before - after, 0) for size, before, after in zip(x.sizes, cut_before, cut_after)]
    if kept[-1:] == list(f.node.outputs[0].sizes[-1:]):
        _fill_border(f, added_before, kept)
    else:  # The border is a few elements of each row, and one long fill is quicker than so many short ones.
        _copy_to_output(f, _filling(f))
    _copy(f, [*kept, in_units(x)[-1]], _starting_at(_output(f), added_before), _starting_at(_input(f), cut_before))


def _fill_border(f: NativeFunction, added_before: Sequence[int], kept: Sequence[int]) -> None:
    """Along each axis in turn, what lies before and after the kept part is filled, and is then left out of the rest."""
    rest = list(in_units(f.node.outputs[0]))
    target = _output(f)
    for axis, (before, size) in enumerate(zip(added_before, kept)):
        stride = target.strides[axis]
        before = min(before, rest[axis])
        for start, stop in ((0, before), (before + size, rest[axis])):
            if start < stop:
                border = [*rest[:axis], stop - start, *rest[axis + 1 :]]
                _copy(f, border, View(target.data + start * stride, target.strides), _filling(f))
        rest[axis] = size
        target = View(target.data + before * stride, target.strides)


def _tile(f: NativeFunction, op: ops.Tile) -> None:
    """Each axis becomes two: the repeats, along which the input stands still, and then its own."""
    repeats = [*f.input_values("repeats"), 1]
    shape = []
    strides = []
    for times, size, stride in zip(repeats, in_units(f.node.operands[0]), _input(f).strides):
        shape += [times, size]
        strides += [0, stride]
    _copy(f, shape, dense(f.output(), shape), View(f.input("x"), strides))


def _expand(f: NativeFunction, op: ops.Expand) -> None:
    rank = len(in_units(f.node.outputs[0]))
    _copy_to_output(f, dense(f.input("x"), in_units(f.node.operands[0]), rank))


def _constant_of_shape(f: NativeFunction, op: ops.ConstantOfShape) -> None:
    _copy_to_output(f, _filling(f))


def _shape(f: NativeFunction, op: ops.Shape) -> None:
    _copy_known(f, f.node.operands[0].sizes[op.start : op.end])


def _range(f: NativeFunction, op: ops.Range) -> None:
    y = f.node.outputs[0]
    start = np.array(f.input_values("start"), y.dtype).reshape(())
    delta = np.array(f.input_values("delta"), y.dtype).reshape(())
    _copy_known(f, start + np.arange(y.sizes[0], dtype=y.dtype) * delta)


FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys((ops.Flatten, ops.Identity, ops.Reshape, ops.Squeeze, ops.Unsqueeze), _factory(_reshape)),
    **dict.fromkeys((ops.DepthToSpace, ops.SpaceToDepth), _factory(_rearrange)),
    ops.Concat: _factory(_concat),
    ops.ConstantOfShape: _factory(_constant_of_shape),
    ops.Expand: _factory(_expand),
    ops.Pad: _factory(_pad),
    ops.Range: _factory(_range),
    ops.Shape: _factory(_shape),
    ops.Slice: _factory(_slice),
    ops.Split: _factory(_split),
    ops.Tile: _factory(_tile),
    ops.Transpose: _factory(_transpose),
}
