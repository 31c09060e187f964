"""What is done for each frame, in this process or on a cluster's worker."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from graphrt.detect.detector import Detector
from graphrt.detect.sources import Failure, Frame, Source
from graphrt.detect.video import Timing
from graphrt.errors import FileError, InputError
from graphrt.jobs.records import Record, as_record
from graphrt.tensor import Array

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


class Result(NamedTuple):
    source: Source
    record: Record
    drawn: Array | bytes | None
    """A video's frame, or a picture's file."""
    timing: Timing | None


def drawn_suffix(path: str) -> str:
    suffix = Path(path).suffix
    return ".mp4" if Source(path).is_video else suffix if suffix.lower() in _KEPT_SUFFIXES else ".png"


def process(detector: Detector, frame: Frame | Failure, draws: bool) -> Result | Failure:
    if isinstance(frame, Failure):
        return frame
    try:
        found = detector(frame.pixels())
        if not (np.isfinite(found.xyxy).all() and np.isfinite(found.confidence).all()):
            raise InputError("the detector gives a box or a score that is not a number")
    except (FileError, InputError) as error:
        place = frame.source.path + ("" if frame.number is None else f", frame {frame.number}")
        return Failure(frame.source, error if error.place == place else InputError(str(error), place))
    drawn = (np.asarray(found.plot()) if frame.timing else _encoded(found.plot(), frame.source)) if draws else None
    return Result(frame.source, as_record(frame, found), drawn, frame.timing)


def _encoded(image: Image.Image, source: Source) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG" if drawn_suffix(source.path).lower() == ".png" else "JPEG", quality=92, compress_level=3)
    return file.getvalue()


class Runner(Protocol):
    decodes_here: bool

    def map(self, frames: Iterable[Frame | Failure], draws: bool) -> Iterator[Result | Failure]:
        """In the frames' order."""


class LocalRunner:
    decodes_here = True

    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    def map(self, frames: Iterable[Frame | Failure], draws: bool) -> Iterator[Result | Failure]:
        return (process(self._detector, frame, draws) for frame in frames)
