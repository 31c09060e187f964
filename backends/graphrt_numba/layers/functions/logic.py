"""Comparisons, logic, Where and Trilu."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, Factory
from graphrt.passes.nodes import required_input
from graphrt.tensor import BOOL, FLOAT, INT64, DType
from graphrt_numba.common.functions.elements import WORD_BYTES, element_of, fits_in_lanes, known_elements
from graphrt_numba.common.functions.strided import View, dense, loops_over, repeated
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.layers.functions.casts import input_as, output_as
from graphrt_numba.layers.kernels import logic
from graphrt_numba.layers.kernels.logic import Relation
from graphrt_numba.native.kernel import Call, Work

_RELATIONS: dict[type[Op], Relation] = {
    ops.Equal: Relation.EQUAL,
    ops.Less: Relation.LESS,
    ops.LessOrEqual: Relation.LESS_OR_EQUAL,
    ops.And: Relation.BOTH,
    ops.Or: Relation.EITHER,
    ops.Xor: Relation.DIFFERENT,
}
_MIRRORED: dict[type[Op], Relation] = {
    ops.Greater: Relation.LESS,
    ops.GreaterOrEqual: Relation.LESS_OR_EQUAL,
}
"""These hold between `b` and `a`."""


def _compare(relation: Relation, dtype: DType, shape: Sequence[int], y: Place, a: View, b: View) -> Call:
    """Of a dtype that fits in the lanes, or of int64."""
    work, loops, (result, first, second) = loops_over(shape, dense(y, shape), a, b)
    if dtype == INT64:
        return logic.compare_integers(work, loops, result, first, second, relation)
    return logic.compare(work, loops, result, first, second, element_of(dtype), relation)


def _broadcast_input(f: NativeFunction, role: str, dtype: DType) -> View:
    return dense(input_as(f, role, dtype), required_input(f.node, role).sizes, f.node.outputs[0].rank)


def _comparison(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    shape = node.outputs[0].sizes
    given = node.operands[0].dtype
    dtype = given if fits_in_lanes(given) else INT64
    a = _broadcast_input(f, "a", dtype)
    b = _broadcast_input(f, "b", dtype)
    if type(node.op) in _MIRRORED:
        f.add(_compare(_MIRRORED[type(node.op)], dtype, shape, f.output(), b, a))
    else:
        f.add(_compare(_RELATIONS[type(node.op)], dtype, shape, f.output(), a, b))
    return f


def _predicate(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    op = node.op
    count = math.prod(node.outputs[0].sizes)
    shape = [count]
    x = dense(f.input("x"), shape)
    y = f.output()
    if isinstance(op, ops.IsInf):
        # Nothing equals a NaN, which so stands for an infinity that does not count.
        negative = repeated(table([-math.inf if op.detect_negative else math.nan]), rank=1)
        positive = repeated(table([math.inf if op.detect_positive else math.nan]), rank=1)
        is_negative = f.scratch(count, np.bool_)
        f.add(
            _compare(Relation.EQUAL, FLOAT, shape, is_negative, x, negative),
            _compare(Relation.EQUAL, FLOAT, shape, y, x, positive),
            _compare(Relation.EITHER, BOOL, shape, y, dense(y, shape), dense(is_negative, shape)),
        )
    elif isinstance(op, ops.IsNaN):
        f.add(_compare(Relation.DIFFERENT, FLOAT, shape, y, x, x))
    else:
        f.add(_compare(Relation.EQUAL, BOOL, shape, y, x, repeated(table([False], np.bool_), rank=1)))
    return f


def _where(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    shape = node.outputs[0].sizes
    if node.outputs[0].dtype.itemsize == WORD_BYTES:
        dtype = node.outputs[0].dtype
        kernel = logic.choose
    else:
        dtype = INT64
        kernel = logic.choose_integers
    flags = _broadcast_input(f, "condition", BOOL)
    a = _broadcast_input(f, "a", dtype)
    b = _broadcast_input(f, "b", dtype)
    with output_as(f, dtype) as y:
        work, loops, (result, condition, first, second) = loops_over(shape, dense(y, shape), flags, a, b)
        f.add(kernel(work, loops, result, condition, first, second))
    return f


def _trilu(node: Node, context: Context) -> NativeFunction:
    assert isinstance(node.op, ops.Trilu)
    f = NativeFunction(node, context)
    y = node.outputs[0]
    rows, columns = y.sizes[-2:]
    k = table([0], np.int64) if node.input("k") is None else f.input("k")
    matrix = logic.Matrix(rows, columns, element_bytes=y.dtype.itemsize)
    work = Work(math.prod(y.sizes[:-1]), cycles=y.nbytes / 8)
    f.add(logic.triangle(work, f.output(), f.input("x"), matrix, k, is_upper=node.op.upper))
    return f


FUNCTIONS = {
    **dict.fromkeys((*_RELATIONS, *_MIRRORED), Factory(_comparison, known_elements)),
    **dict.fromkeys((ops.Not, ops.IsNaN, ops.IsInf), Factory(_predicate, known_elements)),
    ops.Where: Factory(_where, known_elements),
    ops.Trilu: Factory(_trilu),
}
