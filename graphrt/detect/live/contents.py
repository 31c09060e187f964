"""Tells what arriving bytes hold, and gives every frame of them."""

import io
import itertools
import re
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from graphrt import limits
from graphrt.detect.live.incoming import CHUNK_BYTES, Incoming
from graphrt.detect.sources import Failure, Frame, Source, numbered
from graphrt.detect.video.containers import find_cut
from graphrt.detect.video.reading import Playback, decode_video, frame_rate, open_video, read_open_file
from graphrt.errors import FileError
from graphrt.formats.files import naming_write_errors

SHORT_PROBE = {"analyzeduration": "500000", "fpsprobesize": "0"}
"""FFmpeg would study five seconds of a stream before it gives the first frame."""
_NO_PROBE = {"probesize": "32"}
"""Of pictures in a row, the first tells all."""

_MAGIC_BYTES = 12
_JPEG = b"\xff\xd8\xff"
_SERIES_FORMATS = {_JPEG: "jpeg_pipe", b"\x89PNG": "png_pipe", b"P6": "ppm_pipe", b"BM": "bmp_pipe"}
_PART_HEADER_BYTES = 512
_PICTURE_COUNT = re.compile(  # The entry in a JPEG's Multi-Picture index, in either byte order.
    rb"\xff\xe2..MPF\0.{22}(?:\xb0\x01\0\x04\0\0\0\x01\0\0\0(.)|\x01\xb0\x04\0\x01\0\0\0(.)\0\0\0)", re.DOTALL
)
_LONE_PICTURE = re.compile(rb"GIF8|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(avif|hei[cxms]|mif1)", re.DOTALL)
_FARTHEST_MP4_INDEX = 1 << 20
_PROBLEMS = {
    b"#EXTM3U": "it is a playlist, and what a playlist names is never opened; let FFmpeg pipe the video in",
    b"<!doctype": "it is a web page, not a picture or a video",
    b"<html": "it is a web page, not a picture or a video",
}


def refuse_what_is_no_video(body: Incoming, place: str) -> None:
    start = body.peek(_MAGIC_BYTES)
    if not start:
        body.raise_if_failed()
        raise FileError("it is empty", place)
    for magic, problem in _PROBLEMS.items():
        if start.lstrip().lower().startswith(magic.lower()):
            raise FileError(problem, place)


def is_needed_whole(body: Incoming) -> bool:
    return _is_lone_picture(body) or _has_index_at_the_end(body)


def whole_picture(source: Source, body: Incoming) -> Frame:
    data = io.BytesIO()
    _copy(body, data, source.path)
    return Frame(source, data.getvalue())


def whole_frames(source: Source, body: Incoming, stride: int) -> Iterator[Frame | Failure]:
    """For what `is_needed_whole`."""
    if _is_lone_picture(body):
        yield whole_picture(source, body)
        return
    with naming_write_errors(f"a temporary file in {tempfile.gettempdir()}"), tempfile.TemporaryFile() as file:
        _copy(body, file, source.path)
        file.seek(0)
        yield from numbered(source, read_open_file(file, source.path, stride), stride)


def motion_jpeg_format(body: Incoming) -> str:
    """FFmpeg's reader for it gives a part at once, but only in the standard form. The other waits for the next one."""
    start, jpeg, _ = body.peek(_PART_HEADER_BYTES).partition(_JPEG)
    header = start.lstrip().lower()
    is_standard = header.startswith(b"--") and b"content-type: image/jpeg" in header and b"content-length:" in header
    return "jpeg_pipe" if jpeg and not is_standard else "mpjpeg"


def is_whole_jpeg(data: bytes) -> bool:
    """Whether the mark of its end follows that of its last scan."""
    return data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")


@contextmanager
def open_body(body: Incoming, place: str, container_format: str | None = None) -> Iterator[Any]:
    """PyAV's container. If the bytes stopped coming, that is the error, and not what FFmpeg made of the rest."""
    container_format = container_format or _series_format(body)
    options = _NO_PROBE if container_format else SHORT_PROBE
    try:
        with open_video(body, place, options, format=container_format) as container:
            yield container
    except FileError:
        body.raise_if_failed()
        raise
    body.raise_if_failed()


def arriving_frames(source: Source, body: Incoming, container: Any, stride: int) -> Iterator[Frame | Failure]:
    if container.format.name in _SERIES_FORMATS.values():
        return _pictures(source, body, container, stride)
    check = partial(_find_cut, body, container.format.name)
    return numbered(source, decode_video(container, source.path, stride, check), stride)


def _find_cut(body: Incoming, container: str) -> str | None:
    while body.read(CHUNK_BYTES):  # FFmpeg stops at the last packet, which an index may follow.
        pass
    return find_cut(bytes(body.head), body.tail, body.size, container)


def _pictures(source: Source, body: Incoming, container: Any, stride: int) -> Iterator[Frame]:
    """FFmpeg only cuts them apart, so that each gives the same pixels as its file."""
    rate = frame_rate(container)
    for number, data in enumerate(_picture_files(container)):
        if len(data) == body.size and not body.peek(1):
            body.raise_if_failed()
            yield Frame(source, data)
        elif number % stride == 0:
            yield Frame(source, data, number, Playback(float(number / rate), rate / stride))


def _picture_files(container: Any) -> Iterator[bytes]:
    """Cameras and phones append a preview or a gain map to a JPEG, which FFmpeg takes for the next picture."""
    pieces = (bytes(packet) for packet in container.demux(video=0) if packet.size)
    for piece in pieces:
        entry = _PICTURE_COUNT.search(piece)
        count = ord(entry[1] or entry[2]) if entry else 1
        yield piece + b"".join(itertools.islice(pieces, max(0, count - 1)))


def _series_format(body: Incoming) -> str | None:
    start = body.peek(_MAGIC_BYTES)
    return next((name for magic, name in _SERIES_FORMATS.items() if start.startswith(magic)), None)


def _is_lone_picture(body: Incoming) -> bool:
    return _LONE_PICTURE.match(body.peek(_MAGIC_BYTES)) is not None


def _has_index_at_the_end(body: Incoming) -> bool:
    """As most MP4 files have. No frame can be read without it."""
    position = 0
    while position < _FARTHEST_MP4_INDEX:
        length, kind = struct.unpack(">I4s", body.peek(position + 8)[position:].ljust(8, b"\0"))
        if kind not in (b"ftyp", b"free", b"skip", b"wide", b"uuid") or length < 8:
            return bool(kind == b"mdat")
        position += length
    return True


def _copy(body: Incoming, file: IO[bytes], place: str) -> None:
    while data := body.read(CHUNK_BYTES):
        limits.check("file_bytes", body.size, "it has at least {} bytes", place, FileError)
        file.write(data)
    body.raise_if_failed()
