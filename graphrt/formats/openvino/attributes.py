"""A layer's attributes. An adapter reads those it understands; any that is left over is not supported."""

import re
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from graphrt.errors import GraphError
from graphrt.formats.calls import Build
from graphrt.formats.openvino.document import Layer
from graphrt.formats.unsupported import NotSupported

NEWEST_OPSET = 17
"""A layer is written with a later opset only if its meaning has changed there."""

_Number = TypeVar("_Number", int, float)
_DTYPES = {
    "boolean": "bool",
    "f16": "float16", "f32": "float32", "f64": "float64",
    "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64",
    "u8": "uint8", "u16": "uint16", "u32": "uint32", "u64": "uint64",
}  # fmt: skip


class Attributes:
    """Each method takes an attribute out of `unread`. One without a default must be there."""

    def __init__(self, layer: Layer) -> None:
        self.unread = dict(layer.attributes)
        self.layer_name = layer.name
        self.opset = _opset(layer)

    def text(self, key: str, default: str | None = None) -> str:
        value = self.unread.pop(key, default)
        if value is None:
            raise GraphError(f"attribute {key!r} is missing")
        return value

    def ignore(self, *keys: str) -> None:
        for key in keys:
            self.unread.pop(key, None)

    def choice(self, key: str, default: str, *others: str) -> str:
        value = self.text(key, default).lower()
        if value != default and value not in others:
            raise NotSupported(f"attribute {key!r} = {value!r} (supported: {', '.join([default, *others])})")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.text(key, str(default)).lower()
        if value not in ("true", "false", "1", "0"):
            raise GraphError(f"attribute {key!r} is {value!r}, expected true or false")
        return value in ("true", "1")

    def dtype(self, key: str, default: str | None = None) -> str:
        value = self.text(key, default)
        if value not in _DTYPES:
            raise NotSupported(f"attribute {key!r} = {value!r}")
        return _DTYPES[value]

    def ints(self, key: str, default: Sequence[int] | None = None) -> list[int]:
        return self._numbers(key, int, default)

    def floats(self, key: str, default: Sequence[float] | None = None) -> list[float]:
        return self._numbers(key, float, default)

    def integer(self, key: str, default: int | None = None) -> int:
        return self._number(key, int, default)

    def real(self, key: str, default: float | None = None) -> float:
        return self._number(key, float, default)

    def _numbers(self, key: str, kind: type[_Number], default: Sequence[_Number] | None) -> list[_Number]:
        if default is not None and key not in self.unread:
            return list(default)
        text = self.text(key)
        try:
            return [kind(item) for item in text.split(",") if item.strip()]
        except ValueError:
            raise GraphError(f"attribute {key!r} is {text!r}, expected numbers") from None

    def _number(self, key: str, kind: type[_Number], default: _Number | None) -> _Number:
        values = self._numbers(key, kind, None if default is None else [default])
        if len(values) != 1:
            raise GraphError(f"attribute {key!r} is {values}, expected one number")
        return values[0]


def _opset(layer: Layer) -> int:
    # Early files call their Proposal an extension.
    is_early_proposal = layer.type == "Proposal" and layer.version in ("experimental", "extension")
    if is_early_proposal or not layer.version:
        return NEWEST_OPSET
    match = re.fullmatch(r"opset([0-9]{1,3})", layer.version)
    if match is None or int(match[1]) > NEWEST_OPSET:
        raise NotSupported(f"version {layer.version!r} (supported: opset1 to opset{NEWEST_OPSET})")
    return int(match[1])


Adapter: TypeAlias = Callable[[Attributes], Build]
"""Reads a layer's attributes, and returns the function that makes the layer's outputs from its inputs."""
Adapters: TypeAlias = dict[str, Adapter]


def without_attributes(build: Build) -> Adapter:
    return lambda attributes: build
