"""From a video file to upright frames with their times, and errors for what is damaged."""

import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from graphrt import limits
from graphrt.detect.pictures import check_size
from graphrt.detect.video.clock import Clock
from graphrt.detect.video.containers import find_defect
from graphrt.errors import FileError
from graphrt.extras import require
from graphrt.tensor import Array

SUFFIXES = frozenset(
    ".3gp .avi .flv .h264 .h265 .hevc .m2ts .m2v .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split()
)
USUAL_RATE = Fraction(25)
_LARGEST_C_INT = 2**31 - 1
_MOST_FAILED_READS_IN_A_ROW = 100


class Playback(NamedTuple):
    """When and how a player shows a frame."""

    seconds: float
    frames_per_second: Fraction
    pixel_aspect: Fraction = Fraction(1)
    """An upright pixel's width over its height."""


class _Skipped(NamedTuple):
    reason: str
    what: str = "damaged data"


_Items: TypeAlias = Iterator[tuple[Array, Playback] | FileError]


class Orientation(NamedTuple):
    """How stored pixels are made upright: first the transposition, then the mirrors."""

    transposes: bool = False
    mirrors_x: bool = False
    mirrors_y: bool = False

    def apply(self, pixels: Array) -> Array:
        if self.transposes:
            pixels = pixels.swapaxes(0, 1)
        if self.mirrors_x:
            pixels = pixels[:, ::-1]
        if self.mirrors_y:
            pixels = pixels[::-1]
        return np.ascontiguousarray(pixels)

    def upright_aspect(self, stored_aspect: Fraction) -> Fraction:
        return 1 / stored_aspect if self.transposes else stored_aspect


_COUNTERCLOCKWISE_TURNS = (
    Orientation(),
    Orientation(transposes=True, mirrors_y=True),
    Orientation(mirrors_x=True, mirrors_y=True),
    Orientation(transposes=True, mirrors_x=True),
)


def import_av() -> Any:
    return require("av", "video", "video")


def count_frames(path: str) -> int:
    """As far as the header tells, for a progress bar."""
    try:
        with _open_file(path) as file, open_video(file, path) as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / import_av().time_base
            return int(stream.frames or round(seconds * (stream.average_rate or 0)))
    except FileError:
        return 0


def read_video(path: str, stride: int = 1) -> _Items:
    """Upright RGB frames, one of each `stride`. Damage that decoding gets past is yielded; any other is raised."""
    with _open_file(path) as file:
        yield from read_open_file(file, path, stride)


def read_open_file(file: IO[bytes], place: str, stride: int) -> _Items:
    with open_video(file, place) as container:
        yield from decode_video(container, place, stride, partial(find_defect, file))


def decode_video(container: Any, place: str, stride: int, check: Callable[[], str | None]) -> _Items:
    """`check` is called after the last frame, and says what is wrong with the container."""
    stream = container.streams.video[0]
    rate = frame_rate(container)
    clock = Clock(container.format.name, stream.time_base, rate)
    stored_aspect = stream.sample_aspect_ratio or Fraction(1)
    orientation = Orientation()
    count = 0
    damage = None  # A run of bad packets is reported once, at its end.
    for frame in _decode(container):
        if isinstance(frame, _Skipped):
            damage = damage or frame
            continue
        seconds = clock.seconds(frame.pts, frame.dts)
        if damage:
            yield FileError(f"skipped {damage.what} before frame {count}, at {seconds:.2f} s: {damage.reason}", place)
        elif frame.is_corrupt:
            yield FileError(f"frame {count}, at {seconds:.2f} s, is damaged and only partly decoded", place)
        damage = None
        orientation = stated_orientation(frame) or orientation  # H.264 may state it on key frames only.
        if count % stride == 0:
            playback = Playback(seconds, rate / stride, orientation.upright_aspect(stored_aspect))
            yield orientation.apply(frame.to_ndarray(format="rgb24")), playback
        count += 1

    if defect := check():
        raise FileError(f"{defect}; {count} frame(s) could be read", place)
    if count == 0:
        raise FileError("it has no frame that can be decoded", place)
    if damage:
        yield FileError(f"skipped {damage.what} after the last frame, {count - 1}: {damage.reason}", place)


@contextmanager
def open_video(file: object, place: str, options: Mapping[str, str] | None = None, **arguments: Any) -> Iterator[Any]:
    """PyAV's container for a file object, an address or a device. `arguments` are for `av.open`."""
    av = import_av()
    # With no protocol allowed, a playlist cannot make FFmpeg open anything else.
    # Given as `options`, this would crash PyAV before 17.1 on files that have no list of their streams.
    options = {"protocol_whitelist": "none", **(options or {})}
    try:
        with av.open(file, "r", container_options=options, metadata_errors="replace", **arguments) as container:
            if not (container.streams.video and container.streams.video[0].codec_context):
                raise FileError("it has no video stream that can be decoded", place)
            stream = container.streams.video[0]
            check_size(stream.width or 0, stream.height or 0, place)
            stream.codec_context.options = {"max_pixels": str(min(limits.limit("picture_pixels"), _LARGEST_C_INT))}
            yield container
    except (av.FFmpegError, OSError, ValueError) as error:
        # The whole text of FFmpeg's error has the address, with its password.
        raise FileError(f"cannot read the video: {getattr(error, 'strerror', None) or error}", place) from None


def _open_file(path: str) -> IO[bytes]:
    """FFmpeg gets a file object, since it might take a name for an address."""
    try:
        if Path(path).is_file():
            return open(path, "rb")
        reason = "no such file"
    except OSError as error:
        reason = str(error.strerror)
    raise FileError(f"cannot read the video: {reason}", path)


def frame_rate(container: Any) -> Fraction:
    stream = container.streams.video[0]
    if container.format.flags & import_av().format.Flags.no_timestamps.value:
        # A raw stream's average is only FFmpeg's default. The codec knows better.
        return Fraction(stream.codec_context.framerate or USUAL_RATE)
    return Fraction(stream.average_rate or stream.guessed_rate or USUAL_RATE)


def _decode(container: Any) -> Iterator[Any]:
    """PyAV's frames, and a `_Skipped` for each bad packet."""
    av = import_av()
    decoder = container.streams.video[0].codec_context
    has_started = False
    for packet in _packets(container):
        if isinstance(packet, str):
            yield _Skipped(packet)
            continue
        has_started = has_started or packet is None or packet.is_keyframe
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError as error:
            # A recording may start between two key frames. What comes before the first is of no use, but no damage.
            if has_started:
                reason = refused_size(decoder)
                yield _Skipped(reason, "data") if reason else _Skipped(error.strerror)
            continue
        has_started = has_started or bool(frames)
        yield from frames


def refused_size(decoder: Any) -> str | None:
    """After a decoder's error, which does not say so: if a frame's size was the cause. Some decoders then forget it."""
    most = limits.limit("picture_pixels")
    if 0 < decoder.width * decoder.height <= most:
        return None
    return f"a frame's size is not valid, or over the limit of {most:,} pixels; GRAPHRT_MAX_PICTURE_PIXELS raises it"


def _packets(container: Any) -> Iterator[Any]:
    """PyAV's packets, a string for each that cannot be read, and at last None, which drains a decoder."""
    av = import_av()
    failed_reads = 0
    while failed_reads < _MOST_FAILED_READS_IN_A_ROW:
        try:
            for packet in video_packets(container):
                failed_reads = 0
                yield packet
            break
        except av.FFmpegError as error:
            failed_reads += 1
            yield error.strerror
    yield None


def video_packets(container: Any) -> Iterator[Any]:
    """Without the empty ones. Such a one repeats a frame, but a decoder would take it for the end."""
    # After the last packet, PyAV may stumble over a stream that began in the middle, such as late sound.
    with suppress(IndexError):
        for packet in container.demux(container.streams.video[0]):
            if packet.size > 0:
                yield packet


def stated_orientation(frame: Any) -> Orientation | None:
    """The nearest of the eight to the frame's display matrix, which shows (x, y) at (a x + c y, b x + d y)."""
    try:
        # `frame.side_data` makes a cycle of references, which would keep each frame until the next garbage collection.
        matrix = import_av().sidedata.sidedata.SideDataContainer(frame).get("DISPLAYMATRIX")
    except ValueError:  # An older PyAV lists no side data if one kind is new to it, as in a stereoscopic video.
        return _COUNTERCLOCKWISE_TURNS[round(frame.rotation / 90) % 4]
    if matrix is None:
        return None
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    if abs(b) + abs(c) > abs(a) + abs(d):
        return Orientation(transposes=True, mirrors_x=c < 0, mirrors_y=b < 0)
    return Orientation(transposes=False, mirrors_x=a < 0, mirrors_y=d < 0)
