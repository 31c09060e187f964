"""Draws detections on their picture."""

import colorsys
import functools
import io
import logging
import unicodedata
from importlib import resources
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from graphrt.detect.drawn_shapes import can_be_drawn, draw_box, draw_landmarks, draw_mask, draw_rotated_box
from graphrt.errors import FileError
from graphrt.formats.files import as_path, read_bytes
from graphrt.tensor import Array
from graphrt.text import printable

if TYPE_CHECKING:
    from graphrt.detect.detections import Detections

log = logging.getLogger("graphrt.drawing")

_GOLDEN_RATIO = 0.618034
_GREEN_HUE = 0.33
_NO_CHARACTER = "\U0010ffff"  # Unicode never assigns it, so a font draws its sign for a missing letter.

_fonts_warned_of: set[int] = set()
"""Hashes of the fonts that have lacked a letter. Once is enough, though a video has many frames."""


def read_font(path: str | PathLike[str]) -> bytes:
    """The bytes of a font file, which can travel to a worker that lacks the file."""
    font_bytes = read_bytes(as_path(path, "the font"))
    try:
        ImageFont.truetype(io.BytesIO(font_bytes))
    except OSError as error:
        raise FileError(f"not a TrueType or OpenType font that can be scaled: {error}", str(path)) from None
    return font_bytes


def draw(pixels: Array, found: "Detections", font_bytes: bytes | None = None) -> Image.Image:
    """Without `font_bytes`, labels are written in the bundled font, which has Latin, Greek and Cyrillic."""
    if font_bytes is None:
        font_bytes = _bundled_font()
    image = Image.fromarray(pixels)
    line_width = max(2, round((image.width + image.height) / 700))
    font = _sized_font(font_bytes, 6 * line_width + 2)
    # The best comes last, so that it lies on top; and all captions lie over all boxes, and those over all masks.
    rows = [row for row in reversed(range(len(found))) if np.isfinite(found.xyxy[row]).all()]
    if found._masks is not None:
        for row in rows:
            draw_mask(image, found._mask_part(row), _colour(found, row))
    for row in rows:
        _draw_box_and_landmarks(image, found, row, line_width)
    for row in rows:
        # A letter and its accent may be two characters, which Pillow's basic layout would draw side by side.
        label = printable(unicodedata.normalize("NFC", found.labels[row]))
        _warn_of_missing_letters(label, font_bytes)
        caption = f"{label} {found.confidence[row]:.2f}"
        track = _track(found, row)
        _draw_caption(
            image,
            caption if track is None else f"#{track} {caption}",
            corner=_caption_corner(found, row),
            colour=_colour(found, row),
            font=font,
            margin=line_width,
        )
    return image


def _track(found: "Detections", row: int) -> int | None:
    if found.tracker_id is None or found.tracker_id[row] < 0:
        return None
    return int(found.tracker_id[row])


def _colour(found: "Detections", row: int) -> tuple[int, ...]:
    """The track's, or else the class's. Light, for black writing. Steps of the golden ratio keep neighbours apart."""
    track = _track(found, row)
    number = int(found.class_id[row]) if track is None else track
    hue = (_GREEN_HUE + number * _GOLDEN_RATIO) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, s=0.65, v=1))


def _draw_box_and_landmarks(image: Image.Image, found: "Detections", row: int, line_width: int) -> None:
    colour = _colour(found, row)
    corners = _rotated_corners(found, row)
    if corners is None:
        draw_box(image, found.xyxy[row], colour, line_width)
    else:
        draw_rotated_box(image, corners, colour, line_width)
    if found.landmarks is not None:
        confidence = None if found.landmark_confidence is None else found.landmark_confidence[row]
        draw_landmarks(image, found.landmarks[row], confidence, colour, radius=line_width)


def _rotated_corners(found: "Detections", row: int) -> Array | None:
    if found.xyxyxyxy is None or not can_be_drawn(found.xyxyxyxy[row]).all():
        return None
    corners: Array = found.xyxyxyxy[row]
    return corners


def _caption_corner(found: "Detections", row: int) -> list[float]:
    """The box's top left corner. A rotated box may be far from that, so its caption goes to its highest corner."""
    corners = _rotated_corners(found, row)
    if corners is None:
        left, top = found.xyxy[row, :2].tolist()
    else:
        top, left = min((max(y, 0), x) for x, y in corners.tolist())
    return [left, top]


def _draw_caption(
    image: Image.Image,
    text: str,
    *,
    corner: list[float],
    colour: tuple[int, ...],
    font: ImageFont.FreeTypeFont,
    margin: int,
) -> None:
    """Above the corner, or below it where the picture ends."""
    pen = ImageDraw.Draw(image)
    width = pen.textlength(text, font) + 2 * margin
    height = font.size + 2 * margin
    left, top = corner
    left = max(0, min(left, image.width - width))
    if top >= height:
        top -= height
    pen.rectangle((left, top, left + width, top + height), fill=colour)
    pen.text((left + margin, top + height / 2), text, fill="black", font=font, anchor="lm")


@functools.cache
def _bundled_font() -> bytes:
    """Pillow's own font has little more than ASCII, and a machine may have no other."""
    return (resources.files("graphrt.detect") / "fonts" / "DejaVuSans-subset.ttf").read_bytes()


@functools.lru_cache(8)
def _sized_font(font_bytes: bytes, size: int, layout: ImageFont.Layout | None = None) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(io.BytesIO(font_bytes), size, layout_engine=layout)


def _warn_of_missing_letters(label: str, font_bytes: bytes) -> None:
    if hash(font_bytes) in _fonts_warned_of:
        return
    missing = [letter for letter in dict.fromkeys(label) if not _has_letter(font_bytes, letter)]
    if missing:
        _fonts_warned_of.add(hash(font_bytes))
        log.warning(
            "The font lacks %r, so the label %r is not readable in drawings; "
            "name a font that has its letters with --font or font=",
            "".join(missing),
            label,
        )


@functools.lru_cache(4096)
def _has_letter(font_bytes: bytes, letter: str) -> bool:
    """Pillow does not say which letters a font has, so we look at what it draws."""
    if letter == " ":  # The sign for a missing letter may be blank too.
        return True
    font = _sized_font(font_bytes, 24, ImageFont.Layout.BASIC)
    return bytes(font.getmask(letter)) != bytes(font.getmask(_NO_CHARACTER))
