"""What a convolution needs in order to run only near the cells that pass a head's threshold.

Say that one cell P of a map passes, and that one 3x3 layer lies between this layer and the head. The *reach* is then 1,
and nine cells are *listed*:

    . . . . . .
    . x x x . .
    . x P x . .
    . x x x . .

Their patches are gathered into the rows of a matrix. The tile kernel multiplies that by the filters, and the nine rows
that it gives are scattered to their cells.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.vectors import INF, copy_floats, exp, fill_floats
from graphrt_numba.detection.kernels.heads import any_at_least
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Bytes,
    Floats,
    Ints,
    Window,
    at_least,
    inline,
    load_first,
    max_lanes,
    splat,
    sum_lanes,
)

BLOCK_CELLS = 24
"""The tile kernel takes so many listed cells at a time. It is a multiple of every tile's rows."""


class Neighbourhood(NamedTuple):
    """Which cells of a layer's maps are needed."""

    passing: Bytes
    """1 for each cell that passes."""
    image_step: int
    """In `passing`, which may hold other levels too."""
    images: int
    height: int
    width: int
    reach: int


class Listing(NamedTuple):
    cells: Ints
    """Numbered through the batch."""
    size: Ints
    blocks: Ints
    is_crowded: Ints
    """1 if an image needs too many cells. Those are not listed, and the whole map must be computed."""


class Axis(NamedTuple):
    """Of a window whose stride is 1."""

    size: int
    kernel: int
    dilation: int
    pad_before: int


@Kernel
def mark_passing(window: Window, passing: Bytes, scores: Floats, classes: int, floor: float) -> None:
    """A work item is one cell, which may pass if any of its scores reaches the floor."""
    for cell in range(window.start, window.stop):
        passing[cell] = int(any_at_least(scores + cell * classes, classes, floor))


@inline
def _mark_near(marks: Bytes, passing: Bytes, near: Neighbourhood) -> None:
    for cell in range(near.height * near.width):
        marks[cell] = 0
    for cell in range(near.height * near.width):
        if passing[cell]:
            y, x = divmod(cell, near.width)
            for row in range(max(y - near.reach, 0), min(y + near.reach + 1, near.height)):
                for column in range(max(x - near.reach, 0), min(x + near.reach + 1, near.width)):
                    marks[row * near.width + column] = 1


@Kernel
def list_cells(window: Window, listing: Listing, near: Neighbourhood, most: int, marks: Bytes) -> None:
    """At most so many of each image, so that an image's results do not depend on the others."""
    cells = near.height * near.width
    size = 0
    listing.is_crowded[0] = 0
    for image in range(near.images):
        _mark_near(marks, near.passing + image * near.image_step, near)
        end = size
        for cell in range(cells):
            listing.cells[end] = image * cells + cell
            end += marks[cell]
        if end - size > most:
            listing.is_crowded[0] = 1
        else:
            size = end
    listing.size[0] = size
    listing.blocks[0] = divide_round_up(size, BLOCK_CELLS)


@Kernel
def gather_patches(
    window: Window, patches: Floats, x: Floats, cells: Ints, down: Axis, across: Axis, channels: int
) -> None:
    """A work item is one listed cell."""
    target = patches + window.start * down.kernel * across.kernel * channels
    for item in range(window.start, window.stop):
        rows_above, cell_column = divmod(cells[item], across.size)
        image, cell_row = divmod(rows_above, down.size)
        for i in range(down.kernel):
            row = cell_row + i * down.dilation - down.pad_before
            for j in range(across.kernel):
                column = cell_column + j * across.dilation - across.pad_before
                if 0 <= row < down.size and 0 <= column < across.size:
                    copy_floats(target, x + ((image * down.size + row) * across.size + column) * channels, channels)
                else:
                    fill_floats(target, 0.0, channels)
                target += channels


@Kernel
def scatter_cells(window: Window, y: Floats, rows: Floats, cells: Ints, channels: int) -> None:
    """A work item is one listed cell."""
    for item in range(window.start, window.stop):
        copy_floats(y + cells[item] * channels, rows + item * channels, channels)


@inline
def _bin_mean(logits: Floats, weights: Floats, bins: int) -> float:
    largest = splat(-INF)
    for at in range(0, bins, LANES):
        largest = at_least(largest, load_first(logits + at, bins - at, -INF))
    top = max_lanes(largest)
    total = moment = splat(0.0)
    for at in range(0, bins, LANES):
        shares = exp(load_first(logits + at, bins - at, -INF) - top)
        total += shares
        moment += shares * load_first(weights + at, bins - at, 0.0)
    return sum_lanes(moment) / sum_lanes(total)


@Kernel
def bin_means(
    window: Window, y: Floats, rows: Floats, weights: Floats, passing: Bytes, cells: int, sides: int, bins: int
) -> None:
    """From one image's `rows[cell, side, bin]` to `y[side, cell]`. A work item is one cell."""
    for cell in range(window.start, window.stop):
        if passing[cell]:
            for side in range(sides):
                y[side * cells + cell] = _bin_mean(rows + (cell * sides + side) * bins, weights, bins)
