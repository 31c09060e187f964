"""Lazy masks whose parts come from several views.

A view's prototypes are larger than its pixels, so keeping them all would double the picture's memory several times.
Unless a view has very many detections, each keeps just the cells of its own small map that matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphrt.detect.boxes import areas
from graphrt.detect.mask_parts import MaskPart, occupied_part
from graphrt.detect.masks import Masks
from graphrt.errors import Error
from graphrt.ops.masks import window_of
from graphrt.tensor import Array

_CELLS_AROUND = 2
"""A pixel is interpolated from cells that are at most so far from its own."""

_Cells: TypeAlias = tuple[slice, slice]


class _CroppedMaps(NamedTuple):
    """In place of a view's `Masks`, with only some cells of each row's map."""

    masks: Masks
    """With no maps."""
    cells: Sequence[_Cells]
    values: Sequence[Array]

    def of_row(self, row: int) -> Masks:
        maps = np.full((1, *self.masks.maps.shape[1:]), self.masks.threshold - 1, np.float32)
        maps[0][self.cells[row]] = self.values[row]
        return replace(self.masks, maps=maps, boxes=self.masks.boxes[row, None])


class Patch(NamedTuple):
    """What the view at (left, top) shows of one mask."""

    view: Masks | _CroppedMaps
    row: int
    left: int
    top: int

    def part(self) -> MaskPart:
        masks = self.view[np.array([self.row])] if isinstance(self.view, Masks) else self.view.of_row(self.row)
        pixels, left, top = occupied_part(np.asarray(masks)[0])
        return MaskPart(pixels, self.left + left, self.top + top)


def patches_of(masks: Masks, left: int, top: int) -> list[Patch]:
    view = _smallest_form(masks)
    return [Patch(view, row, left, top) for row in range(len(masks.boxes))]


def _smallest_form(masks: Masks) -> Masks | _CroppedMaps:
    if masks.coefficients is None:  # Each box is the whole view.
        parts = [occupied_part(its_map > masks.threshold) for its_map in masks.maps]
        cells = [_widened(left, top, left + on.shape[1], top + on.shape[0]) for on, left, top in parts]
        values = [its_map[at].copy() for its_map, at in zip(masks.maps, cells)]
    else:
        under_boxes = _cells_under_boxes(masks)
        if areas(under_boxes).sum() > masks.maps.size:
            return masks
        cells = [_widened(*box) for box in under_boxes.tolist()]
        values = [np.einsum("p,pyx->yx", row, masks.maps[:, *at]) for row, at in zip(masks.coefficients, cells)]
    return _CroppedMaps(replace(masks, maps=masks.maps[:0].copy(), coefficients=None), cells, values)


def _cells_under_boxes(masks: Masks) -> Array:
    top, left, bottom, right = window_of(masks.placement, *masks.maps.shape[1:])
    height, width = masks.placement.picture
    corners = np.nan_to_num(masks.boxes).reshape(-1, 2, 2).clip(0, (width, height))
    cells = corners * ((right - left) / width, (bottom - top) / height) + (left, top)
    return np.hstack([np.floor(cells[:, 0]), np.ceil(cells[:, 1])]).astype(np.int64)


def _widened(left: int, top: int, right: int, bottom: int) -> _Cells:
    rows = slice(max(0, top - _CELLS_AROUND), bottom + _CELLS_AROUND)
    return rows, slice(max(0, left - _CELLS_AROUND), right + _CELLS_AROUND)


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
