"""From a picture's pixels to a network's input."""

import numpy as np

from graphrt.backend.params.pictures import EACH_AXIS, EACH_PRODUCT, LUMA_BLUE, LUMA_GREEN, LUMA_RED, PictureParams
from graphrt_numpy.table import Array


def _to_8_bits(values: Array) -> Array:
    return np.floor(values + 0.5).clip(0, 255)


def prepare_picture(p: PictureParams, pixels: Array) -> Array:
    op, (_, (height, width), (top, left), frame) = p.op, p.placement
    if op.channels == "grey":
        pixels = _to_8_bits(pixels @ np.array([[LUMA_RED], [LUMA_GREEN], [LUMA_BLUE]], np.float32))
    elif op.channels == "BGR":
        pixels = pixels[..., ::-1]

    rows: Array = sum(pixels[:, :, positions] * weights[:, None] for positions, weights in zip(*p.across))
    if p.rounding == EACH_AXIS:
        rows = _to_8_bits(rows)
    elif p.rounding == EACH_PRODUCT:
        rows = np.floor(rows * 128) / 128
    terms = (rows[:, positions] * weights[:, None, None] for positions, weights in zip(*p.down))
    resized = _to_8_bits(sum(np.floor(term * 4) / 4 if p.rounding == EACH_PRODUCT else term for term in terms))

    canvas = np.full((len(pixels), *frame, pixels.shape[3]), op.pad_value, np.float32)
    canvas[:, top : top + height, left : left + width] = resized
    values = (canvas - np.array(op.mean, np.float32)) * np.array(op.scale, np.float32)
    return (values.transpose(0, 3, 1, 2) if op.layout == "NCHW" else values).astype(op.dtype)
