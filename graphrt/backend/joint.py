"""Lets a built-in backend do slow work, such as compiling, for all of a plan's functions at once."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graphrt.backend.api import Function


class JointFunction(Function):
    """One that is configured outside a plan, to fold a constant or for a late step, must finish itself in `bind`."""

    @staticmethod
    @abstractmethod
    def finish_all(functions: Sequence[Any]) -> None:
        """Called with those of a new plan that share this method."""


def finish_together(functions: Iterable[object]) -> None:
    """`functions` are those of a new plan's steps."""
    groups: dict[Callable[[Sequence[Any]], None], list[JointFunction]] = {}
    for function in functions:
        if isinstance(function, JointFunction):
            groups.setdefault(function.finish_all, []).append(function)
    for finish_all, group in groups.items():
        finish_all(group)
