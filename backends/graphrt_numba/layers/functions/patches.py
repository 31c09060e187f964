"""Tells the tile kernel where its input lies. `kernels/conv.py` explains origins, taps and runs."""

import math
from typing import NamedTuple

import numpy as np

from graphrt import limits
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.ops.convolution import SlidingAxis
from graphrt.tensor import INT64, Array
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.layers.fused import ConvOfPieces
from graphrt_numba.layers.kernels.conv import TILE_COSTS, Patches
from graphrt_numba.layers.kernels.padding import Padding, pad_byte_planes, pad_planes
from graphrt_numba.layers.kernels.pieces import locate
from graphrt_numba.layers.methods import has_adjacent_taps, run_of
from graphrt_numba.layers.pieces import CHANNEL_AXIS, Join
from graphrt_numba.native.kernel import Work

MOST_TILE_ROWS = max(tile.rows for tile in TILE_COSTS)


class Steps(NamedTuple):
    """So many places, so many floats apart."""

    places: int
    stride: int


def offsets(*axes: Steps) -> Array:
    """Every combination of steps, with the last axis changing fastest: (2, 10) and (3, 1) give 0 1 2 10 11 12."""
    count = math.prod(axis.places for axis in axes)
    limits.check("constant_bytes", count * INT64.itemsize, "a table of its positions takes {} bytes")
    result = np.zeros(1, np.int64)
    for axis in axes:
        result = np.add.outer(result, np.arange(axis.places) * axis.stride).ravel()
    return result


def _filled(origins: Array) -> Array:
    """The last tile may have more rows than there are pixels left. Those read the last patch again."""
    return np.concatenate([origins, origins[-1:].repeat(MOST_TILE_ROWS)])


def patches(x: Place, origins: Array, taps: Array, *, run: int, group_stride: int = 0) -> Patches:
    return Patches(
        data=x,
        origins=table(_filled(origins), np.int64),
        pixels=len(origins),
        taps=table(taps, np.int64),
        tap_count=len(taps),
        run=run,
        group_stride=group_stride,
        pieces=table([(run, 0)] * len(taps), np.int64),
        steps=run * len(taps),
    )


def entries_of(place: object) -> Array:
    """Of one of the constant tables in `Patches`."""
    assert isinstance(place, Place) and isinstance(place.base, np.ndarray)
    return place.base


def runs_of(x: Patches) -> tuple[int, ...]:
    """One for each tap."""
    return tuple(entries_of(x.pieces)[:, 0].tolist())


def matrix_rows(x: Place, *, rows: int, length: int, row_stride: int | None = None, group_stride: int = 0) -> Patches:
    """Each row is a patch of one run. Without a `row_stride`, the rows follow one another."""
    origins = offsets(Steps(rows, length if row_stride is None else row_stride))
    return patches(x, origins, taps=np.zeros(1, np.int64), run=length, group_stride=group_stride)


def padded_size(axis: SlidingAxis) -> int:
    return max(axis.reach, axis.pad_before + axis.size)


def conv_patches(f: NativeFunction, conv: ConvolutionParams, x: Place, padding_byte: Place | None = None) -> Patches:
    """Those of a Conv. If it has padding, this adds the call that copies `x` into that.

    With a `padding_byte`, the input is bytes, and the patches count those.
    """
    if isinstance(f.node.op, ConvOfPieces):
        return _patches_of_pieces(f, f.node.op.join, pixels=conv.images * conv.down.out * conv.across.out)
    down = conv.down
    across = conv.across
    height = padded_size(down)
    width = padded_size(across)
    rows = Padding(down.size, down.pad_before, height)
    columns = Padding(across.size, across.pad_before, width)
    x = padded(f, conv, x, rows, columns, padding_byte)

    channel_stride = height * width if conv.planar_input else 1
    pixel_stride = 1 if conv.planar_input else conv.channels
    row_stride = width * pixel_stride
    origins = offsets(
        Steps(conv.images, height * width * conv.channels),
        Steps(down.out, down.stride * row_stride),
        Steps(across.out, across.stride * pixel_stride),
    )
    window_rows = Steps(down.kernel, down.dilation * row_stride)
    window_columns = Steps(across.kernel, across.dilation * pixel_stride)
    if conv.planar_input:
        taps = offsets(window_rows, window_columns, Steps(conv.depth, channel_stride))
    elif has_adjacent_taps(conv):
        taps = offsets(window_rows)
    else:
        taps = offsets(window_rows, window_columns)
    return patches(x, origins, taps, run=run_of(conv), group_stride=conv.depth * channel_stride)


def _patches_of_pieces(f: NativeFunction, join: Join, pixels: int) -> Patches:
    """A pixel has a tap in each piece. This adds the calls that find those, as a source may move between runs."""
    x = f.input("x")
    first_source = f.input_position("sources")
    taps = f.scratch(len(join.pieces), np.int64)
    for tap, piece in enumerate(join.pieces):
        f.add(locate(Work(), taps + tap, x, f.input(first_source + piece.source) + piece.first))

    # Sources of one width share their origins.
    sources = [source for source in f.node.inputs[first_source:] if source]
    widths = [sources[piece.source].sizes[CHANNEL_AXIS] for piece in join.pieces]
    distinct_widths = list(dict.fromkeys(widths))
    numbers = _filled(np.arange(pixels))
    runs = [piece.channels for piece in join.pieces]
    first_origins = [distinct_widths.index(width) * len(numbers) for width in widths]
    return Patches(
        data=x,
        origins=table(np.multiply.outer(distinct_widths, numbers), np.int64),
        pixels=pixels,
        taps=taps,
        tap_count=len(runs),
        run=sum(runs),
        group_stride=0,
        pieces=table(list(zip(runs, first_origins)), np.int64),
        steps=sum(runs),
    )


def padded(
    f: NativeFunction,
    conv: ConvolutionParams,
    x: Place,
    rows: Padding,
    columns: Padding,
    padding_byte: Place | None = None,
) -> Place:
    """The input with zeros around it. Both paddings count pixels.

    The copy keeps tests for borders out of the tile kernel. Even for a large first layer it is about 1% of a network.
    """
    if rows.padded == rows.size and columns.padded == columns.size:
        return x
    if conv.planar_input:
        planes = conv.images * conv.channels
        elements = columns
    else:
        planes = conv.images
        elements = Padding(*(pixels * conv.channels for pixels in columns))
    all_rows = planes * rows.padded
    count = all_rows * elements.padded
    if padding_byte is None:
        target = f.scratch(count)
        f.add(pad_planes(Work(items=all_rows, cycles=count / 3), target, x, rows, elements))
    else:
        target = f.scratch(count, np.uint8)
        f.add(pad_byte_planes(Work(items=all_rows, cycles=count / 8), target, x, rows, elements, padding_byte))
    return target
