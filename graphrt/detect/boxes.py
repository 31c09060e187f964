"""Arithmetic on arrays of upright boxes, each (left, top, right, bottom)."""

import numpy as np

from graphrt.tensor import Array


def sides(boxes: Array) -> Array:
    """(width, height) of each."""
    lengths: Array = boxes[..., 2:] - boxes[..., :2]
    return lengths


def areas(boxes: Array) -> Array:
    lengths = np.maximum(sides(boxes), 0)
    products: Array = lengths[..., 0] * lengths[..., 1]
    return products


def intersection(boxes: Array, others: Array) -> Array:
    """They broadcast. Where there is none, a side is negative."""
    starts = np.maximum(boxes[..., :2], others[..., :2])
    return np.concatenate([starts, np.minimum(boxes[..., 2:], others[..., 2:])], axis=-1)


def touching(boxes: Array, others: Array) -> Array:
    """[2, pairs]: the positions of each box and each of the others that overlap."""
    left, top, right, bottom = boxes.T[:, :, None]
    other_left, other_top, other_right, other_bottom = np.ascontiguousarray(others.T)
    do_touch = (left < other_right) & (other_left < right) & (top < other_bottom) & (other_top < bottom)
    return np.array(np.divmod(np.flatnonzero(do_touch), len(others)))
