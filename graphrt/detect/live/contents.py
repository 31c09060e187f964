"""Tells what arriving bytes hold, and gives every frame of them."""

import io
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from graphrt import limits
from graphrt.detect.live.incoming import CHUNK_BYTES, Incoming
from graphrt.detect.sources import Failure, Frame, Source, numbered
from graphrt.detect.video.reading import decode_video, open_video, read_open_file
from graphrt.errors import FileError
from graphrt.formats.files import naming_write_errors

SHORT_PROBE = {"analyzeduration": "500000", "fpsprobesize": "0"}
"""FFmpeg would study five seconds of a stream before it gives the first frame."""
_NO_PROBE = {"probesize": "32"}
"""Of Motion JPEG, the first picture tells all."""

_MAGIC_BYTES = 12
_JPEG = b"\xff\xd8\xff"
_PART_HEADER_BYTES = 512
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


def whole_picture(source: Source, body: Incoming) -> Frame:
    data = io.BytesIO()
    _copy(body, data, source.path)
    return Frame(source, data.getvalue())


def stored_frames(source: Source, body: Incoming, stride: int) -> Iterator[Frame | Failure]:
    """For what `has_index_at_the_end`."""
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


def bare_format(body: Incoming) -> str | None:
    """Some cameras send one JPEG after another, with nothing between them. FFmpeg tells other streams itself."""
    return "jpeg_pipe" if body.peek(len(_JPEG)) == _JPEG else None


def is_whole_jpeg(data: bytes) -> bool:
    """Whether the mark of its end follows that of its last scan."""
    return data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")


@contextmanager
def open_body(body: Incoming, place: str, container_format: str | None = None) -> Iterator[Any]:
    """PyAV's container. If the bytes stopped coming, that is the error, and not what FFmpeg made of the rest."""
    options = _NO_PROBE if container_format else SHORT_PROBE
    try:
        with open_video(body, place, options, format=container_format) as container:
            yield container
    except FileError:
        body.raise_if_failed()
        raise
    body.raise_if_failed()


def arriving_frames(source: Source, body: Incoming, container: Any, stride: int) -> Iterator[Frame | Failure]:
    return numbered(source, decode_video(container, source.path, stride, body.find_video_defect), stride)


def has_index_at_the_end(body: Incoming) -> bool:
    """As most MP4 files have. No frame can be read without it."""
    position = 0
    while position < _FARTHEST_MP4_INDEX:
        length, kind = struct.unpack(">I4s", body.peek(8, position).ljust(8, b"\0"))
        if kind not in (b"ftyp", b"free", b"skip", b"wide", b"uuid") or length < 8:
            return bool(kind == b"mdat")
        position += length
    return True


def _copy(body: Incoming, file: IO[bytes], place: str) -> None:
    while data := body.read(CHUNK_BYTES):
        limits.check("file_bytes", body.size, "it has at least {} bytes", place, FileError)
        file.write(data)
    body.raise_if_failed()
