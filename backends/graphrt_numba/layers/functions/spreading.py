"""A ConvTranspose whose windows do not overlap, such as 2x2 at stride 2, written straight to its place.

Each input pixel becomes a window of output pixels. Row k of all the windows of an input row is one whole output row, in
which each input pixel has `across.kernel * filters` adjacent floats. So the layer is a 1x1 Conv with that many filters,
a group for each k, and a block for each input row.
"""

import numpy as np

from graphrt.arithmetic import round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.tensor import Array
from graphrt_numba.common.functions.strided import View, copy, fill
from graphrt_numba.function import NOWHERE, NativeFunction, Place
from graphrt_numba.layers.functions.packing import Unpacked, packed, zero_bias
from graphrt_numba.layers.functions.patches import matrix_rows
from graphrt_numba.layers.functions.product import multiply_into
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.conv import Filters, Targets
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.native.kernel import Call


def _by_window(weights: Array) -> Array:
    """[channel, filter, *window] to [channel, *window, filter]."""
    return np.ascontiguousarray(np.moveaxis(weights, 1, -1))


def _repeated_bias(f: NativeFunction, conv: ConvolutionParams) -> Place:
    """Once for each pixel of a window."""
    columns = conv.across.kernel * conv.filters
    if f.input("bias") is NOWHERE:
        return zero_bias(filters=columns, groups=conv.down.kernel)
    group_floats = round_up(columns, choose_tile(columns).width)
    count = conv.down.kernel * group_floats

    def pack(source: Place, target: Place) -> list[Call]:
        shape = (conv.down.kernel, conv.across.kernel, conv.filters)
        return [
            fill(target, count),
            copy(shape, View(target, (group_floats, conv.filters, 1)), View(source, (0, 0, 1))),
        ]

    return f.prepared("bias", ("repeated", conv.down.kernel, conv.across.kernel), count, pack)


def add_spreading(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    groups = conv.down.kernel
    columns = conv.across.kernel * conv.filters
    weights = Unpacked(
        filters=columns,
        filter_stride=1,
        sizes=(conv.depth,),
        strides=(groups * columns,),
        groups=groups,
        group_stride=columns,
    )
    filters = Filters(packed(f, "weights", weights, _by_window), _repeated_bias(f, conv), groups, per_group=columns)
    pixels = matrix_rows(x, rows=conv.images * conv.down.size * conv.across.size, length=conv.depth)
    row_floats = conv.across.size * columns
    targets = Targets(pixel_stride=columns, group_stride=row_floats, block_stride=groups * row_floats)
    f.add(multiply_into(y, targets, pixels, filters, epilogue, block_pixels=conv.across.size))
