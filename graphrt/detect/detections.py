"""What a detector finds in one picture."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
from PIL import Image

from graphrt.detect.mask_parts import MaskPart, occupied_part
from graphrt.detect.pictures import Picture, read_picture
from graphrt.errors import InputError
from graphrt.extras import require
from graphrt.lazy import cached_attribute
from graphrt.tensor import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections:
    """K detections, best first, in pixels of the upright picture. Index it with a mask, a slice or positions."""

    xyxy: Array
    """float32 (K, 4), clipped to the picture."""
    confidence: Array
    """float32 (K,)"""
    class_id: Array
    """int64 (K,)"""
    labels: tuple[str, ...]
    """Each detection's class by name; by number if the detector names none."""
    landmarks: Array | None
    """float32 (K, L, 2), if the detector has any."""
    landmark_confidence: Array | None = None
    """float32 (K, L), if the detector scores its landmarks."""
    xyxyxyxy: Array | None = None
    """float32 (K, 4, 2): a rotated box's corners, in order around it and not clipped. `xyxy` lies around them."""
    tracker_id: Array | None = None
    """int64 (K,), from a stream that tracks; -1 for a detection that has no track yet."""
    _masks: Any = field(default=None, repr=False)
    """What `mask` is made from: it is indexed by rows, and `np.asarray` computes it. An array will do."""
    width: int
    height: int
    source: str | None = None
    """The path of the picture or video, or an address without its secrets."""
    frame: int | None = None
    """In a video or a stream, counted from 0. Skipped and dropped frames count too."""
    picture: Picture | None = field(default=None, repr=False)
    """As it was given, for `plot`."""

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            xyxy=self.xyxy[rows],
            confidence=self.confidence[rows],
            class_id=self.class_id[rows],
            labels=tuple(self.labels[row] for row in rows),
            landmarks=_rows_of(self.landmarks, rows),
            landmark_confidence=_rows_of(self.landmark_confidence, rows),
            xyxyxyxy=_rows_of(self.xyxyxyxy, rows),
            tracker_id=_rows_of(self.tracker_id, rows),
            _masks=_rows_of(vars(self).get("mask", self._masks), rows),  # Once made, they may have been edited.
        )

    def __iter__(self) -> Iterator["Detections"]:
        return (self[row] for row in range(len(self)))

    @cached_attribute
    def mask(self) -> Array | None:
        """bool (K, height, width), if the detector segments. It is large, so it is made when it is first read."""
        return None if self._masks is None else np.asarray(self._masks)

    def _mask_part(self, row: int) -> MaskPart:
        """The occupied part of one detection's mask, without making the others."""
        one = self[row]
        # A tiled picture's masks can give it without a pass over the whole picture.
        if hasattr(one._masks, "part"):
            part: MaskPart = one._masks.part(0)
            return part
        return occupied_part(np.asarray(one._masks)[0])

    @property
    def xywh(self) -> Array:
        """The top left corner, the width and the height."""
        return np.hstack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]])

    @property
    def data(self) -> dict[str, Array]:
        """Further values for each detection, as supervision has them."""
        data = {"class_name": np.array(self.labels, str)}
        if self.landmarks is not None:
            data["landmarks"] = self.landmarks
            data["keypoints_xy"] = self.landmarks
        if self.landmark_confidence is not None:
            data["keypoints_confidence"] = self.landmark_confidence
        if self.xyxyxyxy is not None:
            data["xyxyxyxy"] = self.xyxyxyxy
        return data

    def plot(self, picture: Picture | None = None, *, font: str | PathLike[str] | None = None) -> Image.Image:
        """A copy of the picture with the detections on it. `font` is a TrueType or OpenType file for the labels."""
        from graphrt.detect.drawing import draw, read_font

        if picture is None:
            picture = self.picture
        if picture is None:
            raise InputError("these detections do not hold their picture; give it to plot()")
        pixels = read_picture(picture)
        height, width = pixels.shape[:2]
        if (height, width) != (self.height, self.width):
            raise InputError(f"the picture is {width} x {height}, expected {self.width} x {self.height}")
        font_bytes = None if font is None else read_font(font)
        return draw(pixels, self, font_bytes)

    def to_supervision(self) -> Any:
        supervision = require("supervision", extra="supervision", purpose="to_supervision()")
        copy = self[:]  # It shares no array with this one, and this one does not keep the masks that it makes.
        return supervision.Detections(
            xyxy=copy.xyxy,
            mask=copy.mask,
            confidence=copy.confidence,
            class_id=copy.class_id,
            tracker_id=copy.tracker_id,
            data=copy.data,
        )

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        if self.picture is None:
            return None
        image = self.plot()
        image.thumbnail((1024, 1024))
        encoded = io.BytesIO()
        image.save(encoded, "PNG")
        return encoded.getvalue()


def _rows_of(values: Any, rows: Array) -> Any:
    return None if values is None else values[rows]
