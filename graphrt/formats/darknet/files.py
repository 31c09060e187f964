"""Darknet's two files: sections of `key=value` lines, and a header followed by every layer's floats."""

import math
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from graphrt import limits
from graphrt.errors import FileError, GraphError
from graphrt.formats.files import read_bytes, read_text
from graphrt.formats.model_files import find_weights
from graphrt.lazy import cached_attribute
from graphrt.tensor import Array

_Number = TypeVar("_Number", int, float)

_SYNONYMS = {
    "network": "net",
    "convolutional": "conv",
    "max": "maxpool",
    "avg": "avgpool",
    "Gaussian_yolo": "gaussian_yolo",
}


class Section:
    """An option that is asked for without a default must be there."""

    def __init__(self, kind: str, line: int) -> None:
        self.kind = _SYNONYMS.get(kind, kind)
        self.line = line
        self.options: dict[str, str] = {}

    def values(self, key: str, number: Callable[[str], _Number], default: list[_Number] | None = None) -> list[_Number]:
        if key not in self.options:
            if default is None:
                raise GraphError(f"{key!r} is missing")
            return default
        text = self.options[key]
        # Darknet reads one more 0 after a last comma. That is a spare anchor, but in other lists it would count.
        items = text.rstrip(",") if key == "anchors" else text
        numbers = []
        for item in items.split(","):
            try:
                numbers.append(number(item))
            except ValueError:
                wanted = "a whole number" if number is int else "a number"
                raise GraphError(f"{key!r} is {text!r}; expected {wanted} in place of {item!r}") from None
        return numbers

    def value(self, key: str, number: Callable[[str], _Number], default: _Number | None = None) -> _Number:
        values = self.values(key, number, None if default is None else [default])
        if len(values) != 1:
            raise GraphError(f"{key!r} is {self.options[key]!r}, expected one value")
        return values[0]

    def size(self, key: str, default: int | None = None) -> int:
        value = self.value(key, int, default)
        if value < 1:
            raise GraphError(f"{key!r} is {value}, expected at least 1")
        return value

    def flag(self, key: str) -> bool:
        return self.value(key, int, default=0) != 0


def read_sections(path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, written in enumerate(read_text(path).split("\n"), start=1):
        line = re.sub(r"\s|[#;].*", "", written)  # Darknet drops every space, even within a value.
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1], number))
            limits.check("nodes", len(sections), "it has at least {} sections", f"{path}:{number}")
        elif equals and sections:
            sections[-1].options.setdefault(key, value)  # Darknet takes the first of two.
        elif line:
            raise FileError(f"expected [section] or key=value, got {written.strip()!r:.60}", f"{path}:{number}")
    if len(sections) < 2 or sections[0].kind != "net":
        raise FileError("expected a [net] section and then layers", str(path))
    return sections


class Weights:
    """The file is looked for only when a layer needs it."""

    def __init__(self, cfg: Path, given: Path | None) -> None:
        self._cfg = cfg
        self._given = given
        self._taken = 0

    @cached_attribute
    def _path(self) -> Path:
        return find_weights(self._cfg, self._given, [".weights"])

    @cached_attribute
    def _floats(self) -> Array:
        data = read_bytes(self._path)
        if len(data) >= 8 and len(data) % 4 == 0:
            # The header has three numbers of a version, and a count of pictures seen: 64 bits from version 0.2 on.
            major, minor = struct.unpack_from("<2I", data)
            header_bytes = 20 if major * 10 + minor >= 2 else 16
            if major < 1000 and minor < 1000 and len(data) >= header_bytes:
                return np.frombuffer(data, "<f4", offset=header_bytes)
        raise FileError("not a Darknet weights file, or a truncated one", str(self._path))

    def take(self, *shape: int) -> Array:
        """The next values in the file."""
        start = self._taken
        self._taken += math.prod(shape)
        if self._taken > len(self._floats):
            raise FileError(f"{self._path} ends before this layer's weights; is it truncated, or another network's?")
        return self._floats[start : self._taken].reshape(shape)

    def expect_end(self) -> None:
        if not self._taken and self._given is None:
            return
        if extra := len(self._floats) - self._taken:
            raise FileError(
                f"has {extra:,} more values than {self._cfg.name} needs; do the files match?", str(self._path)
            )
