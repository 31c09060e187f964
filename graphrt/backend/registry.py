"""Finds backends through entry points, and gives each node to the first that accepts it."""

import functools
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import NamedTuple

from graphrt.backend.api import Backend, Factory
from graphrt.errors import BackendError, unknown
from graphrt.op import Node

ENTRY_POINT_GROUP = "graphrt.backends"
FALLBACK = "numpy"


@functools.cache
def find_backend(name: str) -> Backend:
    """Import the backend of this name, and no other."""
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        raise BackendError(unknown("backend", name, sorted(installed.names)))
    entry = installed[name]
    try:
        backend = entry.load()
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise BackendError(f"backend {name!r} ({entry.value}) failed to load: {reason}") from error
    if not isinstance(backend, Backend):
        raise BackendError(f"backend {name!r}: {entry.value} is a {type(backend).__name__}, expected a Backend")
    return backend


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
