"""From files, folders and globs to pictures and frames, in a fixed order."""

import glob
import logging
import os
import queue
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from graphrt.detect import pictures, video
from graphrt.errors import Error, FileError
from graphrt.formats import zoo
from graphrt.formats.files import read_bytes
from graphrt.tensor import Array

log = logging.getLogger("graphrt.sources")

_Item = TypeVar("_Item")
_AHEAD = 3


class Source(NamedTuple):
    path: str
    problem: str | None = None
    """Why a folder or a glob gave nothing."""

    @property
    def is_video(self) -> bool:
        return self.problem is None and _suffix(self.path) in video.SUFFIXES


class Frame(NamedTuple):
    source: Source
    data: Array | bytes
    """Pixels, or a picture file's bytes."""
    number: int | None = None
    timing: video.Timing | None = None

    def pixels(self) -> Array:
        return pictures.decode(self.data, self.source.path) if isinstance(self.data, bytes) else self.data


class Failure(NamedTuple):
    source: Source
    error: Error


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def find_sources(names: Sequence[str], avoid: Collection[Path] = ()) -> list[Source]:
    """Each file once. What lies in the folders to `avoid` is the job's own output."""
    found: dict[str, Source] = {}
    repeats, ignored, avoided = 0, list[str](), {os.path.realpath(folder) for folder in avoid}
    for name in map(zoo.locate_sample, names):
        sources = [Source(name)]
        is_glob = not os.path.lexists(name) and glob.escape(name) != name
        if is_glob or os.path.isdir(name):
            matches = sorted(glob.glob(name, recursive=True)) if is_glob else [name]
            files = dict.fromkeys(source for match in matches for source in _walk(match, avoided, ()))
            ignored += [file.path for file in files if not _is_wanted(file)]
            nothing = "no picture or video matches it" if is_glob else "the folder has no pictures or videos"
            sources = list(filter(_is_wanted, files)) or [Source(name, nothing)]
        for source in sources:
            repeats += found.setdefault(os.path.abspath(source.path), source) is not source
    if repeats:
        log.info("%d file(s) were named more than once, and are read once", repeats)
    if ignored:
        log.info(
            "Leaving out %d file(s) that are hidden or neither picture nor video, such as %r", len(ignored), ignored[0]
        )
    return list(found.values())


def _is_wanted(source: Source) -> bool:
    is_known = _suffix(source.path) in pictures.SUFFIXES or source.is_video
    return source.problem is not None or (is_known and not os.path.basename(source.path).startswith("."))


def _walk(path: str, avoided: Collection[str], above: tuple[str, ...]) -> Iterator[Source]:
    if not os.path.isdir(path):
        if above or not any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in avoided):
            yield Source(path)
    elif (real := os.path.realpath(path)) not in above and not (above and real in avoided):  # Links may loop.
        try:
            names = sorted(os.listdir(path))
        except OSError as error:
            names = []
            yield Source(path, f"cannot read the folder: {error.strerror}")
        for name in names:
            inner = os.path.join(path, name)
            yield from [Source(inner)] if name.startswith(".") else _walk(inner, avoided, (*above, real))


def frames_of(source: Source, *, decode: bool = True) -> Iterator[Frame | Failure]:
    """Without `decode`, a picture stays a file's bytes."""
    try:
        if source.problem:
            raise FileError(source.problem, source.path)
        if source.is_video:
            for number, (pixels, timing) in enumerate(video.read_video(source.path)):
                yield Frame(source, pixels, number, timing)
        else:
            yield Frame(source, pictures.read_picture(source.path) if decode else read_bytes(Path(source.path)))
    except FileError as error:
        yield Failure(source, error)


def ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """The same items, made on another thread, and never more than a few before they are wanted."""
    ready: queue.Queue[tuple[_Item] | BaseException | None] = queue.Queue(_AHEAD)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
                if abandoned.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    threading.Thread(target=produce, name="graphrt decoder", daemon=True).start()
    try:
        while entry := ready.get():
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]
    finally:
        abandoned.set()
        with suppress(queue.Empty):
            while True:
                ready.get_nowait()
