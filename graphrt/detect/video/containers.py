"""Tells whether a video file is whole, from the lengths that its container states.

FFmpeg takes the end of a cut file for the end of the video. Counting frames or seconds would not do: an edit list hides
frames, sound may outlast the pictures, and the frame rate may vary. But a container is a chain of parts that each
state their length, and a cut file ends inside one. The chain also shows where a second file is joined to the first.

A *walk* follows that chain for one kind of container. It only goes forward, so it serves a pipe as well as a file.
"""

import math
import os
import re
import struct
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import IO

from graphrt.arithmetic import round_up
from graphrt.detect.video.programs import Programs

_ASF_HEADER = uuid.UUID("75b22630-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_DATA = uuid.UUID("75b22636-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_MATROSKA_SEGMENT = 0x18538067
_MATROSKA_CLUSTER = 0x1F43B675
_FLV_TAG_KINDS = (8, 9, 18)  # Sound, video and metadata.
_FLV_TAG_HEADER_BYTES = 11
_FLV_FILE_SIZE = b"\x00\x08filesize\x00"  # A name of 8 letters, and the mark of a number.
_MP4_FRAGMENT_NUMBER_AT = 20
_OGG_LAST_PAGE = 0x04
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_TS_SYNC = b"\x47"
_TS_PACKET_BYTES = 188
_TS_STARTS_A_UNIT = 0x40
_TS_PACKETS_IN_A_STEP = 1000
_BEYOND_ANY_FILE = 2**64
_REACH_BYTES = 8 << 20
"""How far beyond its position a walk may read."""


class _DefectError(Exception):
    """It ends a walk."""


class _DamagedError(_DefectError):
    """The chain of parts breaks in the middle. FFmpeg would find the next part, and drop frames in silence."""

    def __init__(self, position: int) -> None:
        super().__init__(f"the video is damaged at byte {position:,}")


class _JoinedError(_DefectError):
    """As by `cat`. FFmpeg would read only one of the videos, in silence."""

    def __init__(self, position: int) -> None:
        super().__init__(f"another video is joined to it at byte {position:,}, and the two cannot be read as one")


class _File(ABC):
    def __init__(self, size: int) -> None:
        self.size = size
        self.least_size = 0
        """What the parts so far state."""

    @abstractmethod
    def _bytes_at(self, start: int, count: int) -> bytes: ...

    def read(self, start: int, count: int) -> bytes:
        """Beyond the end are zeros, so that a part's header can be unpacked even if it is cut."""
        return self._bytes_at(start, count).ljust(count, b"\0")

    def has_after(self, start: int, mark: bytes) -> bool:
        return mark in self._bytes_at(start, _REACH_BYTES)

    def must_reach(self, end: int) -> None:
        self.least_size = max(self.least_size, end)


class _StoredFile(_File):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream.seek(0, os.SEEK_END))
        self._stream = stream

    def _bytes_at(self, start: int, count: int) -> bytes:
        self._stream.seek(min(start, self.size))
        return self._stream.read(count)


class _GrowingFile(_File):
    """Only its last bytes are kept."""

    def __init__(self) -> None:
        super().__init__(0)
        self._kept = bytearray()

    def append(self, data: bytes) -> None:
        self._kept += data
        self.size += len(data)

    def forget_before(self, position: int) -> None:
        del self._kept[: self._index(position)]

    def _bytes_at(self, start: int, count: int) -> bytes:
        return bytes(self._kept[self._index(start) : self._index(start + count)])

    def _index(self, position: int) -> int:
        return position - (self.size - len(self._kept))


class _Check:
    """A walk that can be paused."""

    def __init__(self, file: _File) -> None:
        self._file = file
        self._steps = _walk(file)
        self._damage: str | None = None
        self.position = 0

    def walk_up_to(self, end: float) -> None:
        try:
            while self.position <= end:
                self.position = next(self._steps)
        except StopIteration:
            self.position = _BEYOND_ANY_FILE
        except _DefectError as error:
            self.position = _BEYOND_ANY_FILE
            self._damage = str(error)

    def defect(self) -> str | None:
        file = self._file
        self.walk_up_to(file.size)
        if file.least_size > file.size:
            return f"the video is cut short: the file has {file.size:,} bytes of at least {file.least_size:,}"
        return self._damage


def find_defect(stream: IO[bytes]) -> str | None:
    """What is wrong with the file, if its container can tell."""
    return _Check(_StoredFile(stream)).defect()


class ArrivingVideo:
    """As `find_defect`, for bytes that come once. The walk stays behind them, so it never waits for any."""

    def __init__(self) -> None:
        self._file = _GrowingFile()
        self._check = _Check(self._file)

    def add(self, data: bytes) -> None:
        self._file.append(data)
        self._check.walk_up_to(self._file.size - _REACH_BYTES)
        self._file.forget_before(self._check.position)

    def find_defect(self) -> str | None:
        """After the last bytes."""
        return self._check.defect()


def _walk(file: _File) -> Iterator[int]:
    start = file.read(0, 16)
    for signature, walk in _WALKS.items():
        if re.match(signature, start, re.DOTALL):
            yield from walk(file)
            return


# Each walk says how far the file must reach, and yields a position before it reads on from there. It stops at bytes
# that are no part, as cameras and editors append data of their own.


def _mp4(file: _File) -> Iterator[int]:
    position = 0
    fragment_number = 0
    second_header = None  # A stream may repeat its header, but then the numbers of its fragments go on.
    while position < file.size:
        length, kind, long_length = struct.unpack(">I4sQ", file.read(position, 16))
        if length == 1:
            length = long_length
        if length < 8:  # 0 means "up to the end of the file".
            return
        if kind == b"ftyp" and file.least_size > 0:
            second_header = position
        elif kind == b"moof":
            earlier_number = fragment_number
            fragment_number = int.from_bytes(file.read(position + _MP4_FRAGMENT_NUMBER_AT, 4))
            if fragment_number > earlier_number:
                second_header = None
        elif kind == b"mdat" and second_header is not None:
            raise _JoinedError(second_header)
        position += length
        if kind in (b"moov", b"mdat"):
            file.must_reach(position)
        elif kind == b"moof":  # A fragment's index, which its data must follow.
            file.must_reach(position + 8)
        yield position


def _matroska(file: _File) -> Iterator[int]:
    position = 0
    segment_end = None  # A live recording does not state it.
    while position < (segment_end or file.size):
        identifier, identifier_bytes = _matroska_number(file, position)
        marked_length, length_bytes = _matroska_number(file, position + identifier_bytes)
        if identifier_bytes > 4 or length_bytes > 8:
            if position + identifier_bytes == file.size:  # It ends between an identifier and its length.
                file.must_reach(file.size + 1)
            if segment_end or file.has_after(position, _MATROSKA_CLUSTER.to_bytes(4)):
                raise _DamagedError(position)
            return
        marker = 1 << (7 * length_bytes)  # The first bit that is set. A length of all ones is unknown.
        length = marked_length - marker
        is_length_known = length != marker - 1
        position += identifier_bytes + length_bytes
        file.must_reach(position + length if is_length_known else position)
        if identifier == _MATROSKA_SEGMENT and is_length_known and length > 0:
            segment_end = position + length
        if identifier not in (_MATROSKA_SEGMENT, _MATROSKA_CLUSTER):  # Those two are entered.
            position += length
        yield position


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
            yield position
            continue
        file.must_reach(position + 8 + length)
        position += 8 + length + length % 2
        yield position
        if kind == b"RIFF" and file.read(position, 4) != b"RIFF":
            return


def _flv(file: _File) -> Iterator[int]:
    # The file's header and each tag are followed by 4 bytes, which point back.
    position = int.from_bytes(file.read(5, 4)) + 4
    yield position
    stated_size = _flv_stated_size(file, position)
    file.must_reach(stated_size)
    while position < file.size:
        header = file.read(position, _FLV_TAG_HEADER_BYTES)
        if header.startswith(b"FLV"):
            raise _JoinedError(position)
        if header[0] not in _FLV_TAG_KINDS:
            if position < stated_size:
                raise _DamagedError(position)
            return
        position += len(header) + int.from_bytes(header[1:4])
        file.must_reach(position)
        position += 4
        yield position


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
        if kind != expected or length > 2**48:  # A broadcast's length may be any number.
            return
        position += length
        file.must_reach(position)
        yield position
    while position < file.size:  # Indexes may follow.
        kind, length = struct.unpack("<16sQ", file.read(position, 24))
        if kind == _ASF_HEADER:
            raise _JoinedError(position)
        if length < 24:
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
        file.must_reach(position + length if is_last else position + length + len(header))
        if not _has_right_ogg_checksum(file.read(position, length)):
            raise _DamagedError(position)
        position += length
        yield position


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
        file.must_reach(position)
        yield position


def _mpeg_transport(file: _File) -> Iterator[int]:
    # All packets have one length. Blu-ray and AVCHD put 4 bytes before each, and DVB may put 16 after it.
    for length, sync_offset in ((188, 0), (192, 4), (204, 0)):
        first_syncs = range(sync_offset, min(file.size, 8 * length), length)
        if all(file.read(position, 1) == _TS_SYNC for position in first_syncs):
            break
    else:
        return
    programs = Programs()
    position = 0
    while position < file.size:
        yield position
        data = file.read(position, _TS_PACKETS_IN_A_STEP * length)
        for start in range(sync_offset, len(data), length):
            if data[start + 1] & _TS_STARTS_A_UNIT:
                programs.note(data[start : start + _TS_PACKET_BYTES], position + start - sync_offset)
        position += len(data)
    if programs.joined_at is not None:
        raise _JoinedError(programs.joined_at)
    last_start = (file.size - 1 - sync_offset) // length * length
    if file.read(last_start + sync_offset, 1) == _TS_SYNC:
        file.must_reach(round_up(file.size, length))


_WALKS: dict[bytes, Callable[[_File], Iterator[int]]] = {  # By how a file starts.
    rb"....(ftyp|styp|moov|moof|mdat|sidx|free|skip|wide|junk|pnot|uuid)": _mp4,
    rb"\x1a\x45\xdf\xa3": _matroska,
    rb"RIFF....AVI": _avi,
    rb"FLV": _flv,
    re.escape(_ASF_HEADER): _asf,
    rb"OggS": _ogg,
    rb"\0\0\x01[\xba-\xff]": _mpeg_program,
    rb"(....)?\x47": _mpeg_transport,
}
