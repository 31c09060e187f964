"""GridSample, and the weighted sums of its samples that make deformable attention.

A point lies among four cells, its *corners*. The one at (1.25, 3) takes 3/4 of the cell in column 1 and row 3, 1/4 of
the next in that row, and nothing of the two below. Those *shares* are found for a vector of points at a time. Then
the corners are read with the channels in the lanes. One whose share is 0 is not read, and so may lie outside the map.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up, round_up
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.common.kernels.vectors import gather
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Vec,
    Window,
    at_least,
    at_most,
    f32,
    floor,
    fma,
    inline,
    load_first,
    round_half_even,
    select,
    splat,
    store,
    store_first,
)

QUERIES_AT_ONCE = 16
FLOATS_PER_POINT = 6
"""In the scratch: its first corner's column and row, and the four shares."""


class Sampling(NamedTuple):
    maps: Floats
    """[image, height, width, channels]"""
    height: int
    width: int
    channels: int
    grid: Floats
    """[image, query, point, 2]"""
    queries: int
    points: int
    is_nearest: bool
    repeats_border: bool
    align_corners: bool


class Weights(NamedTuple):
    """Of each query's points."""

    data: Floats
    query_stride: int
    adds_to_output: bool


@inline
def _along_axis(sampling: Sampling, coordinates: Vec, size: int) -> tuple[Vec, Vec, Vec]:
    """From a grid's -1 to 1: the cell before each point, that cell's share, and the next one's."""
    last = f32(size - 1)
    if sampling.align_corners:
        position = (coordinates + 1.0) * 0.5 * last
    else:
        position = ((coordinates + 1.0) * f32(size) - 1.0) * 0.5
    if sampling.repeats_border:
        position = at_most(at_least(position, 0.0), last)
    if sampling.is_nearest:
        position = round_half_even(position)
    cell = floor(position)
    is_inside = (cell >= 0.0) & (cell <= last)
    is_next_inside = (cell >= -1.0) & (cell < last)
    share = select(is_inside, 1.0 - (position - cell), 0.0)
    next_share = select(is_next_inside, position - cell, 0.0)
    return select(is_inside | is_next_inside, cell, 0.0), share, next_share


@inline
def _find_corners(found: Floats, room: int, sampling: Sampling, grid: Floats, count: int) -> None:
    """`found` is [FLOATS_PER_POINT, room]."""
    for at in range(0, count, LANES):
        column, left, right = _along_axis(sampling, gather(grid + 2 * at, 2, count - at), sampling.width)
        row, upper, lower = _along_axis(sampling, gather(grid + (2 * at + 1), 2, count - at), sampling.height)
        store(found + at, column)
        store(found + (room + at), row)
        store(found + (2 * room + at), upper * left)
        store(found + (3 * room + at), upper * right)
        store(found + (4 * room + at), lower * left)
        store(found + (5 * room + at), lower * right)


@inline
def _add_corner(total: Vec, cell: Floats, share: float, lanes: int) -> Vec:
    return fma(load_first(cell, lanes, 0.0), share, total) if share > 0.0 else total


@inline
def _sample(image: Floats, sampling: Sampling, found: Floats, room: int, lanes: int) -> Vec:
    """A vector of channels at one point."""
    upper = image + (int(found[room]) * sampling.width + int(found[0])) * sampling.channels
    lower = upper + sampling.width * sampling.channels
    total = _add_corner(splat(0.0), upper, found[2 * room], lanes)
    total = _add_corner(total, upper + sampling.channels, found[3 * room], lanes)
    total = _add_corner(total, lower, found[4 * room], lanes)
    return _add_corner(total, lower + sampling.channels, found[5 * room], lanes)


@Kernel
def grid_sample(window: Window, y: Floats, sampling: Sampling, weights: Weights, scratch: Scratch) -> None:
    """`y[image, query]` is the weighted sum of a query's samples. A work item is QUERIES_AT_ONCE of one image."""
    channels = sampling.channels
    points = sampling.points
    found = floats_of(scratch, window)
    room = round_up(QUERIES_AT_ONCE * points, LANES)
    for item in range(window.start, window.stop):
        image, block = divmod(item, divide_round_up(sampling.queries, QUERIES_AT_ONCE))
        source = sampling.maps + image * sampling.height * sampling.width * channels
        first = image * sampling.queries + block * QUERIES_AT_ONCE
        count = min(QUERIES_AT_ONCE, sampling.queries - block * QUERIES_AT_ONCE)
        _find_corners(found, room, sampling, sampling.grid + 2 * first * points, count * points)
        for query in range(count):
            its_weights = weights.data + (first + query) * weights.query_stride
            for channel in range(0, channels, LANES):
                lanes = channels - channel
                target = y + ((first + query) * channels + channel)
                total = load_first(target, lanes, 0.0) if weights.adds_to_output else splat(0.0)
                for point in range(points):
                    sample = _sample(source + channel, sampling, found + (query * points + point), room, lanes)
                    total = fma(sample, its_weights[point], total)
                store_first(target, total, lanes)
