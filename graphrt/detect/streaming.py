"""`Detector.stream`: detections for one frame after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os import PathLike

from graphrt.detect.detections import Detections
from graphrt.detect.sources import stream_frames
from graphrt.formats.files import as_path
from graphrt.tensor import Array


def stream(
    detect: Callable[[Array], Detections],
    sources: Sequence[str | PathLike[str]],
    *,
    track: bool = False,
    vid_stride: int = 1,
    timeout: float = 10.0,
) -> Iterator[Detections]:
    for source in sources:
        as_path(source, "each source")
    for frame in stream_frames([str(source) for source in sources]):
        yield replace(detect(frame.pixels()), source=frame.source.path, frame=frame.number)
