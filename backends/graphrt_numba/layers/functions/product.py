"""Calls the tile kernel, with the pixels cut into blocks that fit the cache."""

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.elementwise import Activation
from graphrt_numba.function import NOWHERE, Place
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.conv import Filters, Patches, convolve
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.simd import LANES

# What a block may take of the first-level and the second-level cache.
_LEVEL_1_FLOATS = 5_000
_LEVEL_2_FLOATS = 48_000

_STEPS_OF_OVERHEAD = 8
"""What starting and storing a tile costs."""
_MULTIPLY_ADDS_PER_CYCLE = 2 * LANES


def epilogue_of(activation: Activation | None = None, residual: Place = NOWHERE) -> Epilogue:
    return Epilogue(residual, has_residual=residual is not NOWHERE, activation=activation or Activation())


def multiply(y: Place, x: Patches, filters: Filters, epilogue: Epilogue, *, threads: int) -> Call:
    """`y[pixel, filter]` is the epilogue of the pixel's patch times the filter."""
    # A block's inputs and outputs stay in the first-level cache if all weights do too, and else in the second.
    weight_floats = _padded_filters(filters) * x.tap_count * x.run
    cache_floats = _LEVEL_1_FLOATS if weight_floats <= _LEVEL_1_FLOATS else _LEVEL_2_FLOATS
    floats_per_pixel = filters.groups * (x.run + filters.per_group)
    blocks = divide_round_up(x.pixels * floats_per_pixel, cache_floats)
    return multiply_in_blocks(y, x, filters, epilogue, blocks=round_up(blocks, threads))


def multiply_in_blocks(y: Place, x: Patches, filters: Filters, epilogue: Epilogue, *, blocks: int) -> Call:
    """The same in at most so many blocks, each of whole tiles. Threads share out the blocks and their panels."""
    tile = choose_tile(filters.per_group)
    tiles = divide_round_up(x.pixels, tile.rows)
    block_pixels = max(1, divide_round_up(tiles, max(1, blocks))) * tile.rows
    panels = _padded_filters(filters) // tile.width
    steps = x.tap_count * x.run
    work = Work(
        items=divide_round_up(x.pixels, block_pixels) * panels,
        cycles=x.pixels * _padded_filters(filters) * (steps + _STEPS_OF_OVERHEAD) / _MULTIPLY_ADDS_PER_CYCLE,
        flops=2 * x.pixels * steps * filters.groups * filters.per_group,
    )
    return convolve(work, tile=tile, y=y, x=x, filters=filters, block_pixels=block_pixels, epilogue=epilogue)


def _padded_filters(filters: Filters) -> int:
    """How many there are in all groups, with the zeros that fill the panels."""
    return filters.groups * round_up(filters.per_group, choose_tile(filters.per_group).width)
