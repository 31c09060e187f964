"""Convolutions that run only near the cells that pass a head's threshold. `kernels/cells.py` has an example."""

import math
from typing import cast

import numpy as np

from graphrt import Node, ops
from graphrt.arithmetic import round_up
from graphrt.backend import Context, Factory
from graphrt.backend.params.heads import least_value_above
from graphrt.backend.params.sliding import ConvolutionParams, convolution_params
from graphrt.ops.convolution import SlidingAxis
from graphrt.passes.nodes import required_input
from graphrt_numba.common.functions.shortened import Shortened
from graphrt_numba.common.functions.strided import fill
from graphrt_numba.detection.fused import AtCells, BinMeansAtCells, PassingCells
from graphrt_numba.detection.kernels import cells
from graphrt_numba.function import NativeFunction
from graphrt_numba.layers.functions import sliding
from graphrt_numba.layers.functions.packing import packed_filters
from graphrt_numba.layers.functions.patches import matrix_rows
from graphrt_numba.layers.functions.product import epilogue_of, multiply_in_blocks
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.functions.rounded import multiply_rounded
from graphrt_numba.simd import LANES

_MOST_LISTED = 0.3
"""Of a map's cells. Beyond about this, Winograd does the whole map sooner.

It is the same for all layers. So one that computes its whole map never reads one that did not.
"""


def _passing_cells(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    count = math.prod(node.outputs[0].sizes)
    classes = node.operands[0].sizes[-1]
    work = Work(count, cycles=count * classes / LANES)
    op = cast(PassingCells, node.op)
    floor = least_value_above(op.threshold, logits=op.logits)
    f.add(cells.mark_passing(work, f.output(), f.input("scores"), classes, floor))
    return f


def _add_listing(f: NativeFunction, op: AtCells, conv: ConvolutionParams, most: int) -> cells.Listing:
    count = conv.down.size * conv.across.size
    near = cells.Neighbourhood(
        passing=f.input("passing") + op.first_cell,
        image_step=required_input(f.node, "passing").sizes[1],
        images=conv.images,
        height=conv.down.size,
        width=conv.across.size,
        reach=op.reach,
    )
    words = f.scratch(3, np.int64)
    listing = cells.Listing(f.scratch(conv.images * count, np.int64), words, blocks=words + 1, is_crowded=words + 2)
    f.add(cells.list_cells(Work(), listing, near, most, marks=f.scratch(count, np.uint8)))
    return listing


def _axis(axis: SlidingAxis) -> cells.Axis:
    return cells.Axis(axis.size, axis.kernel, axis.dilation, axis.pad_before)


def _add_listed(f: NativeFunction, op: AtCells, conv: ConvolutionParams, listing: cells.Listing, most: int) -> None:
    """The calls are made for the most cells that can be listed, and shortened in each run."""
    room = round_up(conv.images * most, cells.BLOCK_CELLS)
    blocks = room // cells.BLOCK_CELLS
    patch_floats = conv.area * conv.channels
    patches = f.scratch(room * patch_floats)
    results = f.scratch(room * conv.filters)
    gather = cells.gather_patches(
        Work(room, cycles=room * patch_floats / LANES),
        patches,
        f.input("x"),
        listing.cells,
        _axis(conv.down),
        _axis(conv.across),
        conv.channels,
    )
    rows = matrix_rows(patches, rows=room, length=patch_floats)
    epilogue = epilogue_of(conv.activation)
    if op.layer.rounding:
        multiply = multiply_rounded(f, op.layer, results, rows, epilogue, block_pixels=cells.BLOCK_CELLS)
    else:
        filters = packed_filters(f, filters=conv.filters, depth=conv.depth, area=conv.area)
        multiply = multiply_in_blocks(results, rows, filters, epilogue, blocks=blocks)
    work = Work(room, cycles=room * conv.filters / LANES)
    scatter = cells.scatter_cells(work, f.output(), results, listing.cells, conv.filters)
    f.add(
        Shortened(gather, listing.size, out_of=room),
        Shortened(multiply, listing.blocks, out_of=blocks),
        Shortened(scatter, listing.size, out_of=room),
    )


def _at_cells(node: Node, context: Context) -> NativeFunction:
    """It has the calls of the whole layer too, which run only for an image with very many candidates."""
    op = cast(AtCells, node.op)
    layer = Node(op.layer, node.inputs[:-1], node.site)
    conv = convolution_params(op.layer, layer)
    whole = cast(NativeFunction, cast(Factory, sliding.FUNCTIONS[ops.Conv]).configure(layer, context))
    most = math.ceil(_MOST_LISTED * conv.down.size * conv.across.size)

    f = NativeFunction(node, context)
    f.scratch(whole.scratch_bytes, np.uint8)  # Its calls count on having the start.
    listing = _add_listing(f, op, conv, most)
    if op.clears:
        f.add(fill(f.output(), math.prod(node.outputs[0].sizes)))
    f.add(*(Shortened(call, listing.is_crowded) for call in whole.calls))
    _add_listed(f, op, conv, listing, most)
    f.flops = 0  # They depend on the picture.
    return f


def _bin_means(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    rows, weights, passing = node.operands
    images, sides, count, _ = node.outputs[0].sizes
    f.add(fill(f.output(), images * sides * count))
    for image in range(images):
        call = cells.bin_means(
            Work(count, cycles=count * rows.sizes[2]),
            y=f.output() + image * sides * count,
            rows=f.input("rows") + image * count * rows.sizes[2],
            weights=f.input("weights"),
            passing=f.input("passing") + (image * passing.sizes[1] + cast(BinMeansAtCells, node.op).first_cell),
            cells=count,
            sides=sides,
            bins=weights.sizes[1],
        )
        f.add(call)
    return f


FUNCTIONS = {PassingCells: Factory(_passing_cells), AtCells: Factory(_at_cells), BinMeansAtCells: Factory(_bin_means)}
