"""Finds the files that a graph file names: its network, weights and labels."""

from pathlib import Path

from graphrt.errors import FileError
from graphrt.formats import zoo
from graphrt.formats.downloads import Download
from graphrt.formats.yaml_document import Section
from graphrt.op import building


class NamedFiles:
    def __init__(self, path: Path, document: Section, given: Path | None) -> None:
        """`given` is the caller's `weights`, a file or a folder."""
        if given is not None and not given.exists():
            raise FileError("no such file or folder", str(given))
        self.given = given
        self._source = document.section("about").get("source")
        listed = document.section("downloads")
        self._downloads = {name: listed.section(name, required=True).read_as(Download) for name in listed}
        self._folders = [path.parent]
        if given is not None:
            self._folders = [given, given / path.stem, path.parent] if given.is_dir() else [path.parent, given.parent]

    def find(self, section: Section, key: str, *, any_name: bool = False) -> Path:
        """With `any_name`, the caller's file of that kind will do, or the only one in the caller's folder."""
        name: str = section.take(key, str)
        given, suffix = self.given, Path(name).suffix.lower()
        if any_name and given and given.is_file() and given.suffix.lower() == suffix:
            return given
        # The zoo's own files are found from a copy of its entry too.
        for folder in (*self._folders, zoo.FOLDER / "detectors"):
            if (folder / name).is_file():
                return folder / name
        if name in self._downloads and not (given and given.is_dir()):
            with building(section.place(key)):
                return self._downloads[name].fetch(name)
        if any_name and given and name not in self._downloads:
            alike = [
                file for file in (given if given.is_dir() else given.parent).iterdir() if file.suffix.lower() == suffix
            ]
            if len(alike) == 1:
                return alike[0]
        where = given if given and given.is_dir() else self._folders[-1]
        place = "" if where.is_relative_to(zoo.FOLDER) else f" in {where}"
        raise FileError(
            f"cannot find {name!r}{place}; give it or its folder with --weights or weights="
            + (f"\n  source: {self._source}" if self._source else ""),
            section.place(key),
        )
