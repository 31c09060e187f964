"""Reading and writing files, with errors that name the file and the cause."""

import codecs
import os
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from graphrt import limits
from graphrt.errors import FileError


def as_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"{what} must be a path, got a {type(path).__name__}")
    return Path(path)


def read_bytes(path: Path, limit: str = "file_bytes") -> bytes:
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):  # A pipe or a device may never end.
            raise FileError(f"it is {'a folder' if path.is_dir() else 'no regular file'}", str(path))
        limits.check(limit, facts.st_size, "the file has {} bytes", str(path), FileError)
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read it: {getattr(error, 'strerror', None) or error}", str(path)) from None
    start = data[:256].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    if start.startswith(b"version https://git-lfs"):
        raise FileError("this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`", str(path))
    if start.startswith((b"<!doctype html", b"<html")):
        raise FileError("this is an HTML page, not the file itself; download the raw file", str(path))
    if not data:
        raise FileError("the file is empty", str(path))
    return data


def read_text(path: Path, limit: str = "text_bytes") -> str:
    data = read_bytes(path, limit)
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError("this is not UTF-8 text", f"{path}:{line}") from None
    if "\0" in text[:4]:
        raise FileError("this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8", f"{path}:1")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` at the end, so that the file appears whole or not at all."""
    temporary = path.parent / f".graphrt-{uuid.uuid4().hex}"
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise FileError(f"cannot write it: {error.strerror or error}", str(path)) from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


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
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graphrt" / kind
    except RuntimeError:
        raise FileError("there is no home folder; set GRAPHRT_CACHE to a writable folder") from None


def find_weights(graph: Path, given: Path | None, suffixes: Sequence[str]) -> Path:
    """The weights file: the given one, else the one that fits in the given folder or beside the graph."""
    if given is not None and not given.is_dir():
        return given
    folder = given or graph.parent
    fitting = sorted(file for file in folder.iterdir() if file.suffix.lower() in suffixes)
    fitting = [file for file in fitting if file.stem == graph.stem] or fitting
    if len(fitting) != 1:
        found = f"several ({', '.join(file.name for file in fitting)})" if fitting else "none"
        raise FileError(
            f"needs a {' or '.join(suffixes)} file and finds {found} in {folder}; name one with --weights or weights=",
            str(graph),
        )
    return fitting[0]
