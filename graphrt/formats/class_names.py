"""The names of a network's classes, as label files and metadata list them."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from graphrt.errors import FileError
from graphrt.formats.files import read_text

_BACKGROUNDS = ("???", "background", "__background__", "bg", "n/a", "none", "unlabeled")
log = logging.getLogger("graphrt")


def names_in(text: str) -> list[str]:
    """A line for each class. `splitlines` would also cut at characters that no editor takes for a line's end."""
    text = text.rstrip()
    return [line.strip() for line in text.split("\n")] if text else []


def without_background(names: Sequence[str], classes: int) -> list[str]:
    """For a network that counts its classes after the background, which many label files list all the same."""
    has_background = len(names) == classes + 1 and names[0].lower() in _BACKGROUNDS
    return list(names[1:] if has_background else names)


def fitting_label_files(files: Iterable[Path], classes: int) -> dict[Path, list[str]]:
    """Those with a name for each class. Nobody named these files, so others are no error, but the user must know."""
    fitting = {}
    reasons = []
    for file in files:
        try:
            names = without_background(names_in(read_text(file)), classes)
        except FileError as error:
            reasons.append(str(error))
            continue
        if len(names) == classes:
            fitting[file] = names
        else:
            reasons.append(f"{file}: it has {len(names)} lines, and the network has {classes} classes")
    if not fitting:
        for reason in reasons:
            log.warning("%s, so it is not used for labels", reason)
    return fitting


def with_numbers_as_keys(names: Any) -> Any:
    """JSON and YAML give a mapping's keys as text. Anything but a mapping stays as it is."""
    if not isinstance(names, dict):
        return names
    numbers = {str(number): number for number in range(len(names))}
    return {numbers.get(key, key): name for key, name in names.items()}
