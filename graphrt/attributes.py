"""Reads attribute declarations from type annotations, and checks values against them.

    group: Annotated[int, AtLeast(1), "channels are split into this many groups"] = 1

That field of an op gives an attribute its name, its kind, a rule, its text in the manual, and its default.
"""

from __future__ import annotations

import numbers
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from graphrt.adjustable import Adjustable
from graphrt.errors import GraphError, unknown

REQUIRED: Any = object()
_NUMBER = int | float | np.integer | np.floating
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Rule:
    """A condition on a number (each number of a list), or with `on_list` on the list itself."""

    text: str
    holds: Callable[[Any], bool]
    on_list: bool = False


def AtLeast(bound: float) -> Rule:
    return Rule(f">= {bound}", lambda value: value >= bound)


def Above(bound: float) -> Rule:
    # Kernels compute in float32, where a tiny positive number is 0.
    return Rule(f"> {bound}", lambda value: bool(np.float32(value) > bound))


def AtMost(bound: float) -> Rule:
    return Rule(f"<= {bound}", lambda value: value <= bound)


def Length(*lengths: int) -> Rule:
    return Rule(f"of length {' or '.join(map(str, lengths))}", lambda values: len(values) in lengths, on_list=True)


NotEmpty = Rule("not empty", lambda values: len(values) > 0, on_list=True)


@dataclass(frozen=True)
class Since:
    """Marks an attribute that a released op gained. Backends for an earlier API know nothing of it."""

    api_version: int


@dataclass(frozen=True)
class ByDialect:
    usual: object
    exceptions: Mapping[str, object]


def by_dialect(usual: object, **exceptions: object) -> Any:
    """A default that differs in some dialects."""
    return ByDialect(usual, exceptions)


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Any
    """The annotation's type, without its `| None`."""
    optional: bool
    """Whether it may be None."""
    rules: tuple[Rule, ...]
    doc: str
    default: Any
    api_version: int = 1
    _defaults: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    def default_in(self, dialect: object) -> Any:
        if isinstance(self.default, ByDialect):
            return self.default.exceptions.get(str(dialect), self.default.usual)
        return self.default

    def read_default(self, dialect: object) -> Any:
        """Read once for each dialect, as most attributes of most ops are left out."""
        if dialect not in self._defaults:
            if (default := self.default_in(dialect)) is REQUIRED:
                raise GraphError(f"attribute {self.name!r} is required")
            self._defaults[dialect] = self.read(default)
        return self._defaults[dialect]

    def read(self, value: object) -> Any:
        """`value` in its one canonical form: plain Python numbers, and tuples for lists."""
        if value is None and self.optional:
            return None
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if get_origin(self.kind) is not Sequence:
            return self._read_one(value, self.kind, value)
        if not isinstance(value, list | tuple | range):
            raise self._wrong(value, "a list")
        for rule in self.rules:
            if rule.on_list and not rule.holds(value):
                raise self._wrong(value, f"a list that is {rule.text}")
        item_kind = get_args(self.kind)[0]
        return tuple([self._read_one(item, item_kind, value) for item in value])

    def _read_one(self, item: Any, kind: Any, whole: object) -> Any:
        """`whole` is the attribute's value, of which `item` may be one entry."""
        if kind is int or kind is float:
            return self._read_number(item, kind, whole)
        if get_origin(kind) is Literal:
            options = get_args(kind)
            if not isinstance(item, str | int) or item not in options:
                raise GraphError(unknown(self.name, item, [option or '""' for option in options]))
            return options[options.index(item)]
        if kind is bool:
            if not isinstance(item, numbers.Integral) or item not in (0, 1):
                raise self._wrong(whole, "true or false")
            return bool(item)
        if not isinstance(item, kind):
            raise self._wrong(whole, f"a {kind.__name__}")
        return item

    def _read_number(self, item: Any, kind: Any, whole: object) -> Any:
        is_number = isinstance(item, _NUMBER) and not isinstance(item, bool)
        if not (is_number and abs(item) <= _FLOAT32_MAX):
            raise self._wrong(whole, "a finite number" if kind is float else "a whole number")
        if kind is int and (item != int(item) or not -(2**63) <= item < 2**63):
            raise self._wrong(whole, "a whole number of at most 64 bits")
        for rule in self.rules:
            if not rule.on_list and not rule.holds(item):
                subject = "a value" if item is whole else "each value"
                conditions = " and ".join(each.text for each in self.rules if not each.on_list)
                raise self._wrong(whole, f"{subject} {conditions}")
        return item if kind is float and isinstance(item, Adjustable) else kind(item)

    def _wrong(self, value: object, expected: str) -> GraphError:
        shown = list(value) if isinstance(value, tuple) else value
        return GraphError(f"attribute {self.name!r} is {shown!r:.200}, expected {expected}")


def declared_attributes(cls: type) -> dict[str, Attribute]:
    """The annotated fields of `cls` and its bases, `dialect` first because other defaults depend on it."""
    attributes = {
        name: _declared(name, annotation, default=getattr(cls, name, REQUIRED))
        for name, annotation in get_type_hints(cls, include_extras=True).items()
        if get_origin(annotation) is not ClassVar
    }
    if "dialect" in attributes:
        return {"dialect": attributes["dialect"]} | attributes
    return attributes


def _declared(name: str, annotation: Any, default: object) -> Attribute:
    kind, *notes = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    optional = get_origin(kind) in (Union, types.UnionType)
    return Attribute(
        name=name,
        kind=get_args(kind)[0] if optional else kind,
        optional=optional,
        rules=tuple(note for note in notes if isinstance(note, Rule)),
        doc=" ".join(note for note in notes if isinstance(note, str)),
        default=default,
        api_version=next((note.api_version for note in notes if isinstance(note, Since)), 1),
    )


def read_attributes(declared: Mapping[str, Attribute], given: Mapping[str, object]) -> dict[str, Any]:
    """A checked value for every declared attribute."""
    for name in given:
        if name not in declared:
            raise GraphError(unknown("attribute", name, declared))
    values: dict[str, Any] = {}
    for name, attribute in declared.items():
        values[name] = attribute.read(given[name]) if name in given else attribute.read_default(values.get("dialect"))
    return values
