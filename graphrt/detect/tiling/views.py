"""Where the views lie. A view is (left, top, right, bottom), in whole pixels."""

import numpy as np

from graphrt.arithmetic import divide_round_up
from graphrt.detect.boxes import sides
from graphrt.tensor import Array

OVERLAP = 0.25
"""The least that neighbouring tiles share, as a part of their side."""
_EDGE_MARGIN = 0.02
"""Of a view's side. The box of a cut object often stops a little short of the edge."""
_ROOM_AROUND = 1.25
"""A second look is at least so many times as large as its object."""
_SECOND_LOOK_TILES = (1, 2, 4)
"""The sides that a second look can have. They are few, as each needs a plan, and bounded, as each is a copy."""
_LEAST_ENLARGEMENT = 1.5
"""A second look must show its object so much larger than the whole picture does."""


def tiles(width: int, height: int, tile: int) -> Array:
    """All are of one size and inside the picture, and they are evenly spaced."""
    lefts, tops = np.meshgrid(_starts(width, tile), _starts(height, tile))
    corners = np.stack([lefts.ravel(), tops.ravel()], axis=1)
    return np.hstack([corners, corners + np.minimum(tile, [width, height])])


def _starts(length: int, tile: int) -> Array:
    last = max(0, length - tile)
    longest_step = tile - round(tile * OVERLAP)
    return np.linspace(0, last, divide_round_up(last, longest_step) + 1).round().astype(np.int64)


def lies_clear(boxes: Array, views: Array, width: int, height: int) -> Array:
    """Whether a box is inside a view, away from its edges. The picture's own edges cut nothing. Both broadcast."""
    margins = _EDGE_MARGIN * sides(views).max(axis=-1, keepdims=True)
    after_start = (boxes[..., :2] >= views[..., :2] + margins) | (views[..., :2] == 0)
    before_end = (boxes[..., 2:] <= views[..., 2:] - margins) | (views[..., 2:] == (width, height))
    is_clear: Array = (after_start & before_end).all(axis=-1)
    return is_clear


def second_looks(boxes: Array, width: int, height: int, tile: int, most: int) -> Array:
    """A view around each box, as far as `most` of them go. The first boxes are served first."""
    picture = np.array([width, height])
    allowed = [tile * count for count in _SECOND_LOOK_TILES if tile * count * _LEAST_ENLARGEMENT <= picture.max()]
    chosen = np.empty((0, 4), np.int64)
    for box in boxes:
        if len(chosen) == most:
            break
        side = next((side for side in allowed if side >= _ROOM_AROUND * sides(box).max()), None)
        if side is None:
            continue
        # The object may go on beyond its fragments.
        with_room = box + np.array([-1, -1, 1, 1]) * side * (1 - 1 / _ROOM_AROUND) / 2
        if (lies_clear(with_room, chosen, width, height) & (sides(chosen).max(axis=1) <= side)).any():
            continue
        size = np.minimum(side, picture)
        corner = np.clip((box[:2] + box[2:] - size) / 2, 0, picture - size).round().astype(np.int64)
        chosen = np.vstack([chosen, [*corner, *(corner + size)]])
    return chosen
