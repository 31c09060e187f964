"""The end of every quantised layer: from floats in scratch to the levels of its output."""

from typing import NamedTuple

from graphrt.backend.params.elementwise import Activation, ActivationKind
from graphrt_numba.common.kernels.byte_moves import copy_byte_rows, store_first_of_bytes
from graphrt_numba.common.kernels.vectors import copy_rows
from graphrt_numba.integer_simd import VECTOR_BYTES, flipped, look_up, to_levels
from graphrt_numba.layers.kernels.activations import activate_floats
from graphrt_numba.simd import (
    LANES,
    Bytes,
    Floats,
    as_bytes,
    as_floats,
    at_least,
    at_most,
    inline,
    load,
    load_tile,
    outlined,
    splat,
    store_first,
    zero_tile,
)

SLACK = VECTOR_BYTES
"""How many floats `store_results` may read past the end of its values."""


class Output(NamedTuple):
    """A value becomes `activation(value)`, which a float output takes as it is.

    For bytes, that is multiplied by `factor`, limited to [low, high] and rounded. With the `zero_point` added it is a
    level, and the byte is `table[level]` or `level ^ flip`. With no activation, the layer has applied the factor.
    """

    data: Bytes
    is_float: bool
    activation: Activation
    factor: float
    low: float
    high: float
    zero_point: int
    flip: int
    has_table: bool
    table: Bytes


@inline
def _quantize(target: Bytes, values: Floats, count: int, y: Output) -> None:
    for at in range(0, count, VECTOR_BYTES):
        four = load_tile(zero_tile(1, 4), values + at, 0)
        # In this order, a NaN becomes the lowest level. CPUs would each convert it in their own way.
        levels = to_levels(at_most(at_least(splat(y.low), four), y.high), y.zero_point)
        found = look_up(y.table, levels) if y.has_table else flipped(levels, y.flip)
        store_first_of_bytes(target + at, found, count - at)


@outlined
def store_results(y: Output, at: int, row_stride: int, values: Floats, rows: int, columns: int) -> None:
    """Dense rows of `values`, which this overwrites, go to the output's elements from `at` on."""
    count = rows * columns
    is_dense = row_stride == columns or rows == 1
    if y.activation.kind != ActivationKind.IDENTITY:
        activate_floats(values, values, count, y.activation)
        if not y.is_float:
            for index in range(0, count, LANES):
                store_first(values + index, load(values + index) * y.factor, count - index)
    if y.is_float:
        copy_rows(as_floats(y.data) + at, row_stride, values, columns, rows, columns)
        return
    # Bytes may take the place of their floats, as each is written after it has been read.
    _quantize(y.data + at if is_dense else as_bytes(values), values, count, y)
    if not is_dense:
        copy_byte_rows(y.data + at, row_stride, as_bytes(values), columns, rows, columns)
