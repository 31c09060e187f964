"""Softmax and L2 normalisation along one axis."""

from graphrt_numba.kernels.vectors import INF, exp, gather, scatter
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Window,
    at_least,
    fma,
    load_first,
    max_lanes,
    splat,
    sqrt,
    store_first,
    sum_lanes,
)


@Kernel
def along_rows(window: Window, y: Floats, x: Floats, length: int, is_softmax: bool, epsilon: float) -> None:
    """For a long last axis, which goes in the lanes. A work item is one row."""
    for row in range(window.start, window.stop):
        source, target, total = x + row * length, y + row * length, splat(0.0)
        if is_softmax:
            largest = splat(-INF)
            for at in range(0, length, LANES):
                largest = at_least(largest, load_first(source + at, length - at, -INF))
            shift = max_lanes(largest)
            for at in range(0, length, LANES):
                power = exp(load_first(source + at, length - at, -INF) - shift)
                store_first(target + at, power, length - at)
                total += power
            source, divisor = target, sum_lanes(total)
        else:
            for at in range(0, length, LANES):
                value = load_first(source + at, length - at, 0.0)
                total = fma(value, value, total)
            divisor = sqrt(sum_lanes(total) + epsilon)
        for at in range(0, length, LANES):
            store_first(target + at, load_first(source + at, length - at, 0.0) / divisor, length - at)


@Kernel
def across_rows(
    window: Window,
    y: Floats,
    x: Floats,
    length: int,
    step: int,
    positions: int,
    position_stride: int,
    is_softmax: bool,
    epsilon: float,
) -> None:
    """For any other axis, whose elements are `step` apart. A work item is a vector of neighbouring positions."""
    vectors = -(-positions // LANES)
    for item in range(window.start, window.stop):
        first = item % vectors * LANES
        start, count = item // vectors * positions * length + first * position_stride, positions - first
        source, target, total = x + start, y + start, splat(0.0)
        if is_softmax:
            largest = splat(-INF)
            for at in range(length):
                largest = at_least(largest, gather(source + at * step, position_stride, count))
            for at in range(length):
                power = exp(gather(source + at * step, position_stride, count) - largest)
                scatter(target + at * step, position_stride, power, count)
                total += power
            source = target
        else:
            for at in range(length):
                value = gather(source + at * step, position_stride, count)
                total = fma(value, value, total)
            total = sqrt(total + epsilon)
        for at in range(length):
            scatter(
                target + at * step, position_stride, gather(source + at * step, position_stride, count) / total, count
            )
