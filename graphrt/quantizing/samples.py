"""The pictures or tensors that a model is calibrated and checked on. They are read one at a time."""

import glob
import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from graphrt.detect.batches import naming
from graphrt.detect.pictures import SUFFIXES as PICTURE_SUFFIXES
from graphrt.detect.pictures import as_it_is_now, is_one_picture, read_picture
from graphrt.detect.sources import Failure, Source, find_sources, frames_of
from graphrt.errors import Error, FileError, InputError, unknown
from graphrt.formats.tensor_files import SUFFIXES, read_tensors
from graphrt.graph import Graph
from graphrt.quantizing.progress import tracked
from graphrt.runtime.feeds import as_array, resolve_shapes
from graphrt.tensor import Array

log = logging.getLogger("graphrt")

Inputs: TypeAlias = Mapping[str, Array]
Sample = TypeVar("Sample")

MOST_USED = 200
_TENSOR_SUFFIXES = (*SUFFIXES, ".npy")


def as_entries(sources: object) -> list[Any]:
    """One source, or any iterable of them."""
    if isinstance(sources, str | PathLike | Mapping) or is_one_picture(sources):
        return [sources]
    if not isinstance(sources, Iterable):
        raise InputError(f"the pictures are a {type(sources).__name__}, expected a path or a list")
    if isinstance(sources, list | tuple | np.ndarray):
        return list(sources)
    entries = []
    for position, entry in enumerate(sources):
        with naming(position):
            entries.append(entry if isinstance(entry, Mapping) else as_it_is_now(entry))
    return entries


def are_tensors(entries: Sequence[Any]) -> bool:
    """Whether they are a bare graph's inputs. A folder or a glob is if it has tensor files and no pictures."""
    kinds = {isinstance(entry, Mapping) or bool(_tensor_files(entry)) for entry in entries}
    if len(kinds) > 1:
        raise InputError("tensor files do not go with pictures; a detector takes pictures, and a bare graph tensors")
    return True in kinds


def _tensor_files(entry: object) -> list[Path]:
    if not isinstance(entry, str | PathLike):
        return []
    name = os.fspath(entry)
    if os.path.isdir(name):
        name = os.path.join(glob.escape(name), "**", "*")
    elif os.path.lexists(name) or glob.escape(name) == name:
        return [Path(name)] if name.lower().endswith(_TENSOR_SUFFIXES) else []
    matches = sorted(glob.glob(name, recursive=True))
    found = [Path(match) for match in matches if match.lower().endswith(_TENSOR_SUFFIXES)]
    has_pictures = any(Source(match).is_video or Path(match).suffix.lower() in PICTURE_SUFFIXES for match in matches)
    return [] if has_pictures else found


class Samples(Generic[Sample]):
    """At most MOST_USED, evenly spread. What cannot be read is reported and skipped, and so is a copy of another."""

    noun: str

    def __init__(self, entries: Sequence[Any]) -> None:
        self._entries = entries
        self.failures: list[str] = []

    def __iter__(self) -> Iterator[Sample]:
        counts = []
        for entry in tracked(self._entries, "Counting"):
            counts.append(self._count(entry))
        total = sum(counts)
        if total > MOST_USED:
            log.info("Using %d of the %d %s, evenly spread", MOST_USED, total, self.noun)
        chosen = set(np.linspace(0, total - 1, min(total, MOST_USED)).round().astype(int).tolist())
        seen = set()
        copies = 0
        for sample in tracked(self._chosen(counts, chosen), "Calibrating", len(chosen)):
            digest = _digest(sample)
            if digest in seen:
                copies += 1
            else:
                seen.add(digest)
                yield sample
        if copies:
            log.info("Leaving out %d of the %s, which equal an earlier one", copies, self.noun)

    def _chosen(self, counts: Sequence[int], chosen: set[int]) -> Iterator[Sample]:
        start = 0
        for entry, count in zip(self._entries, counts):
            wanted = {at for at in range(count) if start + at in chosen}
            if wanted:
                yield from self._read(entry, wanted)
            start += count

    def _fail(self, error: Error) -> None:
        if str(error) not in self.failures:  # A video is read twice.
            self.failures.append(str(error))
            log.warning("error: %s", error)

    def _count(self, entry: Any) -> int:
        raise NotImplementedError

    def _read(self, entry: Any, wanted: set[int]) -> Iterator[Sample]:
        raise NotImplementedError


def _digest(sample: Any) -> bytes:
    digest = hashlib.sha256()
    for array in sample.values() if isinstance(sample, Mapping) else [sample]:
        digest.update(array.tobytes())
    return digest.digest()


class Pictures(Samples[Array]):
    noun = "pictures"

    def __init__(self, entries: Sequence[Any]) -> None:
        """Each entry becomes a Source, or a picture in memory with its position."""
        names = [os.fspath(entry) for entry in entries if isinstance(entry, str | PathLike)]
        in_memory = [(at, entry) for at, entry in enumerate(entries) if not isinstance(entry, str | PathLike)]
        super().__init__([*find_sources(names), *in_memory])

    def _count(self, entry: Any) -> int:
        if isinstance(entry, Source) and (entry.is_video or entry.problem or not os.path.exists(entry.path)):
            return sum(1 for _ in self._frames(entry))  # Containers may not say, or say wrongly.
        return 1

    def _read(self, entry: Any, wanted: set[int]) -> Iterator[Array]:
        if isinstance(entry, Source):
            yield from (pixels for at, pixels in enumerate(self._frames(entry)) if at in wanted)
        else:
            position, picture = entry
            with naming(position):
                pixels = read_picture(picture)
            yield pixels

    def _frames(self, source: Source) -> Iterator[Array]:
        for frame in frames_of(source):
            if isinstance(frame, Failure):
                self._fail(frame.error)
            else:
                yield frame.pixels()


class Tensors(Samples[Inputs]):
    """A file or a mapping has the inputs of one run, or those of several along the first axis."""

    noun = "sets of inputs"

    def __init__(self, entries: Sequence[Any], graph: Graph) -> None:
        super().__init__([part for entry in entries for part in _tensor_files(entry) or [entry]])
        self.paths = [entry for entry in self._entries if isinstance(entry, Path)]
        self._declared = graph.inputs

    def _count(self, entry: Any) -> int:
        return len(self._runs(entry))

    def _read(self, entry: Any, wanted: set[int]) -> Iterator[Inputs]:
        return (inputs for at, inputs in enumerate(self._runs(entry)) if at in wanted)

    def _runs(self, entry: Path | Mapping[str, Any]) -> list[Inputs]:
        try:
            arrays = read_tensors(entry) if isinstance(entry, Path) else entry
        except FileError as error:
            self._fail(error)
            return []
        if isinstance(entry, Path) and entry.suffix.lower() == ".npy" and len(self._declared) == 1:
            arrays = dict(zip(self._declared, arrays.values()))
        try:
            return self._split(self._checked(arrays))
        except Error as error:
            # Without a place it is a wrong call, as for `run`.
            raise InputError(f"{entry}: {error}" if isinstance(entry, Path) else str(error)) from None

    def _checked(self, arrays: Mapping[str, Any]) -> Inputs:
        for name in arrays:
            if name not in self._declared:
                raise InputError(unknown("input", name, self._declared))
        return {name: as_array(x, arrays[name]) for name, x in self._declared.items() if name in arrays}

    def _split(self, arrays: Inputs) -> list[Inputs]:
        lengths = {array.shape[:1] for array in arrays.values()}
        declared = [self._declared[name] for name in arrays]
        may_be_batch = all(x.rank > 1 and (x.shape[0] == 1 or not isinstance(x.shape[0], int)) for x in declared)
        runs = [arrays]
        if may_be_batch and len(lengths) == 1 and (length := lengths.pop()) > (1,):
            runs = [{name: array[at : at + 1] for name, array in arrays.items()} for at in range(length[0])]
        resolve_shapes(self._declared, {name: array.shape for name, array in runs[0].items()})
        return runs
