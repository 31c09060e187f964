"""Draws where a detection is: its mask, its box and its landmarks."""

from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw

from graphrt.detect.mask_parts import MaskPart
from graphrt.tensor import Array

Colour: TypeAlias = tuple[int, ...]

_MASK_OPACITY = 115  # Of 255.
_LEAST_CONFIDENCE = 0.5
_FOR_SLANT = 1  # Pillow draws a slanted line thinner than a level one.
_FARTHEST = 1 << 20  # Pillow's integers overflow on points much farther outside the picture.

_COCO_JOINTS = ["nose"] + [
    f"{side} {joint}" for joint in "eye ear shoulder elbow wrist hip knee ankle".split() for side in ("left", "right")
]
_LIMBS_ON_A_SIDE = [
    ("eye", "ear"),
    ("ear", "shoulder"),
    ("shoulder", "elbow"),
    ("elbow", "wrist"),
    ("shoulder", "hip"),
    ("hip", "knee"),
    ("knee", "ankle"),
]
_SIDE_COLOURS = {"left": (255, 150, 40), "right": (60, 170, 255)}


def draw_mask(image: Image.Image, mask: MaskPart, colour: Colour) -> None:
    """Its rim is opaque, which keeps neighbours of one class apart."""
    part, left, top = mask
    if not part.size:
        return
    opacity = part * np.uint8(255)
    is_inner = part[1:-1, 1:-1] & part[:-2, 1:-1] & part[2:, 1:-1] & part[1:-1, :-2] & part[1:-1, 2:]
    opacity[1:-1, 1:-1][is_inner] = _MASK_OPACITY
    image.paste(colour, (left, top), Image.fromarray(opacity))


def draw_box(image: Image.Image, box: Array, colour: Colour, line_width: int) -> None:
    x1, y1, x2, y2 = box.tolist()
    upright = (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))  # Pillow refuses a flipped rectangle.
    ImageDraw.Draw(image).rectangle(upright, outline=colour, width=line_width)


def draw_rotated_box(image: Image.Image, corners: Array, colour: Colour, line_width: int) -> None:
    around = corners[[0, 1, 2, 3, 0, 1]]  # The first edge comes again, so that every corner gets its joint.
    ImageDraw.Draw(image).line(around.ravel().tolist(), fill=colour, width=line_width + _FOR_SLANT, joint="curve")


def draw_landmarks(image: Image.Image, points: Array, confidence: Array | None, colour: Colour, radius: int) -> None:
    """Those that the detector is sure of. Seventeen are taken to be COCO's, and joined into a skeleton."""
    pen = ImageDraw.Draw(image)
    is_shown = can_be_drawn(points)
    if confidence is not None:
        is_shown &= confidence >= _LEAST_CONFIDENCE
    if len(points) == len(_COCO_JOINTS):
        for start, end, limb_colour in _limbs(colour):
            ends = [_COCO_JOINTS.index(start), _COCO_JOINTS.index(end)]
            if is_shown[ends].all():
                pen.line(points[ends].ravel().tolist(), fill=limb_colour, width=radius + _FOR_SLANT)
        radius += 1  # To stand out from the limbs.
    for x, y in points[is_shown].tolist():
        if 0 <= x <= image.width and 0 <= y <= image.height:
            pen.circle((x, y), radius=radius, fill=colour)


def can_be_drawn(points: Array) -> Array:
    """For each point. One that is not a number cannot."""
    return np.asarray((np.abs(points) < _FARTHEST).all(axis=-1))


def _limbs(middle_colour: Colour) -> list[tuple[str, str, Colour]]:
    limbs = [(f"left {joint}", f"right {joint}", middle_colour) for joint in ("eye", "shoulder", "hip")]
    for side, colour in _SIDE_COLOURS.items():
        limbs.append(("nose", f"{side} eye", colour))
        limbs += [(f"{side} {start}", f"{side} {end}", colour) for start, end in _LIMBS_ON_A_SIDE]
    return limbs
