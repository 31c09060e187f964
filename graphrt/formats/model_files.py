"""Finds a model's other files: its network, its weights and its labels.

The caller may name one more path (`--weights`), a file or a folder. What is called `given` here is that path.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from graphrt.errors import FileError
from graphrt.formats import tensor_files, zoo
from graphrt.formats.downloads import Download
from graphrt.formats.files import noting_reads
from graphrt.formats.foreign import NETWORK_SUFFIXES, YAML_SUFFIXES
from graphrt.op import building

if TYPE_CHECKING:  # Opening a Caffe or Darknet file imports no YAML.
    from graphrt.formats.yaml_document import Section


def find_weights(graph: Path, given: Path | None, suffixes: Sequence[str]) -> Path:
    """For a graph that does not name its weights: the given file, else the one in the given folder or beside it."""
    if given is not None and not given.is_dir():
        return given
    folder = given or graph.parent
    fitting = _files_in(folder, suffixes)
    fitting = [file for file in fitting if file.stem == graph.stem] or fitting
    if len(fitting) != 1:
        found = f"several ({', '.join(file.name for file in fitting)})" if fitting else "none"
        raise FileError(
            f"needs a {' or '.join(suffixes)} file and finds {found} in {folder}; name one with --weights or weights=",
            str(graph),
        )
    return fitting[0]


class ModelFiles:
    """The files of one graph file. A given file stands in for the one of its kind that the graph file names."""

    def __init__(self, path: Path, document: "Section", given: Path | None) -> None:
        if given is not None and not given.exists():
            raise FileError("no such file or folder", str(given))
        self._path = path
        self._document = document
        self._given = given
        self._given_folder = given if given and given.is_dir() else None
        self._unused_file = given if given and given.is_file() else None
        listed = document.section("downloads")
        self._downloads = {name: listed.section(name, required=True).read_as(Download) for name in listed}

    def network(self, section: "Section", key: str) -> Path:
        """The file that the network is read or built from. One that is given may be of another format."""
        suffix = Path(section.take(key, str)).suffix.lower()
        suffixes = (*NETWORK_SUFFIXES, *YAML_SUFFIXES) if key == "file" else (suffix,)
        if self._unused_file and self._unused_file.suffix.lower() in suffixes:
            return self._use_given_file()
        if key == "file" and self._given_folder and zoo.is_template(self._path):
            networks = _files_in(self._given_folder, NETWORK_SUFFIXES)
            if len(networks) == 1:
                return networks[0]
        return self._find(section, key, any_name=True)

    def network_weights(self, section: "Section") -> Path | None:
        """Such as a .caffemodel. With None, the network's reader looks for them itself."""
        if self._unused_file and self._unused_file.suffix.lower() not in tensor_files.SUFFIXES:
            return self._use_given_file()
        return self._find(section, "weights", any_name=True) if "weights" in section else None

    def own_weights(self, lacking: Collection[str]) -> Path | None:
        """The file with the graph file's own constants, of which its nodes need `lacking`. Ask for this one last."""
        if self._unused_file and self._unused_file.suffix.lower() in tensor_files.SUFFIXES:
            return self._use_given_file()
        if "weights" not in self._document and "network" not in self._document and self._given:
            return find_weights(self._path, self._given, tensor_files.SUFFIXES)
        if self._unused_file:
            raise FileError(f"names no file of the kind of {self._given}, which would not be used", str(self._path))
        if "weights" in self._document:
            return self._find(self._document, "weights", any_name=True)
        return self._file_holding(lacking) if lacking else None

    def labels(self) -> Path:
        return self._find(self._document, "labels", any_name=False)

    def _use_given_file(self) -> Path:
        assert self._unused_file is not None
        file = self._unused_file
        self._unused_file = None
        return file

    def _folders(self) -> list[Path]:
        if self._given_folder:
            return [self._given_folder, self._given_folder / self._path.stem, self._path.parent]
        if self._given:
            return [self._path.parent, self._given.parent]
        if self._path.is_symlink():
            return [self._path.parent, Path(os.path.realpath(self._path)).parent]
        return [self._path.parent]

    def _find(self, section: "Section", key: str, *, any_name: bool) -> Path:
        """The file that `key` names. With `any_name`, the only one of its kind in the caller's folder will do."""
        name: str = section.take(key, str)
        # The zoo's own files are found from a copy of its entry too.
        for folder in (*self._folders(), zoo.FOLDER / "detectors"):
            if (folder / name).is_file():
                return folder / name
        if name in self._downloads:
            if not self._given_folder:
                with building(section.place(key)):
                    return self._downloads[name].fetch(name)
        elif any_name and self._given:
            alike = _files_in(self._given_folder or self._given.parent, [Path(name).suffix.lower()])
            if len(alike) == 1:
                return alike[0]

        searched = self._given_folder or self._folders()[-1]
        where = "" if searched.is_relative_to(zoo.FOLDER) else f" in {searched}"
        message = f"cannot find {name!r}{where}; give it or its folder with --weights or weights="
        if source := self._document.section("about").get("source"):
            message += f"\n  source: {source}"
        raise FileError(message, section.place(key))

    def _file_holding(self, names: Collection[str]) -> Path | None:
        """A file that nobody named is taken only if it has what the graph lacks: inputs.npz may lie here too."""
        fitting = [file for file in _files_in(self._path.parent, tensor_files.SUFFIXES) if _holds(file, names)]
        if len(fitting) > 1:
            listed = ", ".join(file.name for file in fitting)
            raise FileError(f"several files hold its weights ({listed}); name one with `weights:`", str(self._path))
        return fitting[0] if fitting else None


def _files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() in suffixes)


def _holds(file: Path, names: Collection[str]) -> bool:
    try:
        with noting_reads():  # A look into a file does not make it one of the model's.
            return tensor_files.read_tensors(file).keys() >= set(names)
    except FileError:
        return False
