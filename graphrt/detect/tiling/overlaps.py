"""How the boxes of two views overlap, counting only the region that both views show.

There a fragment and its whole object have the same box, while a small object inside a large one does not.
"""

from typing import NamedTuple

import numpy as np

from graphrt.detect.tiling.views import sides
from graphrt.tensor import Array

_STEPS = np.linspace(-7 / 16, 7 / 16, 8)
_SAMPLES = np.array([(1, along, across) for along in _STEPS for across in _STEPS], np.float32).T
"""A grid of points in a rotated box. Each is a sum of its centre and its two sides, with these factors."""


class Overlaps(NamedTuple):
    """Of pairs of boxes."""

    common: Array
    """The area in both boxes."""
    first_area: Array
    second_area: Array

    @property
    def iou(self) -> Array:
        union = self.first_area + self.second_area - self.common
        ratios: Array = np.divide(self.common, union, out=np.zeros(len(union), np.float32), where=union > 0)
        return ratios


def intersection(boxes: Array, others: Array) -> Array:
    """They broadcast. Where there is none, a side is negative."""
    starts = np.maximum(boxes[..., :2], others[..., :2])
    return np.concatenate([starts, np.minimum(boxes[..., 2:], others[..., 2:])], axis=-1)


def areas(boxes: Array) -> Array:
    lengths = np.maximum(sides(boxes), 0)
    products: Array = lengths[..., 0] * lengths[..., 1]
    return products


def touching(boxes: Array, others: Array) -> Array:
    """[pairs, 2]: the positions of each box and each of the others that overlap."""
    left, top, right, bottom = boxes.T[:, :, None]
    other_left, other_top, other_right, other_bottom = np.ascontiguousarray(others.T)
    do_touch = (left < other_right) & (other_left < right) & (top < other_bottom) & (other_top < bottom)
    return np.array(np.divmod(np.flatnonzero(do_touch), len(others))).T


def of_upright(boxes: Array, others: Array, regions: Array) -> Overlaps:
    """Here and below, each argument has an entry for each pair."""
    boxes = intersection(boxes, regions)
    others = intersection(others, regions)
    return Overlaps(areas(intersection(boxes, others)), areas(boxes), areas(others))


def of_rotated(corners: Array, other_corners: Array, regions: Array) -> Overlaps:
    """Ships moored side by side have almost the same upright box. The areas are estimated from points in each box."""
    frames = _frames(corners)
    other_frames = _frames(other_corners)
    weights = _sample_areas(frames, regions)
    common = (weights * _samples_inside(frames, other_frames)).sum(axis=1)
    return Overlaps(common, weights.sum(axis=1), _sample_areas(other_frames, regions).sum(axis=1))


def _frames(corners: Array) -> Array:
    """[boxes, 3, (x, y)]: the centre and the two sides."""
    return np.stack([corners.mean(axis=1), corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]], axis=1)


def _cross(a: Array, b: Array) -> Array:
    products: Array = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return products


def _area(frames: Array) -> Array:
    """[boxes, 1]"""
    area: Array = np.abs(_cross(frames[:, 1:2], frames[:, 2:]))
    return area


def _sample_areas(frames: Array, regions: Array) -> Array:
    """[boxes, samples]: what each point stands for, which is 0 outside its region."""
    left, top, right, bottom = regions.T[:, :, None]
    x = frames[..., 0] @ _SAMPLES
    y = frames[..., 1] @ _SAMPLES
    weights: Array = ((left <= x) & (x <= right) & (top <= y) & (y <= bottom)) * _area(frames) / _SAMPLES.shape[1]
    return weights


def _samples_inside(frames: Array, others: Array) -> Array:
    """[pairs, samples]. A point is inside if it is nearer to both of the other's middle lines than its sides are."""
    from_centre = frames.copy()
    from_centre[:, 0] -= others[:, 0]
    along = np.abs(_cross(from_centre, others[:, 1:2]) @ _SAMPLES)
    across = np.abs(_cross(from_centre, others[:, 2:]) @ _SAMPLES)
    are_inside: Array = np.maximum(along, across) < _area(others) / 2
    return are_inside
