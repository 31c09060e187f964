"""The errors for bad data, worded once for all backends. A native kernel only notices; it calls these to explain."""

import numpy as np

from graphrt.errors import InputError
from graphrt.tensor import Array


def check_im_info(im_info: Array) -> None:
    rows = np.atleast_2d(im_info)
    for image in np.flatnonzero(~(np.isfinite(rows) & (rows > 0)).all(axis=1)):
        raise InputError(f"im_info of image {image} is {rows[image].tolist()}, expected finite numbers > 0")


def check_counts(counts: Array, rows: int, role: str = "counts") -> None:
    if (counts < 0).any() or counts.sum(dtype=np.int64) != rows:
        raise InputError(
            f"{role} is {np.array2string(counts, separator=', ')}, expected numbers >= 0 that add up to the {rows} rows"
        )


def check_image_column(rois: Array, images: int) -> None:
    column = rois[:, 0]
    for row in np.flatnonzero(~((column >= 0) & (column < images) & (column == np.floor(column)))):
        raise InputError(f"roi row {row} names image {column[row]:g}, expected a whole number in [0, {images})")


def check_box_clip(boxes: Array, im_info: Array, counts: Array | None = None) -> None:
    check_im_info(im_info)
    if boxes.shape[-1] != 5:
        if counts is not None:
            check_counts(counts, len(boxes))
    elif (images := len(np.atleast_2d(im_info))) > 1:
        check_image_column(boxes, images)
