"""Winograd's transformed weights, and which plane meets which of them. `kernels/winograd_rules.py` has the points."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from graphrt.arithmetic import round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.tensor import Array
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.layers.functions.packing import zero_bias
from graphrt_numba.layers.functions.patches import matrix_rows
from graphrt_numba.layers.functions.product import epilogue_of, multiply_in_blocks
from graphrt_numba.layers.kernels.conv import Filters
from graphrt_numba.layers.kernels.winograd import Terms
from graphrt_numba.layers.kernels.winograd_rules import A, B, C
from graphrt_numba.native.kernel import Call

MATRICES = 36
"""At either stride, the three weights along an axis become six."""


class Form(NamedTuple):
    """The method at one stride."""

    planes: int
    sums: list[list[tuple[int, int]]]
    """Each has a plane and a matrix for each of its terms."""
    factors: Array
    """[matrix, 9]: what a filter's 3x3 weights are multiplied by, and summed, to give each transformed one."""


def _at_points(points: tuple[float, ...], weights: int) -> Array:
    """[point, weight], with infinity last. The weights are a polynomial's coefficients, and this gives its values."""
    divisors = [math.prod(point - other for other in points if other != point) for point in points]
    finite = np.vander(points, weights, increasing=True) / np.array(divisors)[:, None]
    at_infinity = np.eye(weights)[-1]
    return np.vstack([finite, at_infinity])


@functools.cache
def form_at(stride: int) -> Form:
    # Along one axis, a term is a transformed input and a transformed weight.
    if stride == 1:
        inputs = 6
        factors = _at_points((0, A, -A, B, -B), weights=3)
        sums = [[(point, point)] for point in range(6)]
    else:
        inputs = 9
        # Inputs 0-4 are the even ones, each with a weight of its own. Inputs 5-8 are the odd ones, and share weight 5.
        factors = np.zeros((6, 3))
        factors[:5, ::2] = _at_points((0, 1, -1, C), weights=2)
        factors[5, 1] = 1
        sums = [[(0, 0), (5, 5)], [(1, 1), (6, 5)], [(2, 2), (7, 5)], [(3, 3)], [(4, 4), (8, 5)]]

    def in_both_axes(down: tuple[int, int], across: tuple[int, int]) -> tuple[int, int]:
        return down[0] * inputs + across[0], down[1] * len(factors) + across[1]

    return Form(
        planes=inputs * inputs,
        sums=[[in_both_axes(a, b) for a in down for b in across] for down in sums for across in sums],
        factors=np.kron(factors, factors),
    )


def _transformed_weights(f: NativeFunction, conv: ConvolutionParams, width: int) -> Place:
    """[matrix, panel, channel, width]. The transform is a matrix product too, which the tile kernel does."""
    factors = form_at(conv.down.stride).factors
    filters = round_up(conv.filters, width)
    groups = filters // width * conv.channels

    def in_panels(weights: Array) -> Array:
        """[panel, channel, 9, width]"""
        filled = np.zeros((filters, conv.channels * conv.area), np.float32)
        filled[: conv.filters] = weights.reshape(conv.filters, -1)
        return np.ascontiguousarray(filled.reshape(filters // width, width, -1).swapaxes(1, 2))

    def transform(source: Place, target: Place) -> list[Call]:
        rows = matrix_rows(table(factors), rows=MATRICES, length=conv.area)
        # The tile kernel has a tile of each of our widths, so a group is exactly one of its panels.
        columns = Filters(source, zero_bias(filters=width, groups=groups), groups=groups, per_group=width)
        return [multiply_in_blocks(target, rows, columns, epilogue_of(), blocks=1)]

    key = ("winograd", conv.down.stride)
    return f.prepared("weights", key, count=MATRICES * groups * width, fill=transform, transform=in_panels)


def terms_of(f: NativeFunction, conv: ConvolutionParams, *, width: int, plane_stride: int) -> Terms:
    sums = form_at(conv.down.stride).sums
    planes, matrices = np.array(list(itertools.chain(*sums))).T
    return Terms(
        sums=len(sums),
        starts=table([0, *itertools.accumulate(map(len, sums))], np.int64),
        planes=table(planes * plane_stride, np.int64),
        matrices=table(np.tile(matrices, 2) * round_up(conv.filters, width) * conv.channels, np.int64),
        weights=_transformed_weights(f, conv, width),
        channels=conv.channels,
    )
