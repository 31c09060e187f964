"""What is done for each frame, in this process or on a cluster's worker."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.detector import Detector
from graphrt.detect.sources import Failure, Frame, Source
from graphrt.detect.video import Playback
from graphrt.errors import FileError, InputError
from graphrt.jobs.records import Record, as_record
from graphrt.tensor import Array

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


class Result(NamedTuple):
    source: Source
    record: Record
    drawn: Array | bytes | None
    """A video's frame, or a picture's file."""
    playback: Playback | None
    to_draw: tuple[Array, Detections] | None = None
    """The pixels and what was found in them, while the drawing waits for the ids."""


@dataclass(frozen=True)
class Work:
    """All that a worker needs beside the frames. It pickles, and names no file."""

    detector: Detector
    draws: bool = False
    font_bytes: bytes | None = None
    records_masks: bool = False
    tracks: bool = False

    def process(self, frame: Frame | Failure) -> Result | Failure:
        if isinstance(frame, Failure):
            return frame
        try:
            pixels = frame.pixels()
            found = self.detector(pixels)
            if not (np.isfinite(found.xyxy).all() and np.isfinite(found.confidence).all()):
                raise InputError("the detector gives a box or a score that is not a number")
        except (FileError, InputError) as error:
            place = frame.place
            return Failure(frame.source, error if error.place == place else InputError(str(error), place))
        record = as_record(frame, found, with_masks=self.records_masks)
        result = Result(frame.source, record, drawn=None, playback=frame.playback)
        if not self.draws:
            return result
        return result._replace(to_draw=(pixels, found)) if self.tracks else self.with_drawing(result, pixels, found)

    def with_drawing(self, result: Result, pixels: Array, found: Detections) -> Result:
        from graphrt.detect.drawing import draw

        image = draw(pixels, found, self.font_bytes)
        if result.playback is not None:
            return result._replace(drawn=np.asarray(image))
        file = io.BytesIO()
        if picture_suffix(result.source.path).lower() == ".png":
            image.save(file, "PNG", compress_level=3)
        else:
            image.save(file, "JPEG", quality=92)
        return result._replace(drawn=file.getvalue())


def drawn_suffix(path: str) -> str:
    return ".mp4" if Source(path).is_video else picture_suffix(path)


def picture_suffix(path: str) -> str:
    suffix = Path(path).suffix
    return suffix if suffix.lower() in _KEPT_SUFFIXES else ".png"


class Runner(Protocol):
    decodes_here: bool
    """Whether it wants a picture's pixels rather than its file's bytes."""

    def map(self, frames: Iterable[Frame | Failure]) -> Iterator[Result | Failure]:
        """In the frames' order."""
