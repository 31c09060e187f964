"""The errors a user can cause. Each names its cause and, where there is one, its place."""

from collections.abc import Iterable
from typing import Self

_NAMES_BESIDE_A_GUESS = 6
_NAMES_SHOWN = 24


class Error(Exception):
    """The base of every error that graphrt raises on purpose."""

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.place = place

    def at(self, place: str | None) -> Self:
        """Give the error a place, unless code nearer to the cause already has."""
        self.place = self.place or place
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message, self.place)

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class GraphError(Error):
    """A graph, node or attribute is wrong."""


class FileError(Error):
    """A file is missing, damaged, or not what it should be."""


class InputError(Error):
    """The data given to a run is wrong."""


class BackendError(Error):
    """A backend is missing, refuses a node or misbehaves."""


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """The message for a name that is not among the `known` ones, with the likeliest fix."""
    from difflib import get_close_matches

    names = [str(option) for option in known]
    by_lower_case = {option.lower(): option for option in names}
    message = f"unknown {kind} {name!r}"
    if close := get_close_matches(str(name).lower(), by_lower_case, n=1):
        message += f"; did you mean {by_lower_case[close[0]]!r}?"
        return f"{message} (known: {', '.join(names)})" if 1 < len(names) <= _NAMES_BESIDE_A_GUESS else message
    if not names:
        return f"{message}; there are none"
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"{message}; expected one of {', '.join(names[:_NAMES_SHOWN])}{more}"
