"""The names of a detector's classes."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from graphrt.errors import Error, unknown
from graphrt.formats.class_names import names_in
from graphrt.formats.files import read_text


def as_labels(given: str | PathLike[str] | Sequence[str] | None) -> tuple[str, ...] | None:
    if isinstance(given, str | PathLike):
        return read_label_file(Path(given))
    return None if given is None else tuple(map(str, given))


def read_label_file(path: Path) -> tuple[str, ...]:
    return tuple(names_in(read_text(path)))


def class_ids(wanted: Iterable[str | int] | str | int, labels: Sequence[str]) -> list[int]:
    """From names and numbers. A name comes first, as a label may be a number."""
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        wanted = [wanted]
    ids = []
    for name in wanted:
        if name in labels:
            ids += [index for index, label in enumerate(labels) if label == name]
        elif str(name).isdecimal() and (not labels or int(name) < len(labels)):
            ids.append(int(name))
        else:
            raise Error(unknown("class", name, labels))
    return ids
