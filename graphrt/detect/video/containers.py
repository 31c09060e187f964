"""Tells whether a video file is whole, from the lengths that its container states.

FFmpeg takes the end of a cut file for the end of the video. Counting frames or seconds would not do: an edit list hides
frames, sound may outlast the pictures, and the frame rate may vary. But a container is a chain of parts that each
state their length, and a cut file ends inside one.
"""

import io
import math
import os
import struct
import uuid
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from graphrt.arithmetic import round_up

_ASF_HEADER = uuid.UUID("75b22630-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_DATA = uuid.UUID("75b22636-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_MATROSKA_SEGMENT = 0x18538067
_MATROSKA_CLUSTER = 0x1F43B675
_FLV_TAG_KINDS = (8, 9, 18)  # Sound, video and metadata.
_FLV_TAG_HEADER_BYTES = 11
_FLV_FILE_SIZE = b"\x00\x08filesize\x00"  # A name of 8 letters, and the mark of a number.
_OGG_LAST_PAGE = 0x04
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_FURTHEST_SEARCH_BYTES = 8 << 20
_TS_SYNC = b"\x47"


class _DamagedError(Exception):
    """The chain of parts breaks in the middle. FFmpeg would find the next part, and drop frames in silence."""

    def __init__(self, position: int) -> None:
        super().__init__(f"the video is damaged at byte {position:,}")


class _File:
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream = stream
        self.size = size

    def read(self, start: int, count: int) -> bytes:
        """Beyond the end are zeros, so that a part's header can be unpacked even if it is cut."""
        self._stream.seek(start)
        return self._stream.read(count).ljust(count, b"\0")

    def has_after(self, start: int, mark: bytes) -> bool:
        return mark in self.read(start, min(self.size - start, _FURTHEST_SEARCH_BYTES))


class _Ends(_File):
    """Of which only the first and the last bytes were kept."""

    def __init__(self, head: bytes, tail: bytes, size: int) -> None:
        super().__init__(io.BytesIO(head), size)
        self._tail = _File(io.BytesIO(tail), len(tail))

    def read(self, start: int, count: int) -> bytes:
        in_tail = start - (self.size - self._tail.size)
        return self._tail.read(in_tail, count) if in_tail >= 0 else super().read(start, count)


def find_defect(stream: IO[bytes], container: str) -> str | None:
    """What is wrong with the file, if its container can tell. `container` is FFmpeg's name for the format."""
    try:
        return _cut(_File(stream, stream.seek(0, os.SEEK_END)), container)
    except _DamagedError as error:
        return str(error)


def find_cut(head: bytes, tail: bytes, size: int, container: str) -> str | None:
    """As `find_defect`, for a video of which only the ends were kept. Most state their whole length at the start."""
    try:
        return _cut(_Ends(head, tail, size), container)
    except _DamagedError as error:
        return str(error) if size == len(head) else None


def _cut(file: _File, container: str) -> str | None:
    part_ends = _PART_ENDS.get(container.split(",")[0])
    for end in part_ends(file) if part_ends else ():
        if end > file.size:
            return f"the video is cut short: the file has {file.size:,} bytes of at least {end:,}"
    return None


# Each function below yields positions that the file must reach. It stops at bytes that are no part, as cameras and
# editors append data of their own.


def _mp4(file: _File) -> Iterator[int]:
    position = 0
    while position < file.size:
        length, kind, long_length = struct.unpack(">I4sQ", file.read(position, 16))
        if length == 1:
            length = long_length
        if length < 8:  # 0 means "up to the end of the file".
            return
        position += length
        if kind in (b"moov", b"mdat"):
            yield position
        elif kind == b"moof":  # A fragment's index, which its data must follow.
            yield position + 8


def _matroska(file: _File) -> Iterator[int]:
    position = 0
    segment_end = None  # A live recording does not state it.
    while position < (segment_end or file.size):
        identifier, identifier_bytes = _matroska_number(file, position)
        marked_length, length_bytes = _matroska_number(file, position + identifier_bytes)
        if identifier_bytes > 4 or length_bytes > 8:
            if position + identifier_bytes == file.size:  # It ends between an identifier and its length.
                yield file.size + 1
            if segment_end or file.has_after(position, _MATROSKA_CLUSTER.to_bytes(4)):
                raise _DamagedError(position)
            return
        marker = 1 << (7 * length_bytes)  # The first bit that is set. A length of all ones is unknown.
        length = marked_length - marker
        is_length_known = length != marker - 1
        position += identifier_bytes + length_bytes
        yield position + length if is_length_known else position
        if identifier == _MATROSKA_SEGMENT and is_length_known and length > 0:
            segment_end = position + length
        if identifier not in (_MATROSKA_SEGMENT, _MATROSKA_CLUSTER):  # Those two are entered.
            position += length


def _matroska_number(file: _File, position: int) -> tuple[int, int]:
    """A number and its count of bytes, which is one more than the count of its leading zero bits."""
    data = file.read(position, 8)
    count = 9 - data[0].bit_length()
    return int.from_bytes(data[:count]), count


def _avi(file: _File) -> Iterator[int]:
    position = 0
    while position < file.size:
        kind, length = struct.unpack("<4sI", file.read(position, 8))
        if not kind.replace(b" ", b"").isalnum():
            return
        is_list = kind in (b"RIFF", b"LIST")
        if is_list and length in (0, 0xFFFFFFFF):  # A live recording's lists have no length, so they are entered.
            position += 12
            continue
        yield position + 8 + length
        position += 8 + length + length % 2
        if kind == b"RIFF" and file.read(position, 4) != b"RIFF":
            return


def _flv(file: _File) -> Iterator[int]:
    # The file's header and each tag are followed by 4 bytes, which point back.
    position = int.from_bytes(file.read(5, 4)) + 4
    stated_size = _flv_stated_size(file, position)
    yield stated_size
    while position < file.size:
        header = file.read(position, _FLV_TAG_HEADER_BYTES)
        if header[0] not in _FLV_TAG_KINDS:
            if position < stated_size:
                raise _DamagedError(position)
            return
        position += len(header) + int.from_bytes(header[1:4])
        yield position
        position += 4


def _flv_stated_size(file: _File, first_tag: int) -> int:
    """From the metadata; 0 if it has none, as in a live recording."""
    length = int.from_bytes(file.read(first_tag + 1, 3))
    _, _, after_name = file.read(first_tag + _FLV_TAG_HEADER_BYTES, length).partition(_FLV_FILE_SIZE)
    (size,) = struct.unpack(">d", after_name[:8].ljust(8, b"\0"))
    return int(size) if math.isfinite(size) else 0


def _asf(file: _File) -> Iterator[int]:
    position = 0
    for expected in (_ASF_HEADER, _ASF_DATA):
        kind, length = struct.unpack("<16sQ", file.read(position, 24))
        if kind != expected or length > file.size + 2**48:  # A broadcast's length may be any number.
            return
        position += length
        yield position


def _ogg(file: _File) -> Iterator[int]:
    position = 0
    while position < file.size:
        header = file.read(position, 27)
        if not header.startswith(b"OggS"):
            if file.has_after(position, b"OggS"):
                raise _DamagedError(position)
            return
        segment_lengths = file.read(position + len(header), header[26])
        length = len(header) + len(segment_lengths) + sum(segment_lengths)
        is_last = header[5] & _OGG_LAST_PAGE
        yield position + length if is_last else position + length + len(header)
        if not _has_right_ogg_checksum(file.read(position, length)):
            raise _DamagedError(position)
        position += length


def _has_right_ogg_checksum(page: bytes) -> bool:
    """It is zlib's CRC-32 with the bits of each byte reversed, and no inversion at the start or the end."""
    stated = page[22:26]
    without_checksum = page[:22] + bytes(4) + page[26:]
    checksum = zlib.crc32(without_checksum.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum.to_bytes(4).translate(_REVERSED_BITS) == stated


def _mpeg_program(file: _File) -> Iterator[int]:
    position = 0
    while position < file.size:
        header = file.read(position, 14)
        if not header.startswith(b"\0\0\1") or header[3] < 0xBA:
            return
        if header[3] > 0xBA:  # A packet.
            position += 6 + int.from_bytes(header[4:6])
        elif header[4] >> 6 == 1:  # A pack's header in MPEG-2, with its stuffing.
            position += 14 + header[13] % 8
        else:  # And in MPEG-1.
            position += 12
        yield position


def _mpeg_transport(file: _File) -> Iterator[int]:
    # All packets have one length. Blu-ray and AVCHD put 4 bytes before each, and DVB may put 16 after it.
    for length, sync_offset in ((188, 0), (192, 4), (204, 0)):
        last_start = (file.size - 1 - sync_offset) // length * length
        starts = [*range(0, min(last_start, 8 * length), length), last_start]
        if all(file.read(start + sync_offset, 1) == _TS_SYNC for start in starts):
            yield round_up(file.size, length)
            return


_PART_ENDS: dict[str, Callable[[_File], Iterator[int]]] = {
    "mov": _mp4,
    "matroska": _matroska,
    "avi": _avi,
    "flv": _flv,
    "asf": _asf,
    "ogg": _ogg,
    "mpeg": _mpeg_program,
    "mpegts": _mpeg_transport,
}
