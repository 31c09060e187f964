"""Puts weights in the order in which the tile kernel reads them: in panels, each as wide as the tile."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.tensor import Array
from graphrt_numba.common.functions.strided import View, copy, dense, fill
from graphrt_numba.function import NOWHERE, NativeFunction, Place, table
from graphrt_numba.layers.kernels.conv import Filters
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.native.kernel import Call


class Unpacked(NamedTuple):
    """Where the weights lie in an input, in floats."""

    filters: int
    """In each group."""
    filter_stride: int
    sizes: tuple[int, ...]
    """Of the axes of one filter, in the order in which the kernel reads a patch."""
    strides: tuple[int, ...]
    groups: int = 1
    group_stride: int = 0
    start: int = 0


def packed(
    f: NativeFunction, operand: str, weights: Unpacked, transform: Callable[[Array], Array] | None = None
) -> Place:
    """An input as [group, panel, *sizes, width]. A constant can go through a `transform` first."""
    width = choose_tile(weights.filters).width
    full_panels, filters_left = divmod(weights.filters, width)
    shape = (weights.groups, divide_round_up(weights.filters, width), *weights.sizes, width)
    panel_floats = math.prod(weights.sizes) * width

    def pack(source: Place, target: Place) -> list[Call]:
        source_strides = (weights.group_stride, width * weights.filter_stride, *weights.strides, weights.filter_stride)
        target_strides = dense(target, shape).strides

        def copy_panels(first: int, count: int, filters_each: int) -> Call:
            return copy(
                (weights.groups, count, *weights.sizes, filters_each),
                View(target + first * panel_floats, target_strides),
                View(source + (weights.start + first * width * weights.filter_stride), source_strides),
            )

        whole = copy_panels(first=0, count=full_panels, filters_each=width)
        if not filters_left:
            return [whole]
        partial = copy_panels(first=full_panels, count=1, filters_each=filters_left)
        return [fill(target, math.prod(shape)), whole, partial]

    return f.prepared(operand, key=(weights, transform), count=math.prod(shape), fill=pack, transform=transform)


def zero_bias(*, filters: int, groups: int = 1) -> Place:
    return table(np.zeros(groups * (filters + choose_tile(filters).width), np.float32))


def packed_bias(f: NativeFunction, operand: str, *, filters: int, groups: int = 1) -> Place:
    """Filled up with zeros to whole panels, so a vector can be read at any multiple of LANES. It may be left out."""
    if f.input(operand) is NOWHERE:
        return zero_bias(filters=filters, groups=groups)
    constant = f.input_tensor(operand)
    if constant is not None and constant.value is not None:  # Setting up the copies would take ten times as long.
        panels = np.zeros((groups, round_up(filters, choose_tile(filters).width)), np.float32)
        panels[:, :filters] = constant.value.reshape(groups, filters)
        return table(panels)
    bias = Unpacked(filters=filters, filter_stride=1, sizes=(), strides=(), groups=groups, group_stride=filters)
    return packed(f, operand, bias)


def packed_filters(f: NativeFunction, *, filters: int, depth: int, area: int = 1, groups: int = 1) -> Filters:
    """A Conv's "weights" and "bias". A filter comes as [channel, pixel], and meets an NHWC patch pixel by pixel."""
    weights = Unpacked(
        filters=filters,
        filter_stride=depth * area,
        sizes=(area, depth),
        strides=(1, area),
        groups=groups,
        group_stride=filters * depth * area,
    )
    return Filters(
        weights=packed(f, "weights", weights),
        bias=packed_bias(f, "bias", filters=filters, groups=groups),
        groups=groups,
        per_group=filters,
    )
