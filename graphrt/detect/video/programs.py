"""Tells where another video takes over in an MPEG transport stream, of which FFmpeg would read only one.

Such a stream holds one or more *programs*, such as television channels. Several times a second, each has a *table*
that lists its streams, with the codec and the packet identifier (PID) of each.
"""

from typing import NamedTuple

_HEADER_BYTES = 4
_HAS_ADAPTATION_FIELD = 0x20
_PROGRAM_TABLE = b"\x02\xb0"  # Its kind, and the start of a length below 256.
_CHECKSUM_BYTES = 4
_VIDEO_CODECS = (0x01, 0x02, 0x10, 0x1B, 0x24, 0x33, 0xEA)  # MPEG-1, MPEG-2, MPEG-4, H.264, H.265, H.266 and VC-1.


class _Video(NamedTuple):
    program: int
    codec: int
    pid: int


class Programs:
    def __init__(self) -> None:
        self._first: _Video | None = None
        self._changed_at: int | None = None
        self._alongside: set[int] = set()
        """The programs that have had a table before one of the first program."""
        self._since: dict[int, list[int]] = {}
        """For each of the others, the positions of its tables."""

    def note(self, packet: bytes, position: int) -> None:
        """For each packet that starts a table or a frame."""
        video = _listed_video(packet)
        if video is None or video.program in self._alongside:
            return
        self._first = self._first or video
        if video == self._first:
            self._alongside.update(self._since)
            self._since.clear()
        elif video.program == self._first.program:
            self._changed_at = self._changed_at or position
        else:
            self._since.setdefault(video.program, []).append(position)

    @property
    def joined_at(self) -> int | None:
        """Where the first program gets another video, or else where one begins that it does not run alongside."""
        return self._changed_at or next((tables[0] for tables in self._since.values() if len(tables) > 1), None)


def _listed_video(packet: bytes) -> _Video | None:
    """The first one, if the packet is a program's table."""
    payload = packet[_HEADER_BYTES:]
    if packet[3] & _HAS_ADAPTATION_FIELD:
        payload = _after_counted_bytes(payload)
    table = _after_counted_bytes(payload)
    if not table.startswith(_PROGRAM_TABLE):
        return None
    end = min(len(table), 3 + int.from_bytes(table[2:3]) - _CHECKSUM_BYTES)
    at = 12 + _low_bits(table[10:12], 12)  # After the program's own descriptors.
    while at + 5 <= end:
        if table[at] in _VIDEO_CODECS:
            return _Video(
                program=int.from_bytes(table[3:5]), codec=table[at], pid=_low_bits(table[at + 1 : at + 3], 13)
            )
        at += 5 + _low_bits(table[at + 3 : at + 5], 12)
    return None


def _after_counted_bytes(data: bytes) -> bytes:
    """The first byte says how many more to skip."""
    return data[1 + int.from_bytes(data[:1]) :]


def _low_bits(data: bytes, count: int) -> int:
    return int.from_bytes(data) % (1 << count)
