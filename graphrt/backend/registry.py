"""Finds backends through entry points, and gives each node to the first that accepts it."""

import functools
import logging
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import NamedTuple

from graphrt.backend.api import Backend, Factory
from graphrt.errors import BackendError, Error, GraphError, unknown
from graphrt.op import OPS, Node, Op

ENTRY_POINT_GROUP = "graphrt.backends"
DEFAULT, FALLBACK = "numba", "numpy"


def backend_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


@functools.cache
def find_backend(name: str) -> Backend:
    """Import the backend of this name, and no other. What follows a colon is that backend's option."""
    name, colon, option = name.partition(":")
    if colon:
        if (with_option := find_backend(name).with_option) is None:
            raise BackendError(f"backend {name!r} takes no option, but got {option!r}")
        return with_option(option)
    entries = {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if not entries:
        raise BackendError(unknown("backend", name, backend_names()))
    if len(entries) > 1:
        # A plug-in that takes a built-in backend's name must not take that backend away.
        entries = {
            value: entry for value, entry in entries.items() if entry.dist and entry.dist.name == "graphrt"
        } or entries
    if len(entries) > 1:
        raise BackendError(f"several packages have a backend {name!r}: {', '.join(entries)}")
    ((value, entry),) = entries.items()
    try:
        backend = entry.load()
    except (Exception, SystemExit) as error:
        reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise BackendError(f"backend {name!r} ({value}) failed to load: {reason}") from error
    if not isinstance(backend, Backend):
        raise BackendError(f"backend {name!r}: {value} is a {type(backend).__name__}, expected a Backend")
    return backend


def plugged_in_backends() -> dict[str, Backend | BackendError]:
    """Those of other packages, or why they do not load. Importing them declares their ops."""
    found: dict[str, Backend | BackendError] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if not (entry.dist and entry.dist.name == "graphrt"):
            try:
                found[entry.name] = find_backend(entry.name)
            except BackendError as error:
                found[entry.name] = error
    return found


def find_op(name: str) -> type[Op]:
    backends = [] if name in OPS else plugged_in_backends().values()
    if name not in OPS:
        failures = "".join(f"\n  {error}" for error in backends if isinstance(error, BackendError))
        raise GraphError(unknown("op", name, sorted(OPS)) + failures)
    return OPS[name]


@functools.cache
def _lacks_numba() -> bool:
    try:
        find_backend(DEFAULT)
    except BackendError as error:
        if isinstance(error.__cause__, ImportError):
            logging.getLogger("graphrt").warning(
                "Running on NumPy, which is much slower, as Numba is not available: %s", error.__cause__
            )
            return True
    return False


class Assignment(NamedTuple):
    backend: Backend
    factory: Factory
    refusals: dict[str, str]
    """Why each backend that was asked earlier said no."""


class Preference:
    """Backends in the order in which they are asked."""

    def __init__(self, wanted: str | Backend | Sequence[str | Backend], fallback: bool) -> None:
        choices = wanted.split(",") if isinstance(wanted, str) else wanted if isinstance(wanted, Sequence) else [wanted]
        if not choices or not all(isinstance(choice, str | Backend) for choice in choices):
            raise BackendError(f"backend is {wanted!r}, expected a name or a non-empty list of names")
        choices = [*choices, FALLBACK] if fallback else choices
        if fallback and DEFAULT in choices and _lacks_numba():
            choices = [choice for choice in choices if choice != DEFAULT]
        found = (find_backend(choice.strip()) if isinstance(choice, str) else choice for choice in choices)
        self.backends = tuple(dict.fromkeys(found))
        self._fallback = fallback

    def assign(self, node: Node) -> Assignment:
        refusals: dict[str, str] = {}
        for backend in self.backends:
            offer = backend.offer(node)
            if isinstance(offer, Factory):
                return Assignment(backend, offer, refusals)
            refusals[backend.name] = offer
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in refusals.items())
        raise BackendError(
            f"no backend accepts it{'' if self._fallback else ' (fallback is off)'}{reasons}", node.place
        )

    def owner(self, node: Node) -> Backend | None:
        return next((backend for backend in self.backends if isinstance(backend.offer(node), Factory)), None)
