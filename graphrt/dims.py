"""Sizes of axes, known or not. There is no symbolic algebra: arithmetic on an unknown size gives another."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from numbers import Number
from typing import TypeAlias

from graphrt.errors import GraphError


class Unknown:
    """A named input size, or a size that depends on the data.

    `capacity` is an upper bound if one is known: a hint for the arena, never trusted.
    Two unknowns are equal only when they are certain to be: the same object, or the same name.
    """

    __slots__ = ("capacity", "name")

    def __init__(self, capacity: int | None = None, name: str | None = None) -> None:
        self.capacity = capacity
        self.name = name

    def _combine(self, other: Dim, combine: Callable[[int, int], int], neutral: int) -> Unknown:
        """The result's capacity is that of both combined. `neutral` changes nothing, so the size stays this one."""
        if other == neutral:
            return self
        if not isinstance(other, int | Unknown):
            return NotImplemented  # A tensor says why it cannot be combined with a size.
        bound = capacity(other)
        if self.capacity is None or bound is None:
            return Unknown()
        return Unknown(max(0, combine(self.capacity, bound)))

    def __add__(self, other: Dim) -> Unknown:
        return self._combine(other, operator.add, 0)

    def __mul__(self, other: Dim) -> Unknown:
        return self._combine(other, operator.mul, 1)

    def __radd__(self, other: int) -> Unknown:
        return self + other

    def __rmul__(self, other: int) -> Unknown:
        return self * other

    def __sub__(self, other: int) -> Unknown:
        return self + -other

    def __floordiv__(self, other: Dim) -> Unknown:
        if isinstance(other, int):
            return self._combine(other, operator.floordiv, 1)
        return Unknown(self.capacity) if isinstance(other, Unknown | Number) else NotImplemented

    def __rfloordiv__(self, other: int) -> Unknown:
        return Unknown(other)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Unknown) and self.name is not None and self.name == other.name)

    def __hash__(self) -> int:
        return hash(self.name or id(self))

    def __repr__(self) -> str:
        return self.name or ("?" if self.capacity is None else f"<={self.capacity}")


Dim: TypeAlias = int | Unknown
Shape: TypeAlias = tuple[Dim, ...]


def capacity(dim: Dim) -> int | None:
    return dim if isinstance(dim, int) else dim.capacity


def at_most(*bounds: Dim | None) -> Unknown:
    """A data-dependent size that exceeds none of `bounds`; None bounds nothing."""
    known = (capacity(bound) for bound in bounds if bound is not None)
    return Unknown(min((bound for bound in known if bound is not None), default=None))


def differ(a: Dim | str, b: Dim | str) -> bool:
    """Whether two sizes are certain to be different."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def is_multiple(size: Dim, factor: int) -> bool:
    """Whether it may be one, as an unknown size always may."""
    return not isinstance(size, int) or size % factor == 0


def product(dims: Iterable[Dim]) -> Dim:
    """With a 0 among them it is known to be 0, whatever the others are."""
    result: Dim = 1
    for dim in dims:
        result = 0 if 0 in (result, dim) else result * dim
    return result


def total(dims: Iterable[Dim]) -> Dim:
    result: Dim = 0
    for dim in dims:
        result = result + dim
    return result


def broadcast(*shapes: Shape) -> Shape:
    """The shape that NumPy's broadcasting gives."""
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    result: list[Dim] = []
    for along_axis in zip(*padded):
        sizes = {dim for dim in along_axis if dim != 1}
        known = [dim for dim in sizes if isinstance(dim, int)]
        if len(known) > 1:
            raise GraphError(f"shapes {' and '.join(map(show, shapes))} do not broadcast")
        if not sizes:
            result.append(1)
        elif known:  # In a run, the unknown sizes must turn out to be this one, or 1.
            result.append(known[0])
        elif len(sizes) == 1:
            result.append(sizes.pop())
        else:  # Any of several unknown sizes may be the one that is not 1.
            bounds = [bound for bound in map(capacity, sizes) if bound is not None]
            result.append(Unknown(max(bounds) if len(bounds) == len(sizes) else None))
    return tuple(result)


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} is out of range for rank {rank}; expected {-rank} to {rank - 1}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    result = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(result)) != len(result):
        raise GraphError(f"axes {list(result)} name an axis twice")
    return result


def show(shape: Sequence[Dim | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def as_identifier(text: str) -> str:
    """A tensor's name, made fit to name a variable size."""
    return re.sub(r"\W|^(?=\d)", "_", text)
