"""Kernels by name, and the text of the programs that they are in."""

import re
from importlib.resources import files
from typing import NamedTuple

_INCLUDE = re.compile(r'#include "(.+)"')


class Kernel(NamedTuple):
    """The function `name` in `kernels/<file>`. A file is built once for each set of `defines`, which takes a while."""

    file: str
    name: str
    defines: tuple[tuple[str, int], ...] = ()

    def defining(self, **macros: int) -> "Kernel":
        values = dict(self.defines) | {name: int(value) for name, value in macros.items()}
        return self._replace(defines=tuple(sorted(values.items())))


def source(file: str) -> str:
    """With each file that it includes put in, once. Drivers disagree about include paths, and cache past changes."""
    return "\n".join(_lines(file, set()))


def _lines(file: str, seen: set[str]) -> list[str]:
    seen.add(file)
    text = files("graphrt_opencl").joinpath("kernels", file).read_text(encoding="utf-8")
    lines = [f'#line 1 "{file}"']
    for number, line in enumerate(text.splitlines(), start=1):
        include = _INCLUDE.match(line)
        if include is None:
            lines.append(line)
            continue
        if include[1] not in seen:
            lines += _lines(include[1], seen)
        lines.append(f'#line {number + 1} "{file}"')
    return lines
