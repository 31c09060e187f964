"""A quantised layer's weights, in the order in which its kernel reads them."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from graphrt import Tensor, limits
from graphrt.arithmetic import round_up
from graphrt.memory.planner import allocate
from graphrt.passes.dequantized import WholeWeights
from graphrt.tensor import FLOAT, Array
from graphrt_numba.integer_simd import PAIR_WEIGHTS_ARE_ADJACENT, Dot
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.quantized.kernels.product import INTEGER_TILE_COSTS
from graphrt_numba.quantized.methods import choose_dot, whole_weights
from graphrt_numba.simd import LANES, TileShape


class Panels(NamedTuple):
    dot: Dot
    tile: TileShape
    words: Array
    """[group, panel, step, width]"""
    steps: int
    sums: Array
    """Of each filter's whole weights."""
    scales: Array
    """What one unit of each filter's weights is worth."""


_Packing = TypeVar("_Packing")
_packed: WeakKeyDictionary[Tensor, dict[Hashable, Any]] = WeakKeyDictionary()


def aligned_table(values: Array) -> Array:
    """A copy that starts a cache line, so that no vector of it lies in two."""
    limits.add_constant(values.nbytes)
    copy = allocate(values.nbytes).view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def packed_once(weights: Tensor, key: Hashable, pack: Callable[[], _Packing]) -> _Packing:
    """All plans share a packing."""
    known = _packed.setdefault(weights, {})
    if key not in known:
        known[key] = pack()
    return cast(_Packing, known[key])


def panels_of(weights: Tensor, *, filter_axis: int, groups: int, run: int) -> Panels:
    """For patches whose runs have so many inputs."""

    def pack() -> Panels:
        whole = whole_weights(weights, filter_axis)
        # A filter comes as [channel, pixel], and meets an NHWC patch pixel by pixel.
        runs = np.moveaxis(whole.multiples, 1, -1).reshape(groups, len(whole.steps) // groups, -1, run)
        return _packed_runs(whole, runs, choose_dot(runs))

    return packed_once(weights, (filter_axis, groups, run), pack)


def _transformed(g: Array) -> Array:
    """[..., 3] to [4, ...], by the rule in `kernels/winograd.py`."""
    first, middle, last = np.moveaxis(g, -1, 0)
    return np.stack([2 * first, first + middle + last, first - middle + last, 2 * last])


def transformed_panels_of(weights: Tensor) -> Panels:
    """For Winograd, with a run for each plane."""

    def pack() -> Panels:
        whole = whole_weights(weights, 0)
        filters, channels, _, _ = weights.sizes
        planes = _transformed(_transformed(whole.multiples)).reshape(-1, filters, channels)
        return _packed_runs(whole, planes.swapaxes(0, 1)[None], Dot.PAIRS)

    return packed_once(weights, "transformed", pack)


def _packed_runs(whole: WholeWeights, runs: Array, dot: Dot) -> Panels:
    """`runs` is [group, filter, run, input]."""
    groups, per_group, run_count, run = runs.shape
    tile = choose_tile(per_group, INTEGER_TILE_COSTS)
    # Zeros fill up each group to whole panels, and each run to whole steps.
    shape = groups, round_up(per_group, tile.width), run_count, round_up(run, dot)
    filled = np.zeros(shape, runs.dtype)
    filled[:, :per_group, :, :run] = runs
    by_filter = filled.reshape(-1, filled[0, 0].size)
    sums = whole.multiples.reshape(len(whole.steps), -1).sum(axis=1, dtype=np.int64)
    return Panels(dot, tile, as_words(by_filter, tile, dot), by_filter.shape[1] // dot, sums, scales=whole.steps)


def as_words(by_filter: Array, tile: TileShape, dot: Dot) -> Array:
    """[panel, step, width], from [filter, input] in whole panels and whole steps."""
    narrow = by_filter.astype(np.int8 if dot is Dot.QUADS else np.int16)
    by_lane = narrow.reshape(-1, tile.vectors, LANES, by_filter.shape[1] // dot, dot).transpose(0, 3, 1, 2, 4)
    if dot is Dot.PAIRS and not PAIR_WEIGHTS_ARE_ADJACENT:
        by_lane = by_lane.swapaxes(3, 4)
    return aligned_table(by_lane).reshape(-1).view(FLOAT)
