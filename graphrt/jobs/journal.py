"""Records, kept beside a job's output until that is whole, so that a killed job can go on.

It is JSON lines: the job's settings, then records, and after a video's last record a line that says so.
"""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from graphrt.errors import FileError
from graphrt.jobs.records import Record

log = logging.getLogger("graphrt.jobs")


class Journal:
    def __init__(self, output: Path, settings: Mapping[str, object], *, resume: bool, is_jsonl: bool) -> None:
        self.path = output.absolute().with_name(f"{output.absolute().name}.partial")
        self.finished: set[str] = set()
        self.frames: Counter[str] = Counter()
        """How many records each source has. Like `finished`, by absolute path."""
        try:
            self._file = self.path.open("a+b")
            _lock(self._file, self.path)
            self._file.seek(0)
            header = self._file.readline() if resume else b""
            if header.endswith(b"\n"):
                self._check(header, settings)
                self._file.truncate(len(header) + sum(map(len, self._read(self._file, self.path))))
            else:
                self._file.truncate(0)
                self.add({"settings": settings})
                if resume and is_jsonl and output.is_file():  # A finished job, which may have more pictures now.
                    with output.open("rb") as earlier:
                        self._file.writelines(self._read(earlier, output))
        except OSError as error:
            raise FileError(f"cannot write it: {error.strerror}", str(output)) from None
        if self.frames:
            log.info("Going on after %d picture(s)", self.frames.total())

    def _check(self, header: bytes, settings: Mapping[str, object]) -> None:
        earlier = _parsed(header, self.path, "settings")["settings"]
        for name, value in json.loads(json.dumps(settings)).items():
            if earlier.get(name) != value:
                message = f"the job was started with {name} {earlier.get(name)!r}, not {value!r}"
                raise FileError(f"{message}; start it again without --resume", str(self.path))

    def _read(self, file: BinaryIO, path: Path) -> Iterator[bytes]:
        """Note what the whole lines say. The last may have been cut off."""
        for line in file:
            if line.endswith(b"\n"):
                entry = _parsed(line, path, "source")
                source = os.path.abspath(entry["source"])
                self.frames[source] += "detections" in entry
                if "frame" not in entry:
                    self.finished.add(source)
                yield line

    def add(self, entry: Mapping[str, object]) -> None:
        try:
            self._file.write(json.dumps(entry).encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise FileError(f"cannot write it: {error.strerror}", str(self.path)) from None

    def records(self) -> Iterator[Record]:
        self._file.seek(0)
        yield from (entry for entry in map(json.loads, self._file) if "detections" in entry)

    def close(self, *, remove: bool) -> None:
        self._file.close()
        if remove:
            self.path.unlink()


def _parsed(line: bytes, path: Path, key: str) -> Record:
    try:
        entry: Record = json.loads(line)
        if isinstance(entry[key], dict if key == "settings" else str):
            return entry
    except (ValueError, TypeError, KeyError):
        pass
    raise FileError(f"cannot resume from it: {line[:60]!r} is no line of a job", str(path))


def _lock(file: BinaryIO, path: Path) -> None:
    if hasattr(os, "lockf"):
        try:
            file.seek(0)
            os.lockf(file.fileno(), os.F_TLOCK, 0)
        except (BlockingIOError, PermissionError):
            raise FileError("another job is writing it", str(path)) from None
        except OSError:  # Some file systems have no locks.
            pass
