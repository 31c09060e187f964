"""Reads and writes video, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphrt import limits
from graphrt.detect.pictures import check_size
from graphrt.errors import FileError
from graphrt.extras import require
from graphrt.formats.files import replacing
from graphrt.tensor import Array

SUFFIXES = frozenset(".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split())
_TICKS_PER_SECOND = 60_000


class Timing(NamedTuple):
    seconds: float
    frames_per_second: Fraction


def library() -> Any:
    return require("av", "video", "video")


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    av = library()
    try:
        if not Path(path).is_file():
            raise ValueError("no such file")
        # As a file object, and with no protocol allowed, a name or a playlist cannot make FFmpeg open anything else.
        with open(path, "rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
            if not (container.streams.video and container.streams.video[0].codec_context):
                raise FileError("it has no video stream that can be decoded", path)
            stream = container.streams.video[0]
            check_size(stream.width or 0, stream.height or 0, path)
            stream.codec_context.options = {"max_pixels": str(min(limits.limit("picture_pixels"), 2**31 - 1))}
            yield container
    except (av.FFmpegError, OSError, ValueError) as error:
        raise FileError(f"cannot read the video: {getattr(error, 'strerror', None) or error}", path) from None


def count_frames(path: str) -> int:
    """As far as the header tells, for a progress bar."""
    try:
        with _opened(path) as container:
            rate = container.streams.video[0].average_rate or 0
            return int(container.streams.video[0].frames or round((container.duration or 0) / 1e6 * rate))
    except FileError:
        return 0


def read_video(path: str) -> Iterator[tuple[Array, Timing]]:
    """Upright RGB frames."""
    with _opened(path) as container:
        stream, packets, frames = container.streams.video[0], 0, 0
        rate = stream.average_rate or stream.guessed_rate or Fraction(25)
        for packet in container.demux(stream):
            packets += packet.size > 0
            for frame in packet.decode():
                pixels = np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
                yield pixels, Timing(float(frames / rate) if frame.time is None else frame.time, rate)
                frames += 1
        # An AVI's count includes frames that were dropped on recording.
        if not frames or (packets < stream.frames and container.format.name != "avi"):
            raise FileError(f"the video ends after {frames} of its {stream.frames} frames", path)


class VideoWriter:
    def __init__(self, container: Any) -> None:
        self._container, self._stream, self._tick = container, None, -1

    def write(self, pixels: Array, timing: Timing) -> None:
        av, tick = library(), Fraction(1, _TICKS_PER_SECOND)
        # The usual pixel format halves the colours' resolution, so sides must be even.
        pixels = np.pad(pixels, [(0, size % 2) for size in pixels.shape[:2]] + [(0, 0)], "edge")
        stream = self._stream or self._container.add_stream(
            "libx264" if "libx264" in av.codecs_available else "mpeg4", timing.frames_per_second
        )
        if self._stream is None:
            stream.height, stream.width, stream.pix_fmt = *pixels.shape[:2], "yuv420p"
            stream.codec_context.time_base, stream.options = tick, {"preset": "veryfast", "crf": "20"}
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        self._stream, self._tick = stream, max(self._tick + 1, round(timing.seconds * _TICKS_PER_SECOND))
        frame.pts, frame.time_base = self._tick, tick
        self._container.mux(stream.encode(frame))

    def flush(self) -> None:
        if self._stream:
            self._container.mux(self._stream.encode())


@contextmanager
def writing_video(path: Path) -> Iterator[VideoWriter]:
    av = library()
    try:
        with replacing(path) as temporary, temporary.open("wb") as file, av.open(file, "w", format="mp4") as container:
            writer = VideoWriter(container)
            yield writer
            writer.flush()
    except av.FFmpegError as error:
        raise FileError(f"cannot write the video: {error.strerror}", str(path)) from None
