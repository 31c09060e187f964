"""Kernels for maps that are pieces of others. `layers/pieces.py` explains those."""

from graphrt_numba.common.kernels.vectors import copy_floats
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import LANES, Floats, Ints, Window, address_in

BLOCK_PIXELS = 32
"""So many stay in the first-level cache while one piece after another is taken from them."""


@Kernel
def copy_pieces(
    window: Window, y: Floats, y_channels: int, x: Floats, x_channels: int, pixels: int, pieces: Ints, count: int
) -> None:
    """A row of `pieces` has a first channel in `y`, one in `x`, and a length. A work item is a block of pixels."""
    for block in range(window.start, window.stop):
        first_pixel = block * BLOCK_PIXELS
        block_pixels = min(BLOCK_PIXELS, pixels - first_pixel)
        for piece in range(count):
            target = y + (first_pixel * y_channels + pieces[3 * piece])
            source = x + (first_pixel * x_channels + pieces[3 * piece + 1])
            length = pieces[3 * piece + 2]
            if length < LANES:  # The inner loop is then better the one over the pixels.
                for channel in range(length):
                    for pixel in range(block_pixels):
                        target[pixel * y_channels + channel] = source[pixel * x_channels + channel]
            else:
                for pixel in range(block_pixels):
                    copy_floats(target + pixel * y_channels, source + pixel * x_channels, length)


@Kernel
def locate(window: Window, distance: Ints, base: Floats, piece: Floats) -> None:
    """In floats. The two may be in different buffers, which may be others in the next run."""
    distance[0] = (address_in(piece) - address_in(base)) // 4
