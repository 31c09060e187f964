"""Dense 3x3 convolution of levels with fewer products. `kernels/winograd.py` explains the squares."""

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.passes.nodes import required_input
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.integer_simd import VECTOR_BYTES
from graphrt_numba.layers.functions.patches import padded
from graphrt_numba.layers.kernels.padding import Padding
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.functions.blocks import even_block_size, weights_stay_cached
from graphrt_numba.quantized.functions.ends import output_of
from graphrt_numba.quantized.functions.filters import Panels, transformed_panels_of
from graphrt_numba.quantized.functions.scaling import scaling_of
from graphrt_numba.quantized.grid import flip_of
from graphrt_numba.quantized.kernels.output import SLACK
from graphrt_numba.quantized.kernels.product import IntegerFilters
from graphrt_numba.quantized.kernels.winograd import PLANES, Squares, winograd_levels
from graphrt_numba.quantized.methods import WINOGRAD_GAIN
from graphrt_numba.simd import LANES


def _squares_per_block(panels: Panels, squares: int, threads: int) -> int:
    tiles = 1 if weights_stay_cached(panels) else 6
    return even_block_size(panels, total=squares, wanted=tiles * panels.tile.rows, threads=threads)


def add_winograd(f: NativeFunction, conv: ConvolutionParams) -> None:
    panels = transformed_panels_of(conv.weights)
    tile = panels.tile
    y, divisors = output_of(f)
    flip = flip_of(required_input(f.node, "x").dtype)
    numbers = scaling_of(
        f,
        scales=panels.scales,
        divisors=divisors,
        zero_terms=panels.sums,
        offset=flip,
        groups=1,
        width=tile.width,
        gain=WINOGRAD_GAIN,
    )
    filters = IntegerFilters(Place(panels.words), panels.steps // PLANES, *numbers, groups=1, per_group=conv.filters)

    down = divide_round_up(conv.down.out, 2)
    across = divide_round_up(conv.across.out, 2)
    rows = Padding(conv.down.size, conv.down.pad_before, padded=2 * down + 3)  # The last is for reading past the end.
    columns = Padding(conv.across.size, conv.across.pad_before, padded=2 * across + 2)
    total = conv.images * down * across
    x = Squares(
        data=padded(f, conv, f.input("x"), rows, columns, padding_byte=f.input("zero_point")),
        flip=flip,
        image_bytes=rows.padded * columns.padded * conv.channels,
        row_bytes=columns.padded * conv.channels,
        channels=conv.channels,
        height=conv.down.out,
        width=conv.across.out,
        total=total,
        per_block=_squares_per_block(panels, total, f.context.threads),
        plane_bytes=round_up(2 * conv.channels, VECTOR_BYTES),
    )
    work = Work(
        items=divide_round_up(total, x.per_block) * divide_round_up(conv.filters, tile.width),
        cycles=total * panels.words.size / LANES,
        flops=2 * conv.images * conv.down.out * conv.across.out * conv.area * conv.channels * conv.filters,
    )
    staged_words = x.per_block * (PLANES * x.plane_bytes + VECTOR_BYTES) // 4
    results = 2 * (2 * x.per_block * tile.width + SLACK)
    scratch = f.per_thread(work, ints=0, floats=staged_words + PLANES * tile.rows * tile.width + results)
    f.add(winograd_levels(work, tile, y, x, filters, scratch))
