"""How the sightings of two views overlap, counting only the region that both views show.

There a fragment and its whole object have the same box, while a small object inside a large one does not.
"""

from typing import NamedTuple

import numpy as np

from graphrt.detect.tiling.views import sides
from graphrt.tensor import Array

_SAMPLES_ALONG_A_SIDE = 8
_LEAST_UPRIGHT_SHARE = 0.3
"""Rotated boxes are compared only if so much of the smaller of their upright boxes is in the other."""


class Overlaps(NamedTuple):
    """Pairs of a box from each view, by their positions there."""

    first: Array
    second: Array
    common: Array
    """The area in both boxes."""
    first_area: Array
    second_area: Array

    @property
    def iou(self) -> Array:
        return ratio(self.common, self.first_area + self.second_area - self.common)


def intersection(boxes: Array, others: Array) -> Array:
    """They broadcast. Where there is none, a side is negative."""
    starts = np.maximum(boxes[..., :2], others[..., :2])
    return np.concatenate([starts, np.minimum(boxes[..., 2:], others[..., 2:])], axis=-1)


def areas(boxes: Array) -> Array:
    lengths = np.maximum(sides(boxes), 0)
    products: Array = lengths[..., 0] * lengths[..., 1]
    return products


def ratio(parts: Array, wholes: Array) -> Array:
    """0 where the whole is 0."""
    return np.divide(parts, wholes, out=np.zeros(parts.shape), where=wholes > 0)


def of_upright(boxes: Array, others: Array, region: Array) -> Overlaps:
    boxes = intersection(boxes, region)
    others = intersection(others, region)
    common = areas(intersection(boxes[:, None], others))
    smaller = np.minimum(areas(boxes)[:, None], areas(others))
    first, second = np.nonzero(common > _LEAST_UPRIGHT_SHARE * smaller)
    return Overlaps(first, second, common[first, second], areas(boxes)[first], areas(others)[second])


def of_rotated(upright: Overlaps, corners: Array, other_corners: Array, region: Array) -> Overlaps:
    """Ships moored side by side have almost the same upright box. The areas are estimated from points in each box."""
    first, second = upright.first, upright.second
    points, weights = _samples(corners, region)
    _, other_weights = _samples(other_corners, region)
    common = (weights[first] * _are_inside(points[first], other_corners[second])).sum(axis=1)
    return Overlaps(first, second, common, weights.sum(axis=1)[first], other_weights.sum(axis=1)[second])


def _cross(a: Array, b: Array) -> Array:
    products: Array = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return products


def _frame(corners: Array) -> tuple[Array, Array, Array]:
    """A corner of each box, and the two sides that start there."""
    origin = corners[:, :1]
    return origin, corners[:, 1:2] - origin, corners[:, 3:] - origin


def _samples(corners: Array, region: Array) -> tuple[Array, Array]:
    """A grid of points in each box, and the area that each stands for, which is 0 outside the region."""
    origin, along, across = _frame(corners)
    steps = (np.arange(_SAMPLES_ALONG_A_SIDE, dtype=np.float32) + 0.5) / _SAMPLES_ALONG_A_SIDE
    steps_along, steps_across = (grid.reshape(-1, 1) for grid in np.meshgrid(steps, steps))
    points = origin + steps_along * along + steps_across * across
    is_shown = ((points >= region[:2]) & (points <= region[2:])).all(axis=-1)
    return points, is_shown * np.abs(_cross(along, across)) / len(steps_along)


def _are_inside(points: Array, corners: Array) -> Array:
    origin, along, across = _frame(corners)
    offsets = points - origin - (along + across) / 2
    half_area = np.abs(_cross(along, across)) / 2
    are_inside: Array = (np.abs(_cross(offsets, along)) < half_area) & (np.abs(_cross(offsets, across)) < half_area)
    return are_inside
