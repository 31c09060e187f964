"""Records, kept beside a job's output until that is whole, so that a killed job can go on.

It is JSON lines of these kinds:

    {"settings": {...}}                             first, and only there
    {"folder": "/home"}                             the working folder of the lines that follow
    {"source": "a.mp4", "stamp": [size, time]}      before a video's first record; its earlier ones no longer count
    {"source": "a.mp4", "frame": 0, "detections": [...], ...}        a record
    {"source": "a.mp4"}                             after the last record of a video with no damage
"""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeAlias

from graphrt.errors import FileError
from graphrt.formats.files import make_private_like, naming_write_errors
from graphrt.jobs.records import Record
from graphrt.jobs.settings import Settings, check_folder, check_settings

log = logging.getLogger("graphrt.jobs")

_Entry: TypeAlias = dict[str, Any]


class Journal:
    def __init__(self, output: Path, stride: int) -> None:
        """Call `resume` or `start` next. Of a video, one frame in each `stride` is run."""
        self._stride = stride
        self._path = output.absolute().with_name(f"{output.absolute().name}.partial")
        self._is_discarded = False
        self._line_count = 0
        # These four go by a source's absolute path.
        self._finished: set[str] = set()
        self._record_counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}
        self.stamps: dict[str, list[int] | None] = {}
        """The size and time of change that each video's file had."""
        with naming_write_errors(output):
            make_private_like(self._path, output)
            self._file = self._path.open("a+b")
        try:
            _lock(self._file, self._path)
        except FileError:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # Only a write that has failed, and was reported, leaves anything to flush.
            self._file.close()
        if self._is_discarded:
            self._path.unlink(missing_ok=True)

    def discard(self) -> None:
        """Remove the file on leaving the `with` block."""
        self._is_discarded = True

    def start(self, settings: Settings) -> None:
        with naming_write_errors(self._path):
            self._file.truncate(0)
        self._append({"settings": settings})
        self._append({"folder": os.getcwd()})

    def resume(self, settings: Settings) -> bool:
        """Take note of the work that is done. False if no job has been started."""
        self._file.seek(0)
        header = self._file.readline()
        if not header.endswith(b"\n"):
            return False
        check_settings(self._parse(header, "settings", dict)["settings"], settings, self._path)
        self._line_count = 1
        whole_bytes = len(header)
        folder = ""
        for line in self._file:
            if not line.endswith(b"\n"):  # The job was killed while it wrote this.
                break
            if line.startswith(b'{"folder"'):
                entry = self._parse(line, "folder", str)
                folder = entry["folder"]
            else:
                entry = self._parse(line, "source", str)
                check_folder(folder, entry["source"], self._path)
            self._note(entry)
            whole_bytes += len(line)
        with naming_write_errors(self._path):
            self._file.truncate(whole_bytes)
        self._append({"folder": os.getcwd()})
        log.info("Going on after %d picture(s)", self.record_count)
        return True

    @property
    def record_count(self) -> int:
        return self._record_counts.total()

    def is_finished(self, source: str) -> bool:
        return os.path.abspath(source) in self._finished

    def next_frame(self, source: str) -> int:
        """A video that has changed starts again: if it was mended, its frames have other numbers."""
        path = os.path.abspath(source)
        if path in self.stamps and self.stamps[path] == _stamp(path):
            return self._record_counts[path] * self._stride
        return 0

    def add(self, record: Record) -> None:
        self.add_earlier(record, _stamp(record["source"]) if record.get("frame") == 0 else None)

    def add_earlier(self, record: Record, stamp: list[int] | None) -> None:
        """A record that was made when its video's file had this stamp."""
        if record.get("frame") == 0:
            self._append({"source": record["source"], "stamp": stamp})
        self._append(record)

    def finish_video(self, source: str) -> None:
        self._append({"source": source})

    def records(self) -> Iterator[Record]:
        self._file.seek(0)
        for number, line in enumerate(self._file):
            entry = json.loads(line)
            if "detections" in entry and number >= self._first_lines.get(os.path.abspath(entry["source"]), 0):
                yield entry

    def _append(self, entry: _Entry) -> None:
        with naming_write_errors(self._path):
            self._file.write(json.dumps(entry).encode() + b"\n")
            self._file.flush()
        self._note(entry)

    def _note(self, entry: _Entry) -> None:
        self._line_count += 1
        if "source" not in entry:
            return
        path = os.path.abspath(entry["source"])
        if "stamp" in entry:
            self.stamps[path] = entry["stamp"]
            self._record_counts[path] = 0
            self._first_lines[path] = self._line_count
        elif "frame" in entry:
            if entry["frame"] != self._record_counts[path] * self._stride:
                self.stamps.pop(path, None)  # Lines were deleted, so the video must start again.
            self._record_counts[path] += 1
        else:
            self._finished.add(path)
            if "detections" in entry:
                self._record_counts[path] = 1

    def _parse(self, line: bytes, key: str, kind: type) -> _Entry:
        with suppress(ValueError, TypeError, KeyError):
            entry: _Entry = json.loads(line)
            if isinstance(entry[key], kind):
                return entry
        raise FileError(f"cannot resume from it: {line[:60]!r} is no line of a job", str(self._path))


def _stamp(path: str) -> list[int] | None:
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return [facts.st_size, facts.st_mtime_ns]


def _lock(file: BinaryIO, path: Path) -> None:
    if hasattr(os, "lockf"):
        try:
            file.seek(0)
            os.lockf(file.fileno(), os.F_TLOCK, 0)
        except (BlockingIOError, PermissionError):
            raise FileError("another job is writing it", str(path)) from None
        except OSError:  # Some file systems have no locks.
            pass
