"""Normalisations along one axis."""

from enum import IntEnum

from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.vectors import INF, add_to_long_sum, exp, gather, scatter
from graphrt_numba.layers.kernels.columns import Columns, locate
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Window,
    at_least,
    f32,
    inline,
    load_first,
    load_tile,
    log,
    max_lanes,
    splat,
    sqrt,
    store_first,
    store_tile,
    sum_lanes,
    zero_tile,
)

_SOFTMAX_BLOCK = 1024
"""In floats."""


class Normalization(IntEnum):
    """Each finds a shift and a divisor, and ends with `(value - shift) / divisor`."""

    SOFTMAX = 0
    LOG_SOFTMAX = 1
    UNIT_LENGTH = 2
    STANDARD = 3
    """To a mean of 0 and a variance of 1."""


@inline
def _largest(row: Floats, length: int) -> float:
    largest = splat(-INF)
    for at in range(0, length, LANES):
        largest = at_least(largest, load_first(row + at, length - at, -INF))
    return max_lanes(largest)


@inline
def _sum_of_squares(row: Floats, length: int, shift: float) -> float:
    earlier = recent = splat(0.0)
    for at in range(0, length, LANES):
        value = load_first(row + at, length - at, shift) - shift
        earlier, recent = add_to_long_sum(earlier, recent, value * value, at // LANES)
    return sum_lanes(earlier + recent)


@inline
def _sum(row: Floats, length: int) -> float:
    earlier = recent = splat(0.0)
    for at in range(0, length, LANES):
        earlier, recent = add_to_long_sum(earlier, recent, load_first(row + at, length - at, 0.0), at // LANES)
    return sum_lanes(earlier + recent)


@inline
def _exponentiate(values: Floats, count: int) -> None:
    """Four vectors at a time, as one hides no latency."""
    whole = count - count % (4 * LANES)
    for at in range(0, whole, 4 * LANES):
        store_tile(values + at, 0, exp(load_tile(zero_tile(1, 4), values + at, 0)))
    for at in range(whole, count, LANES):
        store_first(values + at, exp(load_first(values + at, count - at, 0.0)), count - at)


@Kernel
def softmax_along_rows(window: Window, y: Floats, x: Floats, length: int) -> None:
    """A work item is one row. Each stage is done for a block of rows, so that none waits for its own last result."""
    block_rows = divide_round_up(_SOFTMAX_BLOCK, length)
    for first in range(window.start, window.stop, block_rows):
        start = first * length
        stop = min(first + block_rows, window.stop) * length
        for row in range(start, stop, length):
            largest = _largest(x + row, length)
            for at in range(0, length, LANES):
                store_first(y + (row + at), load_first(x + (row + at), length - at, 0.0) - largest, length - at)
        _exponentiate(y + start, stop - start)
        for row in range(start, stop, length):
            factor = 1.0 / _sum(y + row, length)
            for at in range(0, length, LANES):
                store_first(y + (row + at), load_first(y + (row + at), length - at, 0.0) * factor, length - at)


@Kernel
def along_rows(window: Window, y: Floats, x: Floats, length: int, kind: Normalization, epsilon: float) -> None:
    """For a long last axis, which goes in the lanes, and any kind but SOFTMAX. A work item is one row."""
    for row in range(window.start, window.stop):
        source = x + row * length
        target = y + row * length
        if kind == Normalization.LOG_SOFTMAX:
            largest = _largest(source, length)
            earlier = recent = splat(0.0)
            for at in range(0, length, LANES):
                power = exp(load_first(source + at, length - at, -INF) - largest)
                earlier, recent = add_to_long_sum(earlier, recent, power, at // LANES)
            shift = largest + log(sum_lanes(earlier + recent))
            divisor = 1.0
        elif kind == Normalization.STANDARD:
            shift = _sum(source, length) / f32(length)
            divisor = sqrt(_sum_of_squares(source, length, shift) / f32(length) + epsilon)
        else:
            shift = 0.0
            divisor = sqrt(_sum_of_squares(source, length, shift) + epsilon)
        for at in range(0, length, LANES):
            value = load_first(source + at, length - at, 0.0)
            store_first(target + at, (value - shift) / divisor, length - at)


@Kernel
def across_rows(window: Window, y: Floats, x: Floats, columns: Columns, kind: Normalization, epsilon: float) -> None:
    """For any other axis, and any kind but STANDARD."""
    step = columns.element_stride
    lane_stride = columns.column_stride
    for item in range(window.start, window.stop):
        start, count, _ = locate(columns, item)
        source = x + start
        target = y + start
        earlier = recent = splat(0.0)
        if kind == Normalization.SOFTMAX or kind == Normalization.LOG_SOFTMAX:
            largest = splat(-INF)
            for at in range(columns.length):
                largest = at_least(largest, gather(source + at * step, lane_stride, count))
            for at in range(columns.length):
                power = exp(gather(source + at * step, lane_stride, count) - largest)
                if kind == Normalization.SOFTMAX:
                    scatter(target + at * step, lane_stride, power, count)
                earlier, recent = add_to_long_sum(earlier, recent, power, at)
            if kind == Normalization.SOFTMAX:
                source = target  # The powers are what is divided.
                shift = splat(0.0)
                divisor = earlier + recent
            else:
                shift = largest + log(earlier + recent)
                divisor = splat(1.0)
        else:
            for at in range(columns.length):
                value = gather(source + at * step, lane_stride, count)
                earlier, recent = add_to_long_sum(earlier, recent, value * value, at)
            shift = splat(0.0)
            divisor = sqrt(earlier + recent + epsilon)
        for at in range(columns.length):
            value = gather(source + at * step, lane_stride, count)
            scatter(target + at * step, lane_stride, (value - shift) / divisor, count)
