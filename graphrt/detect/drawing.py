"""Draws detections on their picture."""

import colorsys
import functools
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from graphrt.tensor import Array
from graphrt.text import printable

if TYPE_CHECKING:
    from graphrt.detect.detections import Detections

_font = functools.lru_cache(8)(ImageFont.load_default)


def _colour(class_id: int) -> tuple[int, ...]:
    """Light, for black writing. Steps of the golden ratio keep neighbouring classes apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + class_id * 0.618034) % 1, 0.65, 1))


def draw(pixels: Array, found: "Detections") -> Image.Image:
    image = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(image), max(2, round((image.width + image.height) / 700))
    font = _font(6 * line + 2)
    # The best last, so that it lies on top; and all writing over all boxes.
    rows = [row for row in reversed(range(len(found))) if np.isfinite(found.xyxy[row]).all()]
    for row in rows:
        colour = _colour(int(found.class_id[row]))
        pen.rectangle(np.sort(found.xyxy[row].reshape(2, 2), axis=0).ravel().tolist(), outline=colour, width=line)
        for x, y in [] if found.landmarks is None else found.landmarks[row].tolist():
            if 0 <= x <= image.width and 0 <= y <= image.height:
                pen.circle((x, y), line, colour)
    for row in rows:
        text, (x, y) = f"{printable(found.labels[row])} {found.confidence[row]:.2f}", found.xyxy[row, :2].tolist()
        width, height = pen.textlength(text, font) + 2 * line, 8 * line + 2
        x, y = max(0, min(x, image.width - width)), y - height if y >= height else y
        pen.rectangle((x, y, x + width, y + height), _colour(int(found.class_id[row])))
        pen.text((x + line, y + height / 2), text, "black", font, anchor="lm")
    return image
