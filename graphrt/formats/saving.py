"""Chooses the writer for a file, and keeps it off the files that must stay."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path

from graphrt.errors import Error, FileError
from graphrt.formats.files import as_path, naming_write_errors
from graphrt.formats.foreign import YAML_SUFFIXES
from graphrt.graph import Graph


def save(graph: Graph, path: str | PathLike[str], metadata: Mapping[str, str] | None = None) -> None:
    file = as_path(path, "the graph file")
    if file.suffix.lower() in YAML_SUFFIXES:
        from graphrt.formats.yaml_writer import write
    elif file.suffix.lower() == ".onnx":
        from graphrt.formats.onnx.writer import write
    else:
        raise FileError("a graph is saved as .yaml or .onnx", str(file))
    write(graph, file, metadata or {})


def check_graph_file_target(path: Path, sources: Collection[Path]) -> None:
    """As `check_overwrites`, where only a graph file will do. Ask before any long work."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise FileError("a graph file's name ends in .yaml; `graphrt convert` makes ONNX of one", str(path))
    check_overwrites(path, sources)


def check_overwrites(path: Path, sources: Collection[Path]) -> None:
    """Raises if saving to `path` would destroy one of the model's `sources`, or weights that the user did not name."""
    from graphrt.formats.yaml_writer import weights_path

    weights = [weights_path(path)] if path.suffix.lower() in YAML_SUFFIXES else []
    for target in (path, *weights):
        with naming_write_errors(target):
            if target.is_dir():
                raise FileError("cannot write it: it is a folder", str(target))
            if not target.is_file():
                continue
            if any(source.exists() and target.samefile(source) for source in sources):
                raise FileError("the model itself is read from this file; choose another name", str(target))
            if target in weights and not _may_replace(target, path):
                raise FileError(f"the weights of {path.name} would replace this file; choose another name", str(target))


def _may_replace(weights: Path, path: Path) -> bool:
    """If they are those of the graph file that is replaced, or were left over from one that is gone."""
    from graphrt.formats.tensor_files import is_marked

    if _names_as_weights(path, weights):
        return True
    graph_files = [file for file in weights.parent.iterdir() if file.suffix.lower() in YAML_SUFFIXES]
    return is_marked(weights) and not any(_names_as_weights(file, weights) for file in graph_files)


def _names_as_weights(file: Path, weights: Path) -> bool:
    from graphrt.formats.yaml_document import read_document

    try:
        return file.is_file() and read_document(file).get("weights") == weights.name
    except Error:
        return False
