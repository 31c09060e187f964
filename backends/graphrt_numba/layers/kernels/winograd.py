"""The two transforms of Winograd's F(4x4, 3x3), between which a dense 3x3 layer is 36 matrix products.

The output is cut into *squares* of 4x4 pixels, each of which depends on 6x6 input pixels. The input transform turns
those into 36 values for each channel, and the output transform turns the 36 products back into a square. Each transform
is one rule for six values, applied down the columns and then along the rows.

The interpolation points are 0, +-A, +-B and infinity. These values lose several times less than the textbook's 1 and 2.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.vectors import fill_floats
from graphrt_numba.layers.kernels.activations import Epilogue, finish, has_residual
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Window,
    fma,
    inline,
    load,
    load_first,
    load_tile,
    stack_floats,
    store,
    store_first,
    store_tile,
    zero_tile,
)

A = 0.625
B = 1.5

SIDE = 4
"""Of a square."""
_INPUT_SIDE = 6
PRODUCTS = _INPUT_SIDE * _INPUT_SIDE

# On the stack, 6x6 pixels have one vector each.
_STAGED_ROW = _INPUT_SIDE * LANES
_STAGED_FLOATS = PRODUCTS * LANES


class Squares(NamedTuple):
    """They are numbered through the batch. A work item is one square, counted from `first`."""

    first: int
    down: int
    across: int
    height: int
    """This and what follows is of the map that the kernel reads or writes."""
    width: int
    channels: int


@inline
def _locate(squares: Squares, item: int) -> tuple[int, int, int]:
    """The image, row and column of a square's first output."""
    squares_above, squares_left = divmod(squares.first + item, squares.across)
    image, row_of_squares = divmod(squares_above, squares.down)
    return image, row_of_squares * SIDE, squares_left * SIDE


@inline
def _transform_input(target: Floats, target_step: int, source: Floats, source_step: int) -> None:
    """Six vectors to six: one for each interpolation point."""
    x0 = load(source)
    x1 = load(source + source_step)
    x2 = load(source + 2 * source_step)
    x3 = load(source + 3 * source_step)
    x4 = load(source + 4 * source_step)
    x5 = load(source + 5 * source_step)
    store(target, fma(x0, A * A * B * B, fma(x2, -(A * A + B * B), x4)))
    even = fma(x2, -B * B, x4)
    odd = fma(x1, -B * B, x3)
    store(target + target_step, fma(odd, A, even))
    store(target + 2 * target_step, fma(odd, -A, even))
    even = fma(x2, -A * A, x4)
    odd = fma(x1, -A * A, x3)
    store(target + 3 * target_step, fma(odd, B, even))
    store(target + 4 * target_step, fma(odd, -B, even))
    store(target + 5 * target_step, fma(x1, A * A * B * B, fma(x3, -(A * A + B * B), x5)))


@inline
def _transform_output(target: Floats, target_step: int, source: Floats, source_step: int) -> None:
    """Six vectors to four."""
    m1 = load(source + source_step)
    m2 = load(source + 2 * source_step)
    m3 = load(source + 3 * source_step)
    m4 = load(source + 4 * source_step)
    store(target, load(source) + (m1 + m2) + (m3 + m4))
    store(target + target_step, fma(m1 - m2, A, (m3 - m4) * B))
    store(target + 2 * target_step, fma(m1 + m2, A * A, (m3 + m4) * (B * B)))
    m5 = load(source + 5 * source_step)
    store(target + 3 * target_step, fma(m1 - m2, A * A * A, fma(m3 - m4, B * B * B, m5)))


@Kernel
def winograd_input(
    window: Window,
    planes: Floats,
    plane_stride: int,
    square_stride: int,
    x: Floats,
    squares: Squares,
    pad_top: int,
    pad_left: int,
) -> None:
    """`planes` is [36, square, channel]."""
    padded = stack_floats(_STAGED_FLOATS)
    halfway = stack_floats(_STAGED_FLOATS)
    channels = squares.channels
    # A vector that is wider than a pixel reads the next ones.
    last_column = squares.width - _INPUT_SIDE - (LANES - 1) // channels
    for item in range(window.start, window.stop):
        image, row, column = _locate(squares, item)
        row -= pad_top
        column -= pad_left
        is_inside = row >= 0 and column >= 0 and row + _INPUT_SIDE <= squares.height and column <= last_column
        if not is_inside:
            fill_floats(padded, 0.0, _STAGED_FLOATS)
        for step in range(0, channels, LANES):
            channel = min(step, square_stride - LANES)
            source = x + (((image * squares.height + row) * squares.width + column) * channels + channel)
            row_step = squares.width * channels
            pixel_step = channels
            if not is_inside:
                for i in range(max(0, -row), min(_INPUT_SIDE, squares.height - row)):
                    for j in range(max(0, -column), min(_INPUT_SIDE, squares.width - column)):
                        value = load_first(source + (i * row_step + j * pixel_step), channels, 0.0)
                        store(padded + (_INPUT_SIDE * i + j) * LANES, value)
                source = padded
                row_step = _STAGED_ROW
                pixel_step = LANES
            for j in range(_INPUT_SIDE):
                _transform_input(halfway + j * LANES, _STAGED_ROW, source + j * pixel_step, row_step)
            for i in range(_INPUT_SIDE):
                target = planes + (_INPUT_SIDE * i * plane_stride + item * square_stride + channel)
                _transform_input(target, plane_stride, halfway + i * _STAGED_ROW, LANES)


@Kernel
def winograd_output(
    window: Window, y: Floats, products: Floats, squares: Squares, bias: Floats, epilogue: Epilogue
) -> None:
    """`products` is [square, 36, channel]. It and the bias may be read a vector past their ends."""
    halfway = stack_floats(_STAGED_FLOATS)
    sums = stack_floats(_STAGED_FLOATS)
    channels = squares.channels
    for item in range(window.start, window.stop):
        image, row, column = _locate(squares, item)
        for channel in range(0, channels, LANES):
            channels_left = channels - channel
            for j in range(_INPUT_SIDE):
                source = products + ((PRODUCTS * item + j) * channels + channel)
                _transform_output(halfway + j * LANES, _STAGED_ROW, source, _INPUT_SIDE * channels)
            for i in range(min(SIDE, squares.height - row)):
                _transform_output(sums, LANES, halfway + i * _STAGED_ROW, LANES)
                at = ((image * squares.height + row + i) * squares.width + column) * channels + channel
                if channels_left >= LANES and column + SIDE <= squares.width:
                    values = load_tile(zero_tile(SIDE, 1), sums, LANES) + load(bias + channel)
                    residual = values
                    if has_residual(epilogue):
                        residual = load_tile(values, epilogue.residual + at, channels)
                    store_tile(y + at, channels, finish(values, residual, epilogue))
                else:
                    for j in range(min(SIDE, squares.width - column)):
                        value = load(sums + j * LANES) + load(bias + channel)
                        other = value
                        if has_residual(epilogue):
                            other = load_first(epilogue.residual + (at + j * channels), channels_left, 0.0)
                        store_first(y + (at + j * channels), finish(value, other, epilogue), channels_left)
