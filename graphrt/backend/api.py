"""What a backend is: a table from each op to factories, and passes.

A factory *validates* a node, and *configures* it for its shapes, which gives a function. Each workspace *binds* that
function to its own buffers, which gives a *run*: a callable with no arguments.
"""

from __future__ import annotations

import ctypes
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from graphrt.backend.device import DeviceFunction, MemorySpace
from graphrt.backend.forks import loading_code
from graphrt.errors import BackendError, Error
from graphrt.graph import Graph
from graphrt.op import Node, Op
from graphrt.tensor import Array

API_VERSION = 2
"""Goes up when the API gains something. A backend for an earlier version keeps working."""

log = logging.getLogger("graphrt.backend")
_word_at = ctypes.c_size_t.from_address


def data_address(array: Array) -> int:
    """NumPy's ABI has the data pointer first in the object. `array.ctypes.data` takes ten times as long."""
    return _word_at(id(array) + object.__basicsize__).value


class Buffer:
    """Where a tensor lies during a run: a C-contiguous array, which may be another one in the next run.

    Python code reads `array` when it runs. Native code reads the array's address from the int64 at `pointer`.
    """

    __slots__ = ("_address", "array", "pointer")

    def __init__(self, array: Array) -> None:
        self._address = ctypes.c_int64()
        self.pointer = ctypes.addressof(self._address)
        self.point_to(array)

    def point_to(self, array: Array) -> None:
        self.array = array
        self._address.value = data_address(array)


Run: TypeAlias = Callable[[], Sequence[Array] | None]
"""Fills the output buffers and returns None.

If an output's shape depends on the data, it returns all the outputs instead: trimmed views of the buffers, which
have room for the declared capacity, or new arrays.
"""


class Function(ABC):
    """A node configured for its shapes. Threads share it, so what changes in a run belongs to `bind`'s result."""

    scratch_bytes: int = 0
    in_place: Sequence[int] = ()
    """Positions of the inputs whose memory the first output may take."""
    kernel: str = ""
    flops: int = 0
    """With `kernel`, what `graphrt profile` shows."""

    @abstractmethod
    def bind(self, inputs: Sequence[Buffer | None], outputs: Sequence[Buffer], scratch: Buffer) -> Run: ...


Compile: TypeAlias = Callable[[Graph], Callable[[Mapping[str, Array]], dict[str, Array]]]


@dataclass(frozen=True)
class Context:
    """What a factory may know besides the node."""

    backend: str
    threads: int
    compile: Compile
    """Makes a graph that is a node's attribute ready to run, with the model's backends and options."""
    memory: MemorySpace | None = None
    """The backend's own, if it has one."""


Validate: TypeAlias = Callable[[Node], str | None]
"""Gives the reason for refusing a node, or None. Sizes that depend on the data are still Unknown."""


@dataclass(frozen=True)
class Factory:
    """Both accepts nodes and makes their functions, so that the two cannot disagree."""

    configure: Callable[[Node, Context], Function | DeviceFunction]
    validate: Validate | None = None

    def create(self, node: Node, context: Context) -> Function | DeviceFunction:
        with Blame(node, context.backend):
            function = self.configure(node, context)
            is_on_device = context.memory is not None
            if isinstance(function, DeviceFunction) != is_on_device:
                raise BackendError(
                    f"backend {context.backend!r} made a {type(function).__name__}; a backend with `memory` makes "
                    "a DeviceFunction for each node, and one without makes a Function"
                )
        log.info(
            "Instantiated %s: %s on %s, %s -> %s, %d scratch bytes",
            node.name,
            node.op.op_name,
            context.backend,
            node.operands,
            list(node.outputs),
            function.scratch_bytes,
        )
        return function


FunctionTable: TypeAlias = Mapping[type[Op], Factory | Sequence[Factory]]


class LazyFunctions(FunctionTable):
    """A built-in backend's table, in parts that take time to import. Each is loaded when those before it lack an op."""

    def __init__(self, *loaders: Callable[[], FunctionTable]) -> None:
        self._loaders = loaders
        self._loaded: dict[int, FunctionTable] = {}

    def _parts(self) -> Iterator[FunctionTable]:
        for position, load in enumerate(self._loaders):
            if position not in self._loaded:
                with loading_code:
                    self._loaded[position] = load()
            yield self._loaded[position]

    def __getitem__(self, op: type[Op]) -> Factory | Sequence[Factory]:
        for part in self._parts():
            if op in part:
                return part[op]
        raise KeyError(op)

    def __iter__(self) -> Iterator[type[Op]]:
        counts = Counter(op for part in self._parts() for op in part)
        if repeated := [op.__name__ for op, count in counts.items() if count > 1]:
            raise BackendError(f"two parts have functions for {', '.join(repeated)}, and only the first is asked")
        return iter(counts)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    # A plug-in may build its table from a built-in one, as from a dict.
    def copy(self) -> dict[type[Op], Factory | Sequence[Factory]]:
        return dict(self)

    def __or__(self, other: FunctionTable) -> FunctionTable:
        return {**self, **other}

    def __ror__(self, other: FunctionTable) -> FunctionTable:
        return {**other, **self}


Pass: TypeAlias = Callable[[Graph, Callable[[Node], bool]], Graph]
"""Rewrites a graph for one backend. The second argument tells whether a node is that backend's to rewrite."""


@dataclass(frozen=True, eq=False)
class Backend:
    """A table from op to factories, tried in order.

    `memory` is the memory of the device that its functions work in, if that is not the host's.
    `chain` may join the runs of consecutive steps into one, which returns what the last of them would.
    `warm_up` does ahead of time whatever would slow a first run.
    `with_option` gives the backend for a name such as `mine:option`.
    `samples` gives further `graphrt.testing.Sample`s to check it on, as for an op of its own.
    `remark` gives what `inspect` and `profile` say beside a step, such as why a faster kernel does not serve it.
    `api_version` is the version of this API that it was written for.
    """

    name: str
    functions: FunctionTable
    passes: Sequence[Pass] = field(default=(), kw_only=True)
    memory: MemorySpace | None = field(default=None, kw_only=True)
    chain: Callable[[Sequence[Run]], Run] | None = field(default=None, kw_only=True)
    warm_up: Callable[[], None] | None = field(default=None, kw_only=True)
    with_option: Callable[[str], Backend] | None = field(default=None, kw_only=True)
    samples: Callable[[], Iterable[Any]] | None = field(default=None, kw_only=True)
    remark: Callable[[Node], str | None] | None = field(default=None, kw_only=True)
    api_version: int = field(default=1, kw_only=True)

    def __new__(cls, *args: Any, api_version: int = 1, **kwargs: Any) -> Self:
        # Before `__init__`, which would trip over a later version's arguments.
        if api_version not in range(1, API_VERSION + 1):
            name = args[0] if args else kwargs.get("name")
            raise BackendError(
                f"backend {name!r} is written for version {api_version!r} of the backend API, but this graphrt has "
                f"version {API_VERSION}; install versions of the two that go together"
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if self.memory is not None and not isinstance(self.memory, MemorySpace):
            raise BackendError(f"backend {self.name!r}: its memory is {self.memory!r}, expected a MemorySpace")
        if self.memory is not None and self.chain is not None:
            raise BackendError(f"backend {self.name!r} has `memory`, so it takes no `chain`: its queue joins the steps")
        if not isinstance(self.functions, LazyFunctions):  # Checking such a table would load all of it.
            self._check_functions()

    def _check_functions(self) -> None:
        for op in self.functions:
            if not (isinstance(op, type) and issubclass(op, Op)):
                raise BackendError(f"backend {self.name!r}: {op!r} is not an op class such as ops.BoxClip")
            if not all(isinstance(factory, Factory) for factory in self._factories(op)):
                raise BackendError(f"backend {self.name!r}: {op.__name__} needs a factory, such as from_numpy(f)")

    def _factories(self, op: type[Op]) -> Sequence[Factory]:
        entry = self.functions.get(op, ())
        return entry if isinstance(entry, Sequence) else [entry]

    def offer(self, node: Node) -> Factory | str:
        """The first factory that accepts `node`, or why none does."""
        factories = self._factories(type(node.op))
        if factories and (attribute := self._unknown_attribute(node.op)):
            return f"is written for version {self.api_version} of the backend API, which has no {attribute!r}"
        reasons = []
        for factory in factories:
            with Blame(node, self.name):
                reason = factory.validate and factory.validate(node)
            if not reason:
                return factory
            reasons.append(str(reason))
        return "; ".join(reasons) or f"has no function for {node.op.op_name}"

    def _unknown_attribute(self, op: Op) -> str | None:
        """One that is set, and that this backend would ignore because it came later."""
        if self.api_version == API_VERSION:
            return None
        return next((name for name in op.attributes if op.declared()[name].api_version > self.api_version), None)


class BackendUnusable(BackendError):
    """A backend cannot work in this process, as when its compiler fails. With fallback, a model goes on without it."""

    backend: str | None = None
    """Its name, which `Blame` fills in."""


class Blame:
    """Within this, an exception out of a backend's code becomes an error that names the node, if there is one."""

    def __init__(self, node: Node | None, backend: str) -> None:
        self._node = node
        self._backend = backend

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        place = self._node.place if self._node else None
        if isinstance(error, BackendUnusable) and error.backend is None:
            error.backend = self._backend
        if isinstance(error, Error):
            error.at(place)
        elif isinstance(error, Exception):
            message = f"backend {self._backend!r} failed with {type(error).__name__}: {error}"
            raise BackendError(message, place) from error
