"""A detector's `picture` section: how a picture becomes the network's inputs, and how points map back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from graphrt.attributes import AtLeast, AtMost, Length
from graphrt.detect.resize import resize
from graphrt.errors import GraphError, unknown
from graphrt.tensor import Array

_FACTS = ("height", "width", "scale", "scale_y", "scale_x", "picture_height", "picture_width")
_LUMA = np.array([9798, 19235, 3735], np.int32)
"""ITU-R BT.601 in 15 bits."""


class Placement(NamedTuple):
    """Where a picture lies in the network's input. Each field is (x, y)."""

    picture: Array
    scale: Array
    corner: Array

    def to_picture(self, points: Array) -> Array:
        mapped: Array = (points - self.corner) / self.scale
        return mapped


@dataclass(frozen=True, kw_only=True)
class Preparation:
    input: str | None = None
    size: Annotated[Sequence[int], AtLeast(1), Length(2)]
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    channels: Literal["RGB", "BGR", "grey"] = "RGB"
    resize: Literal["stretch", "letterbox", "letterbox_top_left"] = "stretch"
    interpolation: Literal["linear", "cubic", "nearest"] = "linear"
    pad_value: Annotated[int, AtLeast(0), AtMost(255)] = 0
    mean: Annotated[Sequence[float], Length(1, 3)] = (0.0,)
    scale: Annotated[Sequence[float], Length(1, 3)] = (1.0,)
    fill: dict | None = None  # type: ignore[type-arg]

    def __post_init__(self) -> None:
        if self.channels == "grey" and len(self.mean) + len(self.scale) > 2:
            raise GraphError("a grey picture has one 'mean' and one 'scale'")
        for name, values in self.fills.items():
            if not isinstance(values, list):
                raise GraphError(f"'fill' gives {name!r} as {values!r}, expected a list")
            for value in values:
                if type(value) not in (int, float) and value not in _FACTS:
                    raise GraphError(unknown("value to fill in", value, _FACTS))

    @property
    def fills(self) -> Mapping[str, Sequence[str | float]]:
        return self.fill or {}

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = dict(zip("NCHW", (1, 1 if self.channels == "grey" else 3, *self.size)))
        return tuple(sizes[axis] for axis in self.layout)

    def prepare(self, rgb: Array) -> tuple[Array, Placement]:
        picture, frame = np.array(rgb.shape[1::-1]), np.array(self.size[::-1])
        size = frame if self.resize == "stretch" else np.maximum(1, np.rint(picture * min(frame / picture))).astype(int)
        left, top = corner = (frame - size) // 2 * (self.resize == "letterbox")
        if self.channels == "grey":
            pixels = ((rgb @ _LUMA + (1 << 14)) >> 15)[..., None]
        else:
            pixels = rgb[..., ::-1] if self.channels == "BGR" else rgb
        canvas = np.full((*self.size, pixels.shape[2]), self.pad_value, np.float32)
        canvas[top : top + size[1], left : left + size[0]] = resize(pixels, size[1], size[0], self.interpolation)
        values = (canvas - np.array(self.mean, np.float32)) * np.array(self.scale, np.float32)
        return (values.transpose(2, 0, 1) if self.layout == "NCHW" else values)[None], Placement(
            picture, size / picture, corner
        )

    def filled(self, name: str, placement: Placement) -> Array:
        facts = dict(zip(_FACTS, (*self.size, min(placement.scale), *placement.scale[::-1], *placement.picture[::-1])))
        return np.array([facts[value] if isinstance(value, str) else value for value in self.fills[name]], np.float32)
