"""How well two models' results agree, from 0 to 1."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from graphrt.detect.boxes import areas, intersection
from graphrt.detect.detections import Detections
from graphrt.tensor import Array

ENOUGH_DETECTIONS = 5
"""With fewer, chance says as much as the model does."""
_MOST_COUNTED = 30
"""Of a picture. Far down a long list, a limit such as `max_det` decides what is there."""


def likenesses(found: Detections, others: Detections) -> list[float]:
    """For each of the best detections, how like it the likest of its class among the `others` is."""
    counted = found[:_MOST_COUNTED]
    if not len(others):
        return [0.0] * len(counted)
    overlaps = _box_overlaps(counted.xyxy, others.xyxy)
    factors = _score_likenesses(counted.confidence, others.confidence) * (counted.class_id[:, None] == others.class_id)
    values = []
    for row, partner in enumerate(np.nan_to_num(overlaps * factors).argmax(axis=1)):
        shapes = _shape_likenesses(counted[row], others[int(partner)]) if factors[row, partner] else []
        values.append(float(np.nan_to_num(np.min([overlaps[row, partner], *shapes]) * factors[row, partner])))
    return values


def count_likeness(these: int, those: int) -> float:
    """1, unless one model has under half of the other's detections.

    Each may have a partner just under the threshold. But when most do, the scores have drifted, and do not flicker.
    """
    fewer, more = sorted((these, those))
    return fewer / more if more >= ENOUGH_DETECTIONS and 2 * fewer < more else 1.0


def _box_overlaps(these: Array, those: Array) -> Array:
    """IoU, with a pixel added to each side's length so that a box of no area equals itself."""
    extra_pixel = np.array([0, 0, 1, 1], np.float64)
    a = these[:, None] + extra_pixel
    b = those + extra_pixel
    common = areas(intersection(a, b))
    overlaps: Array = common / (areas(a) + areas(b) - common).clip(1)
    return overlaps


def _score_likenesses(these: Array, those: Array) -> Array:
    """One less the difference. Scores that are no probabilities are compared by their ratio."""
    sizes = np.maximum(np.abs(these)[:, None], np.abs(those)).clip(1)
    likeness: Array = (1 - np.abs(these[:, None] - those) / sizes).clip(0)
    return likeness


def _shape_likenesses(a: Detections, b: Detections) -> list[float]:
    """Of two single detections, for each of the mask, the keypoints and the corners that they have."""
    values = []
    diagonal = max(1.0, math.hypot(*a.xywh[0, 2:]))
    if a.mask is not None and b.mask is not None:
        either = np.count_nonzero(a.mask | b.mask)
        values.append(np.count_nonzero(a.mask & b.mask) / either if either else 1.0)
    if a.landmarks is not None and b.landmarks is not None:
        values.append(_nearness(a.landmarks, b.landmarks, diagonal))
    if a.landmark_confidence is not None and b.landmark_confidence is not None:
        values.append(float(_score_likenesses(a.landmark_confidence[0], b.landmark_confidence[0]).diagonal().mean()))
    if a.xyxyxyxy is not None and b.xyxyxyxy is not None:
        # The same box can start at any corner.
        values.append(max(_nearness(a.xyxyxyxy, np.roll(b.xyxyxyxy, turn, axis=1), diagonal) for turn in range(4)))
    return values


def _nearness(these: Array, those: Array, diagonal: float) -> float:
    """Points that lie half of their box's diagonal apart, on average, have nothing in common."""
    return max(0.0, 1 - 2 * float(np.linalg.norm(these - those, axis=-1).mean()) / diagonal)


def relative_errors(expected: Sequence[Mapping[str, Array]], given: Sequence[Mapping[str, Array]]) -> list[float]:
    """For each output of some runs, the root mean square of its differences over its standard deviation; at most 1."""
    errors = []
    for name in expected[0]:
        if any(a[name].shape != b[name].shape for a, b in zip(expected, given)):
            errors.append(1.0)
        else:
            these, those = (np.hstack([run[name].ravel() for run in runs]) for runs in (expected, given))
            errors.append(_relative_error(these.astype(np.float64), those.astype(np.float64)))
    return errors


def _relative_error(expected: Array, given: Array) -> float:
    is_finite = np.isfinite(expected)
    if not (np.array_equal(expected[~is_finite], given[~is_finite], equal_nan=True)):
        return 1.0
    expected = expected[is_finite]
    differences = given[is_finite] - expected
    if not differences.any():
        return 0.0
    spread = expected.std() or np.abs(expected).max()
    error = np.sqrt(np.mean(differences**2))
    return float(error / spread) if error < spread else 1.0
