"""Names for the files that are written for each source, of which no two are the same."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from graphrt.detect.sources import Kind, Source
from graphrt.errors import FileError

_LONGEST_STEM = 60  # Letters, of up to 4 bytes each.


def output_paths(sources: Iterable[str], folder: Path, suffix_for: Callable[[str], str]) -> dict[str, str]:
    """Each source's place below the sources' common folder, with a new suffix.

    Twins keep the old one before it: in/a.jpg, in/a.png and in/b.png become a.jpg.txt, a.png.txt and b.txt.
    """
    paths = {source: os.path.abspath(source) for source in sources}
    if not paths:
        return {}
    root = os.path.commonpath([os.path.dirname(path) for path in paths.values()])
    short_names = {source: os.path.splitext(path)[0] + suffix_for(path) for source, path in paths.items()}
    claims = Counter(name.casefold() for name in short_names.values())  # Some file systems ignore case.
    taken = set(claims)
    outputs = {}
    for source, name in short_names.items():
        if claims[name.casefold()] > 1:
            name = paths[source] + suffix_for(source)
            while name.casefold() in taken:
                name += suffix_for(source)
            taken.add(name.casefold())
        outputs[source] = os.path.join(folder, os.path.relpath(name, root))
    refuse_to_overwrite(paths.values(), outputs.values())
    return outputs


def live_stems(sources: Iterable[Source], folder: Path, *, taken: Iterable[str]) -> dict[str, str]:
    """Each live source's place in the folder, to which any suffix may be added. `taken` are the other outputs."""
    used = {Path(path).stem.casefold() for path in taken}
    stems = {}
    for source in sources:
        if not source.is_live:
            continue
        stem = plain = re.sub(r"\W+", "-", _words_for(source))[-_LONGEST_STEM:].strip("-") or "stream"
        number = 1
        while stem.casefold() in used:
            number += 1
            stem = f"{plain}-{number}"
        used.add(stem.casefold())
        stems[source.path] = os.path.join(folder, stem)
    return stems


def _words_for(source: Source) -> str:
    if source.kind is Kind.ADDRESS:
        host, slash, path = re.split("[?#]", source.path.partition("://")[2])[0].partition("/")
        return host + slash + os.path.splitext(path)[0]
    if source.kind is Kind.CAMERA:
        return Path(source.target).name
    return "stdin" if source.path == "-" else Path(source.path).stem


def refuse_to_overwrite(inputs: Iterable[str | Path], outputs: Iterable[str | Path]) -> None:
    """Outputs are written through links of either kind, so files are compared and not their names."""
    existing = {identity: output for output in outputs if (identity := _identity(output))}
    if not existing:
        return
    for identity in map(_identity, inputs):
        if identity in existing:
            raise FileError("this input would be overwritten; write to another place", str(existing[identity]))


def _identity(path: str | Path) -> tuple[int, int] | str | None:
    try:
        facts = os.stat(path)
    except (OSError, ValueError):
        return None
    if facts.st_ino == 0:  # Some network file systems do not number their files.
        return os.path.realpath(path)
    return facts.st_dev, facts.st_ino
