"""From the names that a user gives to sources, and from files to pictures and frames, in a fixed order."""

import glob
import logging
import os
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, TypeAlias

from graphrt.detect import pictures, video
from graphrt.detect.addresses import is_address, without_secrets
from graphrt.errors import Error, FileError
from graphrt.formats import zoo
from graphrt.formats.files import read_bytes
from graphrt.tensor import Array

log = logging.getLogger("graphrt.sources")

Name: TypeAlias = str | os.PathLike[str] | int
STANDARD_INPUT_NAMES = ("-", "/dev/stdin")


class Kind(Enum):
    FILE = auto()
    PIPE = auto()
    ADDRESS = auto()
    CAMERA = auto()


class Source(NamedTuple):
    path: str
    """Its name in results and messages. That of an address has no secrets."""
    problem: str | None = None
    """Why a folder or a glob gave nothing."""
    kind: Kind = Kind.FILE
    target: str = ""
    """The whole address, or the camera's device."""
    found_by: str | None = None
    """The folder or the glob that the user named."""

    @property
    def is_live(self) -> bool:
        return self.kind is not Kind.FILE

    @property
    def is_video(self) -> bool:
        """Whether it is a video file."""
        return not self.is_live and self.problem is None and _suffix(self.path) in video.SUFFIXES

    @property
    def sequence(self) -> object | None:
        """It is equal for frames that a tracker follows objects through, and None for a picture on its own."""
        if self.is_live or self.is_video:
            return self
        return None if self.found_by is None else (self.found_by, os.path.dirname(self.path))


class Frame(NamedTuple):
    """A picture, or one frame of a video. Only the latter has a number and a playback."""

    source: Source
    data: Array | bytes
    """Pixels, or a picture file's bytes."""
    number: int | None = None
    playback: video.Playback | None = None
    dropped: int | None = None
    """Of a source that runs in real time, how many frames have been dropped so far."""

    @property
    def place(self) -> str:
        return self.source.path if self.number is None else f"{self.source.path}, frame {self.number}"

    def pixels(self) -> Array:
        if isinstance(self.data, bytes):
            return pictures.decode(self.data, self.place)
        return self.data


class Failure(NamedTuple):
    source: Source
    error: Error
    ends_source: bool = True
    """False for damage in a video that the next frames get past."""


def find_sources(names: Sequence[Name], avoid: Collection[Path] = (), *, live: bool = False) -> list[Source]:
    """Each once. What lies in the folders to `avoid` is the job's own output.

    With `live`, these names may be those of pipes, addresses and cameras. What a folder holds never is.
    """
    avoided = {os.path.realpath(folder) for folder in avoid}
    named: list[Source] = []
    left_out: list[str] = []
    for given in names:
        if live and (source := _live_source(given)):
            named.append(source)
            continue
        name = zoo.locate_sample(str(given))
        if os.path.isdir(name):
            candidates = list(_walk(name, avoided))
            if_none = "the folder has no pictures or videos"
        elif not os.path.lexists(name) and glob.escape(name) != name:
            candidates = _matches(name, avoided)
            if_none = "no picture or video matches it"
        else:
            named.append(Source(name))
            continue
        wanted = [source._replace(found_by=name) for source in candidates if _is_wanted(source)]
        named += wanted or [Source(name, problem=if_none)]
        left_out += [source.path for source in candidates if not _is_wanted(source)]

    distinct: dict[str, Source] = {}
    for source in named:
        distinct.setdefault(source.target or os.path.abspath(source.path), source)
    if len(distinct) < len(named):
        log.info("%d file(s) were named more than once, and are read once", len(named) - len(distinct))
    if left_out:
        message = "Leaving out %d file(s) that are hidden or neither picture nor video, such as %r"
        log.info(message, len(left_out), left_out[0])
    return _with_distinct_names(distinct.values())


def frames_of(source: Source, *, decode: bool = True, stride: int = 1) -> Iterator[Frame | Failure]:
    """Of a file. Without `decode`, a picture stays a file's bytes."""
    try:
        if source.problem:
            raise FileError(source.problem, source.path)
        if source.is_video:
            yield from numbered(source, video.read_video(source.path, stride), stride)
        elif decode:
            yield Frame(source, pictures.read_picture(source.path))
        else:
            yield Frame(source, read_bytes(Path(source.path)))
    except FileError as error:
        yield Failure(source, error)


def numbered(
    source: Source, items: Iterable[tuple[Array, video.Playback] | FileError], stride: int
) -> Iterator[Frame | Failure]:
    """`items` are those of `read_video`."""
    number = 0
    for item in items:
        if isinstance(item, FileError):
            yield Failure(source, item, ends_source=False)
        else:
            pixels, playback = item
            yield Frame(source, pixels, number=number, playback=playback)
            number += stride


def _live_source(given: Name) -> Source | None:
    """A number is a camera's unless a file is called so. A Path is never a number, an address or the standard input."""
    name = str(given)
    if isinstance(given, os.PathLike):
        name = os.path.join(os.curdir, name) if name == "-" else name
    elif is_address(name):
        return Source(without_secrets(name), kind=Kind.ADDRESS, target=name)
    elif not isinstance(given, str) or (re.fullmatch("[0-9]{1,3}", name) and not os.path.lexists(name)):
        return Source(name, kind=Kind.CAMERA, target=f"/dev/video{name}")
    if name in STANDARD_INPUT_NAMES:
        return Source(name, kind=Kind.PIPE, target="-")
    with suppress(OSError, ValueError):  # What is wrong with such a name is said when it is read.
        mode = os.stat(name).st_mode
        if stat.S_ISFIFO(mode):
            return Source(name, kind=Kind.PIPE)
        if stat.S_ISCHR(mode) and re.fullmatch("/dev/video[0-9]+", device := os.path.realpath(name)):
            return Source(name, kind=Kind.CAMERA, target=device)
    return None


def _with_distinct_names(sources: Iterable[Source]) -> list[Source]:
    """Two addresses may differ only in what is hidden."""
    counts: Counter[str] = Counter()
    renamed = []
    for source in sources:
        counts[source.path] += 1
        is_twin = counts[source.path] > 1 and source.is_live
        renamed.append(source._replace(path=f"{source.path}#{counts[source.path]}") if is_twin else source)
    return renamed


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _is_wanted(source: Source) -> bool:
    if source.problem is not None:
        return True  # So that it is reported.
    if os.path.basename(source.path).startswith("."):
        return False
    return source.is_video or _suffix(source.path) in pictures.SUFFIXES


def _matches(pattern: str, avoided: Collection[str]) -> list[Source]:
    """The files that a glob matches, and those in the folders that it matches."""
    found: list[Source] = []
    for match in sorted(glob.glob(pattern, recursive=True)):
        if os.path.isdir(match):
            found += _walk(match, avoided)
        elif not any(Path(os.path.realpath(match)).is_relative_to(folder) for folder in avoided):
            found.append(Source(match))
    return list(dict.fromkeys(found))  # `**` matches a folder and also its files.


def _walk(folder: str, avoided: Collection[str], ancestors: tuple[str, ...] = ()) -> Iterator[Source]:
    """Every file below the folder. A hidden folder is not entered, and counts as a file."""
    real_folder = os.path.realpath(folder)
    if real_folder in ancestors:  # Links may loop.
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        yield Source(folder, problem=f"cannot read the folder: {error.strerror}")
        return
    for name in names:
        path = os.path.join(folder, name)
        if name.startswith(".") or not os.path.isdir(path):
            yield Source(path)
        elif os.path.realpath(path) not in avoided:
            yield from _walk(path, avoided, (*ancestors, real_folder))
