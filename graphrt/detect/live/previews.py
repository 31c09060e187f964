"""Cameras and phones append a preview or a gain map to a JPEG. In a row of pictures, that looks like the next one."""

import re
import struct
from collections.abc import Iterable, Iterator

_INDEX = re.compile(rb"\xff\xe2..MPF\0(II|MM)", re.DOTALL)  # A JPEG's Multi-Picture index, with its byte order.
_LIST_TAG = 0xB002
_UNDEFINED_TYPE = 7
_ENTRY_BYTES = 16
_LONGEST_SEGMENT = 1 << 16
_LEAST_SHARE = 0.99
"""Of its stated length, which may count some padding."""


def without_previews(files: Iterable[bytes]) -> Iterator[bytes]:
    """An editor may strip a preview and keep the index, so only a file of a length that it states is left out."""
    expected: list[int] = []
    for data in files:
        stated = next((length for length in expected if _LEAST_SHARE * length <= len(data) <= length), None)
        if stated is None:
            expected = _appended_lengths(data)
            yield data
        else:
            expected.remove(stated)


def _appended_lengths(data: bytes) -> list[int]:
    match = _INDEX.search(data) if data.startswith(b"\xff\xd8") else None
    if match is None:
        return []
    order = "<" if match[1] == b"II" else ">"
    index = data[match.start(1) : match.start(1) + _LONGEST_SEGMENT]
    _, _, field = index.partition(struct.pack(f"{order}HH", _LIST_TAG, _UNDEFINED_TYPE))
    list_bytes, list_start = struct.unpack(f"{order}II", field[:8].ljust(8, b"\0"))
    entries = index[list_start : list_start + list_bytes]
    starts = range(_ENTRY_BYTES, len(entries) - _ENTRY_BYTES + 1, _ENTRY_BYTES)  # The first is the photo's own.
    return [struct.unpack_from(f"{order}I", entries, start + 4)[0] for start in starts]
