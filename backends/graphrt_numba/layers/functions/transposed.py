"""ConvTranspose, as an ordinary convolution for each phase, and a copy that interleaves their results.

With 4 taps at stride 2, input i and tap k add to output 2 i + k. So the even outputs meet only taps 0 and 2, and the
odd ones only taps 1 and 3. Those are the axis's two *phases*, and a map has one for each pair of its axes' phases.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphrt.arithmetic import divide_round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.ops.convolution import SlidingAxis
from graphrt.tensor import Array
from graphrt_numba.common.functions.strided import View, copy, dense
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions.packing import Unpacked, packed, packed_bias
from graphrt_numba.layers.functions.patches import Steps, offsets, padded, patches
from graphrt_numba.layers.functions.product import multiply
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.conv import Filters
from graphrt_numba.layers.kernels.padding import Padding


class _Phase(NamedTuple):
    """Along one axis, every stride-th output. All meet the same taps."""

    outputs: range
    taps: range
    sources: Array
    """For each tap, the input that the first output reads. Each later output reads one further on."""


def _phases(axis: SlidingAxis) -> Iterator[_Phase]:
    tap_step = axis.stride // math.gcd(axis.stride, axis.dilation)
    for first in range(min(axis.stride, axis.out)):
        sources, remainders = divmod(first + axis.pad_before - np.arange(axis.kernel) * axis.dilation, axis.stride)
        meets_an_input = remainders == 0
        first_tap = min(np.flatnonzero(meets_an_input).tolist(), default=axis.kernel)
        yield _Phase(
            outputs=range(first, axis.out, axis.stride),
            taps=range(first_tap, axis.kernel, tap_step),
            sources=sources[meets_an_input],
        )


def _padding(axis: SlidingAxis) -> Padding:
    """Zeros enough for the first output's last tap, and for the last output's first."""
    before = max(0, divide_round_up((axis.kernel - 1) * axis.dilation - axis.pad_before, axis.stride))
    reach = (axis.pad_before + axis.out) // axis.stride + 1
    return Padding(axis.size, before, before + max(axis.size, reach))


def _weights_of_phase(conv: ConvolutionParams, rows: _Phase, columns: _Phase) -> Unpacked:
    """A ConvTranspose's weights are [group, channel, filter, ky, kx]."""
    channel_stride = conv.filters * conv.area
    return Unpacked(
        filters=conv.filters,
        filter_stride=conv.area,
        sizes=(len(rows.taps), len(columns.taps), conv.depth),
        strides=(rows.taps.step * conv.across.kernel, columns.taps.step, channel_stride),
        groups=conv.groups,
        group_stride=conv.depth * channel_stride,
        start=rows.taps.start * conv.across.kernel + columns.taps.start,
    )


def _outputs_of_phase(conv: ConvolutionParams, y: Place, rows: _Phase, columns: _Phase) -> View:
    pixel_stride = conv.groups * conv.filters
    row_stride = conv.across.out * pixel_stride
    corner = y + (rows.outputs.start * row_stride + columns.outputs.start * pixel_stride)
    image, row, pixel, channel = dense(y, (conv.images, conv.down.out, conv.across.out, pixel_stride)).strides
    return View(corner, (image, row * rows.outputs.step, pixel * columns.outputs.step, channel))


def add_phases(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    down = _padding(conv.down)
    across = _padding(conv.across)
    x = padded(f, conv, x, down, across)
    row_stride = across.padded * conv.channels
    out_channels = conv.groups * conv.filters
    most_rows = divide_round_up(conv.down.out, conv.down.stride)
    most_columns = divide_round_up(conv.across.out, conv.across.stride)
    result = f.scratch(conv.images * most_rows * most_columns * out_channels)
    bias = packed_bias(f, "bias", filters=conv.filters, groups=conv.groups)

    for rows, columns in itertools.product(_phases(conv.down), _phases(conv.across)):
        origins = offsets(
            Steps(conv.images, down.padded * row_stride),
            Steps(len(rows.outputs), row_stride),
            Steps(len(columns.outputs), conv.channels),
        )
        row_taps = (down.before + rows.sources) * row_stride
        column_taps = (across.before + columns.sources) * conv.channels
        taps = np.add.outer(row_taps, column_taps).ravel()
        inputs = patches(x, origins, taps, run=conv.depth, group_stride=conv.depth)
        weights = packed(f, "weights", _weights_of_phase(conv, rows, columns))
        filters = Filters(weights, bias, groups=conv.groups, per_group=conv.filters)
        shape = (conv.images, len(rows.outputs), len(columns.outputs), out_channels)
        f.add(
            multiply(result, inputs, filters, epilogue, threads=f.context.threads),
            copy(shape, _outputs_of_phase(conv, y, rows, columns), dense(result, shape)),
        )
