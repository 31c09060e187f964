"""Finds the graph files that ship with graphrt by name."""

import os
from os import PathLike
from pathlib import Path

import graphrt_models
from graphrt.errors import FileError, unknown
from graphrt.formats.files import as_path
from graphrt.formats.foreign import NETWORK_SUFFIXES

FOLDER = Path(graphrt_models.__file__).parent


def entries() -> dict[str, Path]:
    kinds = "detectors", "templates", "tails", "examples"
    return {path.stem: path for kind in kinds for path in sorted((FOLDER / kind).glob("*.yaml"))}


def is_template(path: Path) -> bool:
    return path.parent == FOLDER / "templates"


def locate(model: str | PathLike[str]) -> Path:
    """The file that `model` names: itself, a zoo entry, or the one network in a folder, as an IR export is."""
    path = as_path(model, "the model")
    if path.is_file():
        return path
    known = entries()
    if str(model) in known:
        return known[str(model)]
    if path.is_dir():
        networks = sorted(file for file in path.iterdir() if file.suffix.lower() in NETWORK_SUFFIXES)
        if len(networks) == 1:
            return networks[0]
        held = f"several networks ({', '.join(file.name for file in networks)})" if networks else "no network"
        raise FileError(f"is a folder with {held}, expected a model file or a zoo name", str(path))
    if path.exists():
        raise FileError("it is no regular file", str(path))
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
