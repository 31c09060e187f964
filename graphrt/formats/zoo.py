"""Finds the graph files that ship with graphrt by name."""

import os
from os import PathLike
from pathlib import Path

import graphrt_models
from graphrt.errors import FileError, unknown
from graphrt.formats.files import as_path

FOLDER = Path(graphrt_models.__file__).parent


def entries() -> dict[str, Path]:
    kinds = "detectors", "templates", "tails", "examples"
    return {path.stem: path for kind in kinds for path in sorted((FOLDER / kind).glob("*.yaml"))}


def locate(model: str | PathLike[str]) -> Path:
    """The file that `model` names: itself, or a zoo entry."""
    path = as_path(model, "the model")
    if path.is_file():
        return path
    known = entries()
    if str(model) in known:
        return known[str(model)]
    if path.is_dir():
        raise FileError("is a folder, expected a model file or a zoo name", str(path))
    if path.suffix or len(path.parts) > 1:
        raise FileError("no such file", str(path))
    raise FileError(f"no such file, and an {unknown('zoo name', str(model), known)}")


def locate_sample(name: str) -> str:
    """`sample:NAME` is a picture that ships with graphrt. Any other name stays as it is."""
    if not name.startswith("sample:") or Path(name).exists():
        return name
    known = {f"sample:{path.name}": path for path in (FOLDER / "pictures").glob("*.png")}
    if name not in known:
        raise FileError(unknown("picture", name, known))
    return os.path.relpath(known[name]) if known[name].is_relative_to(Path.cwd()) else str(known[name])
