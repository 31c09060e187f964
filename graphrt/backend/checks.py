"""The errors for bad data, worded once for all backends. A native kernel only notices; it calls these to explain."""

import numpy as np

from graphrt.backend.params.rois import LARGEST_COORDINATE, RoiParams, levels_of
from graphrt.errors import InputError
from graphrt.tensor import Array


def _first_false(is_good: Array | np.bool_) -> int | None:
    """Its position in the flattened array."""
    return None if is_good.all() else int(is_good.argmin())


def check_im_info(im_info: Array) -> None:
    rows = np.atleast_2d(im_info)
    image = _first_false((np.isfinite(rows) & (rows > 0)).all(axis=1))
    if image is not None:
        raise InputError(f"im_info of image {image} is {rows[image].tolist()}, expected finite numbers > 0")


def check_counts(counts: Array, rows: int, role: str = "counts") -> None:
    if (counts < 0).any() or counts.sum(dtype=np.int64) != rows:
        raise InputError(
            f"{role} is {np.array2string(counts, separator=', ')}, expected numbers >= 0 that add up to the {rows} rows"
        )


def check_image_column(rois: Array, images: int) -> None:
    column = rois[:, 0]
    row = _first_false((column >= 0) & (column < images) & (column == np.floor(column)))
    if row is not None:
        raise InputError(f"roi row {row} names image {column[row]:g}, expected a whole number in [0, {images})")


def check_box_clip(boxes: Array, im_info: Array, counts: Array | None = None) -> None:
    check_im_info(im_info)
    if boxes.shape[-1] != 5:
        if counts is not None:
            check_counts(counts, len(boxes))
    elif (images := len(np.atleast_2d(im_info))) > 1:
        check_image_column(boxes, images)


def check_rois(params: RoiParams, *inputs: Array) -> None:
    rois = inputs[-1]
    check_image_column(rois, len(inputs[0]))
    scales = np.array([level.scale for level in params.levels], np.float32)[levels_of(params, rois)]
    with np.errstate(over="ignore"):
        is_good = (np.abs(rois[:, 1:] * scales[:, None]) <= LARGEST_COORDINATE).all(axis=1)
    row = _first_false(is_good)
    if row is not None:
        raise InputError(
            f"roi row {row} is {rois[row, 1:].tolist()}, expected finite corners of at most 2^24 after scaling"
        )


def check_iou_threshold(threshold: Array) -> None:
    if not 0 <= threshold.item() <= 1:
        raise InputError(f"iou_threshold is {threshold.item():g}, expected a value from 0 to 1")


def check_levels(*inputs: Array) -> None:
    """Of CollectProposals."""
    for level, (rois, counts) in enumerate(zip(inputs[::3], inputs[2::3])):
        check_counts(counts, len(rois), f"counts of level {level}")
        images = np.repeat(np.arange(len(counts)), counts)
        row = _first_false(rois[:, 0] == images)
        if row is not None:
            raise InputError(
                f"roi row {row} of level {level} names image {rois[row, 0]:g}, but counts says {images[row]}"
            )


def check_divisor(dividend: Array, divisor: Array) -> None:
    if dividend.dtype.kind != "f" and dividend.size and not divisor.all():
        raise InputError("an integer is divided by zero")


def check_indices(indices: Array, size: int) -> None:
    position = _first_false((indices >= -size) & (indices < size))
    if position is not None:
        raise InputError(f"index {indices.flat[position]} is out of range for an axis of size {size}")
