"""From a network's small maps to masks of the picture's size."""

from collections.abc import Sequence
from typing import Annotated

from graphrt import limits
from graphrt.attributes import AtLeast, Length
from graphrt.dims import Dim, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops.pictures import Placement
from graphrt.tensor import BOOL, Tensor, expect

_QUARTERS = 4
"""Of a cell. They are the finest steps in which a window is given."""


def window_of(placement: Placement, map_height: int, map_width: int) -> tuple[float, float, float, float]:
    """The `window` that shows the picture, in a map that covers the network's whole input."""
    top, bottom = _edges(placement.corner[0], placement.resized[0], placement.frame[0], map_height)
    left, right = _edges(placement.corner[1], placement.resized[1], placement.frame[1], map_width)
    return top, left, bottom, right


def _edges(corner: int, resized: int, frame: int, cells: int) -> tuple[float, float]:
    """Along one axis. Nothing is rounded where a cell is 1, 2 or 4 of the frame's pixels."""
    quarters = _QUARTERS * cells
    length = max(1, round(resized * quarters / frame))
    start = min(round(corner * quarters / frame), quarters - length)
    return start / _QUARTERS, (start + length) / _QUARTERS


class _Masking(Op):
    size: Annotated[Sequence[int], AtLeast(1), Length(2), "[H, W] of the picture"]
    window: Annotated[
        Sequence[float] | None,
        AtLeast(0),
        Length(4),
        "[top, left, bottom, right] of the picture in the map, in cells, to a quarter; the default is the whole map",
    ] = None
    threshold: Annotated[float, "a pixel's value must be above this"] = 0.0

    def check(self) -> None:
        limits.check("picture_side", max(self.size), "'size' has a side of {} pixels")
        if self.window is None:
            return
        top, left, bottom, right = self.window
        if bottom <= top or right <= left:
            raise GraphError(f"'window' is {list(self.window)}, expected top < bottom and left < right")
        if any(edge * _QUARTERS % 1 for edge in self.window):
            raise GraphError(f"'window' is {list(self.window)}, expected multiples of 0.25")

    def _rows(self, maps: Tensor, boxes: Tensor, coefficients: Tensor | None) -> Dim:
        """K, once the inputs are seen to fit."""
        rows, _ = expect(boxes, "boxes", ("K", 4))
        planes, height, width = expect(maps, "maps", (rows if coefficients is None else "P", "h", "w"))
        if coefficients is not None:
            expect(coefficients, "coefficients", (rows, planes))
        if 0 in (height, width):
            raise GraphError(f"input 'maps' has shape {show(maps.shape)}; h and w must be at least 1")
        if self.window and any(
            isinstance(cells, int) and edge > cells for edge, cells in zip(self.window[2:], (height, width))
        ):
            raise GraphError(f"'window' is {list(self.window)}, which reaches out of 'maps' {show(maps.shape)}")
        return rows


class AssembleMasks(_Masking):
    """Makes a mask of the picture's size for each box, as Ultralytics does with `retina_masks`.

    Inputs: `maps [P, h, w]`; `boxes [K, 4]` as `(x1, y1, x2, y2)` in the picture's pixels; `coefficients [K, P]`.
    A row's map is the sum of the P maps, each times its coefficient. Without coefficients P is K, and it is `maps[k]`.

    The map's `window` is stretched over the picture: bilinearly, with half-pixel centres and clamped edges. If the
    window has an edge inside a cell, the whole map is first enlarged likewise, 2 or 4 times, so that it has none.

    Output: bool `[K, H, W]`. Pixel (x, y) is set if its value is above `threshold`, `x1 <= x < x2` and `y1 <= y < y2`.
    So a NaN value sets nothing, and neither does a box with a NaN corner.
    """

    def infer(self, maps: Tensor, boxes: Tensor, coefficients: Tensor | None = None) -> Tensor:
        return Tensor((self._rows(maps, boxes, coefficients), *self.size), BOOL)


class HasMask(_Masking):
    """Whether AssembleMasks would set any pixel of each row, as bool `[K]`. It takes far less time and memory."""

    def infer(self, maps: Tensor, boxes: Tensor, coefficients: Tensor | None = None) -> Tensor:
        return Tensor((self._rows(maps, boxes, coefficients),), BOOL)
