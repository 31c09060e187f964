"""Reading and writing files, with errors that name the file and the cause."""

import codecs
import errno
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

from graphrt import limits
from graphrt.errors import FileError

_noted_reads: ContextVar[list[Path] | None] = ContextVar("noted_reads", default=None)


@contextmanager
def noting_reads() -> Iterator[list[Path]]:
    """A list that gets each file that is read meanwhile, except within another such block."""
    paths: list[Path] = []
    token = _noted_reads.set(paths)
    try:
        yield paths
    finally:
        _noted_reads.reset(token)


def note_reads(*paths: Path) -> None:
    if (noted := _noted_reads.get()) is not None:
        noted += paths


def as_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"{what} must be a path, got a {type(path).__name__}")
    return Path(path)


def read_bytes(path: Path, limit: str = "file_bytes") -> bytes:
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):  # A pipe or a device may never end.
            raise FileError("it is a folder" if path.is_dir() else "it is no regular file", str(path))
        limits.check(limit, facts.st_size, "the file has {} bytes", str(path), FileError)
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read it: {getattr(error, 'strerror', None) or error}", str(path)) from None
    note_reads(path)
    start = data[:256].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    if start.startswith(b"version https://git-lfs"):
        raise FileError("this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`", str(path))
    if start.startswith((b"<!doctype html", b"<html")):
        raise FileError("this is an HTML page, not the file itself; download the raw file", str(path))
    if not data:
        raise FileError("the file is empty", str(path))
    return data


def read_text(path: Path, limit: str = "text_bytes") -> str:
    return as_text(read_bytes(path, limit), str(path))


def as_text(data: bytes, place: str) -> str:
    """With "\\n" for every line's end."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError("this is not UTF-8 text", f"{place}:{line}") from None
    if "\0" in text[:4]:
        raise FileError("this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8", f"{place}:1")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FileError(f"not valid JSON: {error}", str(path)) from None
    if not isinstance(content, dict):
        raise FileError("expected a JSON object", str(path))
    return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path whose content goes to `path` at the end, so that the file appears whole or not at all.

    Whatever `path` is, it stays that: a link's target gets the content, and a pipe or a device is written to.
    """
    with naming_write_errors(path):
        if is_stream(path):
            with tempfile.TemporaryDirectory(prefix="graphrt-") as folder:
                temporary = Path(folder) / "output"
                yield temporary
                with temporary.open("rb") as content, open_stream(path) as stream:
                    shutil.copyfileobj(content, stream)
            return
        target = Path(os.path.realpath(path))
        temporary = target.parent / f".graphrt-{os.urandom(16).hex()}"
        try:
            make_private_like(temporary, target)
            yield temporary
            _move(temporary, target)
        finally:
            if os.path.lexists(temporary):
                temporary.unlink()


@contextmanager
def naming_write_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot write it: {error.strerror or error}", str(path)) from None


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor such as /dev/stdout, which can only be written to."""
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    if stat.S_ISDIR(mode):
        return False
    return not stat.S_ISREG(mode) or _descriptor(path) is not None


def open_stream(path: Path) -> BinaryIO:
    """Opens what `is_stream`. A descriptor is shared, not opened anew, so that a shell's `>>` still appends."""
    descriptor = _descriptor(path)
    return open(path if descriptor is None else os.dup(descriptor), "wb")


def _descriptor(path: Path) -> int | None:
    """The number of this process's open file that an existing path leads to, through /dev/fd."""
    while os.path.realpath(path.parent) != os.path.realpath("/dev/fd"):
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)


def make_private_like(new: Path, existing: Path) -> None:
    """Create the empty file `new`, which will hold the data of `existing`, so that no more people can read it."""
    if existing.is_file():
        new.touch(stat.S_IMODE(existing.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)


def _move(temporary: Path, target: Path) -> None:
    try:
        earlier = target.stat()
    except FileNotFoundError:
        temporary.replace(target)
        return
    if stat.S_ISREG(earlier.st_mode) and earlier.st_nlink > 1:  # Its other names would keep the old content.
        shutil.copyfile(temporary, target)
        return
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(temporary, -1, earlier.st_gid)
            os.chown(temporary, earlier.st_uid, -1)
    with suppress(OSError):  # Some file systems have no permissions.
        temporary.chmod(stat.S_IMODE(earlier.st_mode))
    try:
        temporary.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        shutil.copyfile(temporary, target)  # A file that is mounted into a container cannot be replaced.


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot make the folder: {error.strerror}", str(path)) from None


def write_bytes(path: Path, data: bytes) -> None:
    make_folder(path.parent)
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def cache_folder(kind: str) -> Path:
    if chosen := os.environ.get("GRAPHRT_CACHE"):
        return Path(chosen) / kind
    try:
        # Version 0.1 kept its cache here on every system, and its downloads stay in use.
        earlier = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphrt"
        if os.path.isdir(earlier):
            return earlier / kind
        import platformdirs

        return platformdirs.user_cache_path("graphrt", appauthor=False) / kind
    except RuntimeError:
        raise FileError("there is no home folder; set GRAPHRT_CACHE to a writable folder") from None
