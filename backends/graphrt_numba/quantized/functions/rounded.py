"""The product of a Conv that rounds its own input. `kernels/rounded.py` explains the order of the levels."""

from typing import NamedTuple, cast

import numpy as np

from graphrt import Tensor
from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.passes.nodes import required_input
from graphrt.tensor import FLOAT, Array
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.integer_simd import QUAD_INPUT_FLIP, ROUNDER, STEP_BYTES, VECTOR_BYTES, Dot
from graphrt_numba.layers.functions.patches import conv_patches, runs_of
from graphrt_numba.layers.fused import ChannelsLast, Rounding
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.conv import Patches
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.quantized.functions.filters import aligned_table, as_words, packed_once
from graphrt_numba.quantized.kernels.rounded import (
    ROUNDED_TILE_COSTS,
    RUN_MULTIPLE,
    TILE_PIXELS,
    RoundingFilters,
    convolve_rounded,
)
from graphrt_numba.quantized.methods import choose_rounded_dot, whole_weights
from graphrt_numba.simd import LANES, TileShape

_STAGED_BYTES = 12_000
"""The levels and the results of the pixels that are staged together stay in the first-level cache."""
_FEWEST_STAGED_PIXELS = 16
"""With fewer, reading the weights from a further cache would show."""
_BLOCKS_PER_THREAD = 4
_STEPS_OF_OVERHEAD = 6


class _Packed(NamedTuple):
    dot: Dot
    tile: TileShape
    filters: RoundingFilters
    """With no bias yet."""
    order: Array
    """The filter in each column of the panels."""


def _table(values: Array, dtype: type = np.float32) -> Place:
    return Place(aligned_table(values.astype(dtype)))


def _with_runs_filled(by_input: Array, runs: tuple[int, ...]) -> Array:
    """Along the last axis, each run gets zeros up to a multiple of RUN_MULTIPLE."""
    ends = np.repeat(np.cumsum(runs), [-run % RUN_MULTIPLE for run in runs])
    return np.insert(by_input, ends, 0, axis=-1)


def _pack(weights: Tensor, rounding: Rounding, runs: tuple[int, ...]) -> _Packed:
    whole = whole_weights(weights, 0)
    count = len(whole.steps)
    # A filter comes as [channel, pixel], and meets an NHWC patch pixel by pixel.
    by_input = _with_runs_filled(np.moveaxis(whole.multiples, 1, -1).reshape(count, -1), runs)
    dot = choose_rounded_dot(by_input)
    tile = choose_tile(count, ROUNDED_TILE_COSTS)
    first_filters = np.arange(0, count, tile.width).clip(max=max(count - tile.width, 0))
    order = np.add.outer(first_filters, np.arange(tile.width)).ravel().clip(max=count - 1)

    def for_each_input(by_channel: Array) -> Place:
        filled = _with_runs_filled(np.resize(by_channel, sum(runs)), runs)
        return _table(np.append(filled, np.zeros(LANES)))

    staged_zero = rounding.zero_level - (0 if dot is Dot.PAIRS else QUAD_INPUT_FLIP)
    words = as_words(by_input[order], tile, Dot.PAIRS if dot is Dot.PAIRS else Dot.QUADS)
    filters = RoundingFilters(
        factors=for_each_input(1 / np.array(rounding.scales, FLOAT)),
        offsets=for_each_input(ROUNDER - np.array(rounding.zero_levels)),
        steps=words.size // len(order),
        weights=Place(words),
        starts=_table(-staged_zero * by_input.sum(axis=1, dtype=np.int64)[order], np.int32),
        multipliers=_table(whole.steps[order] * np.float32(rounding.step)),
        bias=_table(np.zeros(len(order))),
        size=count,
    )
    return _Packed(dot, tile, filters, order)


def multiply_rounded(
    f: NativeFunction, op: ChannelsLast, y: Place, x: Patches, epilogue: Epilogue, *, block_pixels: int | None = None
) -> Call:
    """`y[pixel, filter]`, by the function's "weights" and "bias". All plans share the packed weights."""
    weights = required_input(f.node, "weights")
    rounding = cast(Rounding, op.rounding)
    runs = runs_of(x)
    dot, tile, filters, order = packed_once(weights, (rounding, runs), lambda: _pack(weights, rounding, runs))
    if bias := f.node.input("bias"):
        filters = filters._replace(bias=_table(np.asarray(bias.value)[order]))

    if block_pixels is None:
        # A thread does its adjacent blocks as one, so small ones cost nothing, and let the threads share evenly.
        blocks = _BLOCKS_PER_THREAD * f.context.threads
        block_pixels = round_up(divide_round_up(max(x.pixels, 1), blocks), TILE_PIXELS)
    tile_bytes = filters.steps * STEP_BYTES
    fitting = _STAGED_BYTES // (tile_bytes + TILE_PIXELS * filters.size * FLOAT.itemsize) * TILE_PIXELS
    staged_pixels = max(fitting, _FEWEST_STAGED_PIXELS)
    work = Work(
        items=divide_round_up(x.pixels, block_pixels),
        cycles=x.pixels * len(order) * (filters.steps + _STEPS_OF_OVERHEAD) / LANES,
        flops=2 * x.pixels * x.steps * filters.size,
    )
    staged_bytes = staged_pixels // TILE_PIXELS * tile_bytes + 2 * VECTOR_BYTES
    scratch = f.per_thread(work, ints=0, floats=staged_bytes // FLOAT.itemsize)
    return convolve_rounded(work, tile, dot, y, x, filters, block_pixels, staged_pixels, epilogue, scratch)


def add_rounded(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    f.add(multiply_rounded(f, cast(ChannelsLast, f.node.op), y, conv_patches(f, conv, x), epilogue))
