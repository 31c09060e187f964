"""Calls the tile kernel, with the pixels cut into blocks that fit the cache."""

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.elementwise import Activation
from graphrt_numba.function import NOWHERE, NativeFunction, Place
from graphrt_numba.layers.fused import ChannelsLast
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.conv import Filters, Patches, Targets, convolve
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.simd import LANES

_BLOCK_FLOATS = 48_000
"""A block's inputs and outputs stay in the second-level cache. Blocks that fit the first are too short to pay.

The exact number matters little: other sizes near it gain a network 2% at most.
"""

_STEPS_OF_OVERHEAD = 8
"""What starting and storing a tile costs."""
_MULTIPLY_ADDS_PER_CYCLE = 2 * LANES


def epilogue_of(activation: Activation | None = None) -> Epilogue:
    """With no residual."""
    return Epilogue(NOWHERE, adds_first=False, adds_last=False, activation=activation or Activation())


def layer_epilogue(f: NativeFunction, op: ChannelsLast) -> Epilogue:
    """That of `op`, with the function's input "residual". The output may take its memory, where that is safe."""
    epilogue = epilogue_of(op.activation)
    residual = f.input("residual")
    if residual is NOWHERE:
        return epilogue
    if op.residual_is_last:
        return epilogue._replace(residual=residual, adds_last=True)
    if op.rounding is None:  # That kernel computes some results twice.
        f.may_overwrite("residual")
    return epilogue._replace(residual=residual, adds_first=True)


def multiply(y: Place, x: Patches, filters: Filters, epilogue: Epilogue, *, threads: int) -> Call:
    """`y[pixel, filter]` is the epilogue of the pixel's patch times the filter."""
    floats_per_pixel = filters.groups * (x.run + filters.per_group)
    blocks = divide_round_up(x.pixels * floats_per_pixel, _BLOCK_FLOATS)
    return multiply_in_blocks(y, x, filters, epilogue, blocks=round_up(blocks, threads))


def multiply_in_blocks(y: Place, x: Patches, filters: Filters, epilogue: Epilogue, *, blocks: int) -> Call:
    """The same in at most so many blocks, each of whole tiles. Threads share out the blocks and their panels."""
    tile = choose_tile(filters.per_group)
    tiles = divide_round_up(x.pixels, tile.rows)
    block_pixels = max(1, divide_round_up(tiles, max(1, blocks))) * tile.rows
    channels = filters.groups * filters.per_group
    targets = Targets(pixel_stride=channels, group_stride=filters.per_group, block_stride=block_pixels * channels)
    return multiply_into(y, targets, x, filters, epilogue, block_pixels=block_pixels)


def multiply_into(
    y: Place, targets: Targets, x: Patches, filters: Filters, epilogue: Epilogue, *, block_pixels: int
) -> Call:
    """The same for an output that need not be dense."""
    tile = choose_tile(filters.per_group)
    panels = _padded_filters(filters) // tile.width
    work = Work(
        items=divide_round_up(x.pixels, block_pixels) * panels,
        cycles=x.pixels * _padded_filters(filters) * (x.steps + _STEPS_OF_OVERHEAD) / _MULTIPLY_ADDS_PER_CYCLE,
        flops=2 * x.pixels * x.steps * filters.groups * filters.per_group,
    )
    return convolve(
        work, tile=tile, y=y, targets=targets, x=x, filters=filters, block_pixels=block_pixels, epilogue=epilogue
    )


def _padded_filters(filters: Filters) -> int:
    """How many there are in all groups, with the zeros that fill the panels."""
    return filters.groups * round_up(filters.per_group, choose_tile(filters.per_group).width)
