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


@dataclass(frozen=True)
class Work:
    """All that a worker needs beside the frames. It pickles, and names no file."""

    detector: Detector
    draws: bool = False
    font_bytes: bytes | None = None
    records_masks: bool = False

    def process(self, frame: Frame | Failure) -> Result | Failure:
        if isinstance(frame, Failure):
            return frame
        try:
            pixels = frame.pixels()
            found = self.detector(pixels)
            if not (np.isfinite(found.xyxy).all() and np.isfinite(found.confidence).all()):
                raise InputError("the detector gives a box or a score that is not a number")
        except (FileError, InputError) as error:
            place = frame.source.path if frame.number is None else f"{frame.source.path}, frame {frame.number}"
            return Failure(frame.source, error if error.place == place else InputError(str(error), place))
        drawn = self._draw(frame.source, pixels, found) if self.draws else None
        record = as_record(frame, found, with_masks=self.records_masks)
        return Result(frame.source, record, drawn=drawn, playback=frame.playback)

    def _draw(self, source: Source, pixels: Array, found: Detections) -> Array | bytes:
        from graphrt.detect.drawing import draw

        image = draw(pixels, found, self.font_bytes)
        if source.is_video:
            return np.asarray(image)
        file = io.BytesIO()
        if drawn_suffix(source.path).lower() == ".png":
            image.save(file, "PNG", compress_level=3)
        else:
            image.save(file, "JPEG", quality=92)
        return file.getvalue()


def drawn_suffix(path: str) -> str:
    if Source(path).is_video:
        return ".mp4"
    suffix = Path(path).suffix
    return suffix if suffix.lower() in _KEPT_SUFFIXES else ".png"


class Runner(Protocol):
    decodes_here: bool
    """Whether it wants a picture's pixels rather than its file's bytes."""

    def map(self, frames: Iterable[Frame | Failure]) -> Iterator[Result | Failure]:
        """In the frames' order."""
