"""`Detector.stream`: detections for one frame after another."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Any

from graphrt.detect.detections import Detections
from graphrt.detect.pictures import is_one_picture
from graphrt.detect.reader import Reader
from graphrt.detect.sources import Failure, Frame, find_sources
from graphrt.detect.tracking import Trackers
from graphrt.errors import Error, InputError

log = logging.getLogger("graphrt.sources")

_Detect = Callable[[Any], Detections]
_InSequence = tuple[object | None, Detections]


def stream(
    detect: _Detect, sources: Sequence[Any], *, track: bool = False, vid_stride: int = 1, timeout: float = 10.0
) -> Iterator[Detections]:
    if not isinstance(vid_stride, Integral) or vid_stride < 1:
        raise Error(f"vid_stride is {vid_stride!r}, expected a whole number of at least 1")
    if not (isinstance(timeout, Real) and timeout > 0):
        raise Error(f"timeout is {timeout!r}, expected a number of seconds above 0")
    for source in sources:
        is_source = _is_name(source) or is_one_picture(source) or isinstance(source, Iterable)
        if isinstance(source, Mapping) or not is_source:
            expected = "a path, an address, a camera's number or an iterable of pictures"
            raise InputError(f"each source must be {expected}, got a {type(source).__name__}")
    trackers = Trackers() if track else None
    results = _detections(detect, sources, int(vid_stride), float(timeout))
    return (_tracked(found, sequence, trackers) for sequence, found in results)


def _detections(detect: _Detect, sources: Sequence[Any], stride: int, timeout: float) -> Iterator[_InSequence]:
    with Reader(stride=stride, timeout=timeout) as reader:
        for are_names, group in itertools.groupby(sources, _is_name):
            if are_names:
                yield from _in_frames(detect, reader.in_order(find_sources(list(group), live=True)))
                continue
            for pictures in group:
                yield from _in_pictures(detect, pictures, stride)
        yield from _in_frames(detect, reader.in_real_time())


def _in_frames(detect: _Detect, frames: Iterable[Frame | Failure]) -> Iterator[_InSequence]:
    """Damage that is skipped is logged, and any other is raised."""
    for frame in frames:
        if isinstance(frame, Frame):
            yield frame.source.sequence, replace(detect(frame.pixels()), source=frame.source.path, frame=frame.number)
        elif frame.ends_source:
            raise frame.error
        else:
            log.warning("%s", frame.error)


def _in_pictures(detect: _Detect, pictures: Any, stride: int) -> Iterator[_InSequence]:
    """None is asked for before it is needed, and all on the caller's thread, as their maker may reuse one array."""
    if is_one_picture(pictures):
        yield None, detect(pictures)
        return
    sequence = object()
    for number, picture in enumerate(pictures):
        if number % stride == 0:
            try:
                found = detect(picture)
            except Error as error:
                raise error.at(f"frame {number}") from None
            yield sequence, replace(found, frame=number)


def _tracked(found: Detections, sequence: object | None, trackers: Trackers | None) -> Detections:
    if trackers is None:
        return found
    ids = trackers.ids(sequence, found.xyxy, found.class_id.tolist(), found.width, found.height)
    return replace(found, tracker_id=ids)


def _is_name(source: object) -> bool:
    return isinstance(source, str | PathLike | Integral) and not isinstance(source, bool)
