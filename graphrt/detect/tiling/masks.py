"""Lazy masks whose parts come from several views.

A view's prototypes are larger than its pixels, so keeping them all would double the picture's memory several times.
Each detection keeps just the cells of its own small map that matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from graphrt.detect.mask_parts import MaskPart, occupied_part
from graphrt.detect.masks import Masks
from graphrt.errors import Error
from graphrt.ops.masks import window_of
from graphrt.tensor import Array

_CELLS_AROUND = 2
"""A pixel is interpolated from cells that are at most so far from its own."""


class Patch(NamedTuple):
    """What one view shows of one mask."""

    view: Masks
    """With no rows, as it only says how the view's masks are made."""
    left: int
    top: int
    box: Array
    """In the view."""
    cells: tuple[slice, slice]
    values: Array
    """Of those cells of the row's map."""

    def part(self) -> MaskPart:
        maps = np.full((1, *self.view.maps.shape[1:]), self.view.threshold - 1, np.float32)
        maps[0][self.cells] = self.values
        pixels, left, top = occupied_part(np.asarray(replace(self.view, maps=maps, boxes=self.box[None]))[0])
        return MaskPart(pixels, self.left + left, self.top + top)


def patches_of(masks: Masks, left: int, top: int) -> list[Patch]:
    """For a view at that place in the picture."""
    view = replace(masks, maps=masks.maps[:0].copy(), boxes=masks.boxes[:0].copy(), coefficients=None)
    patches = []
    for row, (x1, y1, x2, y2) in enumerate(_cells_under_boxes(masks).tolist()):
        if masks.coefficients is None:  # The box is the whole view.
            on, x1, y1 = occupied_part(masks.maps[row] > masks.threshold)
            y2, x2 = y1 + on.shape[0], x1 + on.shape[1]
        cells = _widened(y1, y2), _widened(x1, x2)
        if masks.coefficients is None:
            values = masks.maps[row][cells].copy()
        else:
            values = np.einsum("p,pyx->yx", masks.coefficients[row], masks.maps[:, cells[0], cells[1]])
        patches.append(Patch(view, left, top, masks.boxes[row], cells, values))
    return patches


def _cells_under_boxes(masks: Masks) -> Array:
    top, left, bottom, right = window_of(masks.placement, *masks.maps.shape[1:])
    height, width = masks.placement.picture
    corners = np.nan_to_num(masks.boxes).reshape(-1, 2, 2).clip(0, (width, height))
    cells = corners * ((right - left) / width, (bottom - top) / height) + (left, top)
    return np.hstack([np.floor(cells[:, 0]), np.ceil(cells[:, 1])]).astype(np.int64)


def _widened(start: int, stop: int) -> slice:
    return slice(max(0, start - _CELLS_AROUND), stop + _CELLS_AROUND)


@dataclass(frozen=True)
class TiledMasks:
    """As `Masks`: index it by rows, and compute it with `np.asarray`."""

    rows: Sequence[tuple[Patch, ...]]
    height: int
    width: int

    def __getitem__(self, rows: Array) -> "TiledMasks":
        return replace(self, rows=[self.rows[row] for row in rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        shape = len(self.rows), self.height, self.width
        try:
            masks = np.zeros(shape, bool)
        except MemoryError:
            raise Error(f"masks of {list(shape)} do not fit in memory; found[i].mask makes only one") from None
        for row, mask in enumerate(masks):
            _lay_on(mask, 0, 0, self.part(row))
        return masks

    def part(self, row: int) -> MaskPart:
        """The occupied part of one mask, in a time that does not depend on the picture's size."""
        parts = [part for patch in self.rows[row] if (part := patch.part()).pixels.size]
        if not parts:
            return MaskPart(np.zeros((0, 0), bool), left=0, top=0)
        left = min(part.left for part in parts)
        top = min(part.top for part in parts)
        right = max(part.left + part.pixels.shape[1] for part in parts)
        bottom = max(part.top + part.pixels.shape[0] for part in parts)
        pixels = np.zeros((bottom - top, right - left), bool)
        for part in parts:
            _lay_on(pixels, left, top, part)
        return MaskPart(pixels, left, top)


def _lay_on(pixels: Array, left: int, top: int, part: MaskPart) -> None:
    """`pixels` start at that place in the picture."""
    height, width = part.pixels.shape
    pixels[part.top - top :, part.left - left :][:height, :width] |= part.pixels
