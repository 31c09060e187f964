"""The names of a detector's classes."""

import ast
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from graphrt.errors import Error, FileError, unknown
from graphrt.formats.files import read_bytes, read_text
from graphrt.formats.yaml_reader import GraphFile


def read_labels(file: GraphFile, given: str | PathLike[str] | Sequence[str] | None) -> tuple[str, ...]:
    """The caller's, else those of the graph file, else the network's, such as Ultralytics leaves in an ONNX file."""
    if given is None and isinstance(file.document.get("labels"), str):
        given = file.files.find(file.document, "labels")
    if isinstance(given, str | PathLike):
        return tuple(line.strip() for line in read_text(Path(given)).rstrip().splitlines())
    if given is not None:
        return tuple(map(str, given))
    if "labels" not in file.document and file.network_path and file.network_path.suffix.lower() == ".onnx":
        return _exported_names(file.network_path)
    return tuple(file.document.names("labels", file.network_labels))


def _exported_names(path: Path) -> tuple[str, ...]:
    from graphrt.formats.onnx.schema import Model

    text = {entry.key: entry.value for entry in Model.FromString(read_bytes(path)).metadata_props}.get("names", "[]")
    try:
        names = ast.literal_eval(text)
        return tuple(str(names[index]) for index in range(len(names)))
    except (ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
        raise FileError(f"its metadata 'names' is {text!r:.60}, not class names; give labels", str(path)) from None


def class_ids(wanted: Iterable[str | int] | str | int, labels: Sequence[str]) -> list[int]:
    """From names and numbers. A name comes first, as a label may be a number."""
    ids = []
    for name in list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]:
        if name in labels:
            ids += [index for index, label in enumerate(labels) if label == name]
        elif str(name).isdecimal() and (not labels or int(name) < len(labels)):
            ids.append(int(name))
        else:
            raise Error(unknown("class", name, labels))
    return ids
