"""A layer's attributes. An adapter reads those it understands; any that is left over is not supported."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar
from xml.etree.ElementTree import Element

from graphrt.errors import GraphError, unknown
from graphrt.formats.calls import Build

_Number = TypeVar("_Number", int, float)
_DTYPES = {"boolean": "bool"} | {
    f"{letter}{bits}": f"{word}{bits}"
    for letter, word in (("f", "float"), ("i", "int"), ("u", "uint"))
    for bits in (8, 16, 32, 64)
    if (letter, bits) != ("f", 8)
}


class Data:
    def __init__(self, layer: Element) -> None:
        data = layer.find("data")
        self.unread = {} if data is None else dict(data.attrib)
        self.name = layer.get("name", "")
        self.version = layer.get("version", "")

    def text(self, key: str, default: str | None = None) -> str:
        value = self.unread.pop(key, default)
        if value is None:
            raise GraphError(f"attribute {key!r} is missing")
        return value

    def ignore(self, *keys: str) -> None:
        for key in keys:
            self.unread.pop(key, None)

    def choice(self, key: str, *options: str) -> str:
        """The first option is the default."""
        value = self.text(key, options[0]).lower()
        if value not in options:
            raise GraphError(unknown(key, value, options))
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        return self.choice(key, str(int(default)), "0", "1", "false", "true") in ("1", "true")

    def dtype(self, key: str, default: str | None = None) -> str:
        value = self.text(key, default)
        if value not in _DTYPES:
            raise GraphError(f"the element type {value!r}")
        return _DTYPES[value]

    def _list(self, key: str, kind: Callable[[str], Any], default: Sequence[Any] | None) -> list[Any]:
        if default is not None and key not in self.unread:
            return list(default)
        text = self.text(key)
        try:
            return [kind(item) for item in text.split(",") if item.strip()]
        except ValueError:
            raise GraphError(f"attribute {key!r} is {text!r}, expected numbers") from None

    def ints(self, key: str, default: Sequence[int] | None = None) -> list[int]:
        return self._list(key, int, default)

    def floats(self, key: str, default: Sequence[float] | None = None) -> list[float]:
        return self._list(key, float, default)

    def number(self, key: str, kind: type[_Number], default: _Number | None = None) -> _Number:
        values: list[_Number] = self._list(key, kind, None if default is None else [default])
        if len(values) != 1:
            raise GraphError(f"attribute {key!r} is {values}, expected one number")
        return values[0]


Adapters: TypeAlias = dict[str, Callable[[Data], Build]]
