"""The zip archive at the end of a .tflite file, which holds labels and the like."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from graphrt import limits
from graphrt.errors import FileError
from graphrt.formats.tflite.flatbuffer import damaged

# A member's signature, version, flags and method. Weights could hold the signature alone by chance.
_MEMBER_HEADER = re.compile(rb"PK\x03\x04[\x0a\x14\x2d]\x00[\x00-\x0f][\x00\x08][\x00\x08]\x00")
_END_SIGNATURE = b"PK\x05\x06"
_END_RECORD_BYTES = 22
# What `zipfile` and its decompressors raise for bytes that make no sense.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError, ValueError)


class Archive:
    """Empty for a file that has none."""

    def __init__(self, data: bytes) -> None:
        # Either end shows that there is one. `is_zipfile` would take one that is cut short for none.
        is_there = data[-_END_RECORD_BYTES:].startswith(_END_SIGNATURE) or _MEMBER_HEADER.search(data)
        with _naming_damage():
            self._zip = zipfile.ZipFile(io.BytesIO(data)) if is_there else None
        self.names = self._zip.namelist() if self._zip else []

    def read(self, name: str) -> bytes:
        assert self._zip is not None
        member = self._zip.getinfo(name)
        limits.check("text_bytes", member.file_size, "a file packed in it has {} bytes", kind=FileError)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # `zipfile` would unpack the other methods' data whole, whatever size it claims.
            raise damaged(f"the packed file {name!r:.60} is neither stored nor deflated")
        with _naming_damage(), self._zip.open(member) as file:
            return file.read(member.file_size + 1)


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise damaged(f"the zip archive at its end, which holds its labels, cannot be read ({error})") from None
