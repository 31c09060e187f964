"""How the boxes of two views overlap, counting only the region that both views show.

There a fragment and its whole object have the same box, while a small object inside a large one does not.
"""

from typing import NamedTuple

import numpy as np

from graphrt.detect.boxes import areas, intersection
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


def of_upright(boxes: Array, others: Array, regions: Array) -> Overlaps:
    """Each argument has an entry for each pair."""
    boxes = intersection(boxes, regions)
    others = intersection(others, regions)
    return Overlaps(areas(intersection(boxes, others)), areas(boxes), areas(others))


class RotatedBoxes(NamedTuple):
    """One side of some pairs. A box may be in many of them, with the same region."""

    corners: Array
    keys: Array
    """Equal where the box and the region are."""


def of_rotated(boxes: RotatedBoxes, others: RotatedBoxes, regions: Array) -> Overlaps:
    """Ships moored side by side have almost the same upright box. The areas are estimated from points in each box."""
    frames, weights, of_pair = _sampled(boxes, regions)
    other_frames, other_weights, other_of_pair = _sampled(others, regions)
    common = (weights[of_pair] * _samples_inside(frames[of_pair], other_frames[other_of_pair])).sum(axis=1)
    return Overlaps(common, weights.sum(axis=1)[of_pair], other_weights.sum(axis=1)[other_of_pair])


def _sampled(boxes: RotatedBoxes, regions: Array) -> tuple[Array, Array, Array]:
    """The frames and the samples' areas for each key, and which of them each pair has."""
    _, distinct, of_pair = np.unique(boxes.keys, return_index=True, return_inverse=True)
    frames = _frames(boxes.corners[distinct])
    return frames, _sample_areas(frames, regions[distinct]), of_pair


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
