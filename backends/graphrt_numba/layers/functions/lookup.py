"""Ops that read at positions given by tables or by data."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import Node, ops
from graphrt.backend import Context, Factory, checks
from graphrt.backend.params.resampling import AxisTable, resize_tables
from graphrt.passes.nodes import required_input
from graphrt.tensor import INT64
from graphrt_numba.common.functions.elements import copy_whole
from graphrt_numba.common.functions.ranking import level_floors, ranking_scratch
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.layers.functions.casts import input_as
from graphrt_numba.layers.functions.columns import Split, as_columns
from graphrt_numba.layers.functions.elementwise import only_float32
from graphrt_numba.layers.kernels import lookup
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_CYCLES_PER_RANKED = 50
_MOST_INSERTION_STEPS = 1024
"""For a row of TopK. With more, a ranking is worth what it takes to start one."""


def _picks_whole_pixels(tables: Sequence[AxisTable], shape: Sequence[int]) -> bool:
    """As the nearest Resize of an NHWC map does. Its rows and columns can then be one axis, done in one pass."""
    if len(tables) != 2:
        return False
    down, across = tables
    only_copies = down.weights is None and across.weights is None
    return only_copies and across.axis == down.axis + 1 and math.prod(shape[across.axis + 1 :]) >= LANES


def resample(f: NativeFunction, tables: Sequence[AxisTable]) -> None:
    """From the first input to the output, an axis at a time. The last goes first, while there is least of the rest."""
    x = f.input("x")
    shape = list(f.node.operands[0].sizes)
    dtype = f.node.operands[0].dtype
    if not tables:
        f.add(copy_whole(f.node.operands[0], f.output(), x))
    if _picks_whole_pixels(tables, shape):
        down, across = tables
        pixels = down.positions * shape[across.axis] + across.positions.T
        tables = [AxisTable(down.axis, pixels.reshape(-1, 1))]
        shape[down.axis] *= shape.pop(across.axis)
    for axis, positions, weights, _ in reversed(tables):
        new_size, taps = positions.shape
        inner = math.prod(shape[axis + 1 :])
        along_axis = lookup.Lookup(table(positions, np.int64), size=shape[axis], new_size=new_size, inner=inner)
        shape[axis] = new_size
        count = math.prod(shape)
        y = f.output() if axis == tables[0].axis else f.scratch(count, dtype.type)
        work = Work(count // inner if inner else 0, cycles=count * taps / 2)
        if weights is None:
            f.add(lookup.take(work, y, x, along_axis, dtype.itemsize))
        else:
            f.add(lookup.blend(work, y, x, along_axis, table(weights), taps))
        x = y


def _can_resize(node: Node) -> str | None:
    assert isinstance(node.op, ops.Resize)
    if node.op.coordinate_transformation_mode == "tf_crop_and_resize":
        return "does not extrapolate"
    return None if node.op.mode == "nearest" else only_float32(node)


def _resize(node: Node, context: Context) -> NativeFunction:
    assert isinstance(node.op, ops.Resize)
    f = NativeFunction(node, context)
    settings = [tensor.value if tensor else None for tensor in node.inputs[1:]]
    resample(f, resize_tables(node.op, node.operands[0].sizes, *settings))
    return f


def _can_gather(node: Node) -> str | None:
    dtype = required_input(node, "indices").dtype
    return "takes no int16 indices" if dtype == np.int16 else None


def _gather(node: Node, context: Context) -> NativeFunction:
    assert isinstance(node.op, ops.Gather)
    f = NativeFunction(node, context)
    x, given = node.operands
    axis = node.op.axis % x.rank
    size = x.sizes[axis]
    count = math.prod(given.sizes)
    indices = input_as(f, "indices", INT64)
    f.add(lookup.check_indices(Work(), indices, count, size))
    f.explain = lambda _x, values: checks.check_indices(values, size)
    along_axis = lookup.Lookup(indices, size, new_size=count, inner=math.prod(x.sizes[axis + 1 :]))
    work = Work(math.prod(x.sizes[:axis]) * count, cycles=node.outputs[0].nbytes / 8)
    f.add(lookup.take(work, f.output(), f.input("x"), along_axis, x.dtype.itemsize))
    return f


def _can_rank(node: Node) -> str | None:
    assert isinstance(node.op, ops.TopK)
    is_plain = node.op.largest and node.op.axis in (-1, node.operands[0].rank - 1)
    return only_float32(node) if is_plain else "finds only the largest, along the last axis"


def _top_k(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    *outer, size = node.operands[0].sizes
    k = node.outputs[0].sizes[-1]
    rows = math.prod(outer)
    if k <= lookup.FEW and size * k <= _MOST_INSERTION_STEPS:
        work, columns = as_columns(Split(rows, size, inner=1))
        f.add(lookup.top_few(work, f.output("values"), f.output("indices"), f.input("x"), columns, k))
        return f
    work = Work(rows, cycles=rows * (size + _CYCLES_PER_RANKED * k))
    no_floors = level_floors()
    scratch = ranking_scratch(f, work, size)
    f.add(lookup.top_k(work, f.output("values"), f.output("indices"), f.input("x"), size, k, no_floors, scratch))
    return f


FUNCTIONS = {
    ops.Gather: Factory(_gather, _can_gather),
    ops.Resize: Factory(_resize, _can_resize),
    ops.TopK: Factory(_top_k, _can_rank),
}
