"""Finds backends through entry points, and gives each node to the first that accepts it."""

from __future__ import annotations

import functools
import logging
import textwrap
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from graphrt.backend.api import Backend, BackendUnusable, Factory
from graphrt.backend.forks import loading_code
from graphrt.errors import BackendError, Error, GraphError, unknown
from graphrt.lazy import cached_attribute
from graphrt.op import OPS, Node, Op

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

ENTRY_POINT_GROUP = "graphrt.backends"
DEFAULT = "numba"
FALLBACK = "numpy"

_LONGEST_CAUSE = 400
"""Of a warning, in characters. A compiler's message can fill pages."""

_given_up: dict[str, object] = {}
"""The backends that a warning has been given about."""


def _entry_points() -> EntryPoints:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def backend_names() -> list[str]:
    return sorted(_entry_points().names)


@functools.cache
def find_backend(name: str) -> Backend:
    """Import the backend of this name, and no other. What follows a colon is that backend's option."""
    name, colon, option = name.partition(":")
    if colon:
        with_option = find_backend(name).with_option
        if with_option is None:
            raise BackendError(f"backend {name!r} takes no option, but got {option!r}")
        return with_option(option)
    # Every start needs these two, and looking through all installed packages for them would take a tenth of it.
    entry = None if name in (DEFAULT, FALLBACK) else _entry_point(name)
    target = entry.value if entry else f"graphrt_{name}:backend"
    try:
        with loading_code:
            backend = entry.load() if entry else import_module(f"graphrt_{name}").backend
    except (Exception, SystemExit) as error:
        reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise BackendError(f"backend {name!r} ({target}) failed to load: {reason}") from error
    if not isinstance(backend, Backend):
        raise BackendError(f"backend {name!r}: {target} is a {type(backend).__name__}, expected a Backend")
    return backend


def _entry_point(name: str) -> EntryPoint:
    entries = list(_entry_points().select(name=name))
    if not entries:
        raise BackendError(unknown("backend", name, backend_names()))
    for entry in entries:
        # A plug-in that takes a built-in backend's name must not take that backend away.
        if _is_built_in(entry):
            return entry
    targets = dict.fromkeys(entry.value for entry in entries)
    if len(targets) > 1:
        raise BackendError(f"several packages have a backend {name!r}: {', '.join(targets)}")
    return entries[0]


def _is_built_in(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == "graphrt"


def plugged_in_backends() -> dict[str, Backend | BackendError]:
    """Those of other packages, or why they do not load. Importing them declares their ops."""
    found: dict[str, Backend | BackendError] = {}
    for entry in _entry_points():
        if not _is_built_in(entry):
            try:
                found[entry.name] = find_backend(entry.name)
            except BackendError as error:
                found[entry.name] = error
    return found


def find_op(name: str) -> type[Op]:
    """A built-in op, or else one that a plug-in declares."""
    if name in OPS:
        return OPS[name]
    backends = plugged_in_backends().values()  # This adds their ops to OPS.
    if name not in OPS:
        failures = "".join(f"\n  {error}" for error in backends if isinstance(error, BackendError))
        raise GraphError(unknown("op", name, sorted(OPS)) + failures)
    return OPS[name]


@functools.cache
def _why_default_is_missing() -> str | None:
    """The default backend's libraries do not exist for every machine, and the user has not asked for them."""
    try:
        find_backend(DEFAULT)
    except BackendError as error:
        cause = error.__cause__
        # One of our own errors is about a setting, which the user should correct.
        if cause is not None and not isinstance(cause, Error):
            return f"{type(cause).__name__}: {cause}"
    return None


def _warn_once(lost: str, cause: str, remaining: Sequence[Backend]) -> None:
    this_call = object()
    if _given_up.setdefault(lost, this_call) is not this_call:  # Of several threads, only one gets its own back.
        return
    successor = "NumPy, which is much slower," if remaining[0].name == FALLBACK else repr(remaining[0].name)
    cause = textwrap.shorten(cause, _LONGEST_CAUSE)
    logging.getLogger("graphrt").warning("Running on %s as backend %r cannot be used: %s", successor, lost, cause)


class Assignment(NamedTuple):
    """Who computes a node."""

    backend: Backend
    factory: Factory | None
    """None for a transfer, which the backend's queue does."""
    refusals: dict[str, str]
    """Why each backend that was asked earlier said no."""


def _as_choices(wanted: str | Backend | Sequence[str | Backend]) -> list[str | Backend]:
    choices: Sequence[str | Backend]
    if isinstance(wanted, str):
        choices = wanted.split(",")
    elif isinstance(wanted, Sequence):
        choices = wanted
    else:
        choices = [wanted]
    if not choices or not all(isinstance(choice, str | Backend) for choice in choices):
        raise BackendError(f"backend is {wanted!r}, expected a name or a non-empty list of names")
    return [choice.strip() if isinstance(choice, str) else choice for choice in choices]


class Preference:
    """Backends in the order in which they are asked. With `fallback`, the reference backend is asked last."""

    def __init__(self, wanted: str | Backend | Sequence[str | Backend], fallback: bool) -> None:
        choices = _as_choices(wanted)
        why_missing = _why_default_is_missing() if fallback and DEFAULT in choices else None
        if why_missing:
            choices = [choice for choice in choices if choice != DEFAULT]
        if fallback:
            choices.append(FALLBACK)
        found = (find_backend(choice) if isinstance(choice, str) else choice for choice in choices)
        self.backends = tuple(dict.fromkeys(found))
        self._fallback = fallback
        if why_missing:
            _warn_once(DEFAULT, why_missing, self.backends)

    @cached_attribute
    def on_host(self) -> Preference:
        """Who computes constants. The reference backend stands in for a device, even without fallback."""
        hosts = [backend for backend in self.backends if backend.memory is None]
        return Preference(hosts or FALLBACK, fallback=True) if len(hosts) < len(self.backends) else self

    def without(self, failure: BackendUnusable) -> Preference:
        """The other backends, after a warning. Raises the failure if there is no going on without that one."""
        others = [backend for backend in self.backends if backend.name != failure.backend]
        if not self._fallback or failure.backend in (None, FALLBACK) or len(others) == len(self.backends):
            raise failure
        _warn_once(str(failure.backend), failure.message, others)
        return Preference(others, fallback=True)

    def assign(self, node: Node) -> Assignment:
        """To the first backend that accepts it. If none does, the error has each one's reason."""
        refusals: dict[str, str] = {}
        for backend in self.backends:
            offer = backend.offer(node)
            if isinstance(offer, Factory):
                return Assignment(backend, offer, refusals)
            refusals[backend.name] = offer
        remark = "" if self._fallback else " (fallback is off)"
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in refusals.items())
        for name, other in plugged_in_backends().items():
            if isinstance(other, Backend) and other.name not in refusals and type(node.op) in other.functions:
                reasons += f"\n  the installed backend {name!r} has this op; name it in --backend or backend="
        raise BackendError(f"no backend accepts it{remark}{reasons}", node.place)

    def owner(self, node: Node) -> Backend | None:
        """The backend that `assign` would choose, if there is one."""
        for backend in self.backends:
            if isinstance(backend.offer(node), Factory):
                return backend
        return None
