"""Names for the files that are written for each source, of which no two are the same."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from graphrt.errors import FileError


def output_paths(sources: Iterable[str], folder: Path, suffix_for: Callable[[str], str]) -> dict[str, str]:
    """Each source's place below the sources' common folder, with a new suffix. Twins keep the old one before it."""
    paths = {source: os.path.abspath(source) for source in sources}
    root = os.path.commonpath([os.path.dirname(path) for path in paths.values()]) if paths else ""
    short = {source: os.path.splitext(path)[0] + suffix_for(path) for source, path in paths.items()}
    wishes = Counter(name.casefold() for name in short.values())  # Some file systems ignore case.
    names, taken, originals = {}, set(wishes), set(map(os.path.realpath, paths.values()))
    for source, name in short.items():
        if wishes[name.casefold()] > 1:
            name = paths[source] + suffix_for(source)
            while name.casefold() in taken:
                name += suffix_for(source)
            taken.add(name.casefold())
        names[source] = os.path.join(folder, os.path.relpath(name, root))
        if os.path.realpath(names[source]) in originals:
            raise FileError("this input would be overwritten; write to another folder", names[source])
    return names
