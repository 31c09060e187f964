"""A compiled graph: a cache of plans, and a pool of workspaces for each."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar
from weakref import WeakSet

from numpy.typing import ArrayLike

from graphrt.backend.api import Backend, BackendUnusable
from graphrt.backend.registry import Preference
from graphrt.errors import Error, InputError, unknown
from graphrt.garbage import collecting_later
from graphrt.graph import Graph
from graphrt.passes.cut import cut, with_shapes
from graphrt.passes.score_steps import check_score_steps
from graphrt.plan import Options, Plan
from graphrt.runtime.cores import available_cores
from graphrt.runtime.feeds import as_array, as_shapes, resolve_shapes
from graphrt.runtime.workspace import Workspace
from graphrt.scheduler import NodeAssignment, Scheduler
from graphrt.tensor import Array

_PLANS_KEPT = 8
_OUTPUT_CHOICES_KEPT = 4
"""Each choice of `outputs` in `run` is a model of its own."""
_ARENA_BYTES_KEPT = 256 << 20
_MOST_THREADS = 1024

_Result = TypeVar("_Result")


class _CachedPlan(NamedTuple):
    plan: Plan
    idle: list[Workspace]
    """Its workspaces that no run is using."""


class Model:
    """Made by `compile`. Any number of threads may run it at once."""

    def __init__(self, graph: Graph, preference: Preference, options: Options, *, is_lazy: bool = False) -> None:
        """Unless it `is_lazy`, it plans at once if all the inputs have a shape to plan for."""
        self.graph = graph
        self.threads = options.threads
        self._options = options
        self._preference, self._scheduler = _usable_scheduler(graph, preference, options)
        self._needed_inputs = Graph(graph.outputs).inputs.keys()
        self._plans: OrderedDict[object, _CachedPlan] = OrderedDict()
        """By the inputs' shapes, with the one that was used last at the end."""
        self._planning = threading.Lock()
        _models.add(self)
        self._compile_again = functools.partial(compile, graph)

        # It does not refer to `self`, since the cycle would keep a dropped model's arenas alive.
        @functools.lru_cache(_OUTPUT_CHOICES_KEPT)
        def model_for_outputs(names: tuple[str, ...]) -> Model:
            return Model(cut(graph, outputs=names), preference, options, is_lazy=True)

        self._model_for_outputs = model_for_outputs
        if not is_lazy and all(tensor.is_static or tensor.default for tensor in graph.inputs.values()):
            self.plan()

    def run(self, inputs: Mapping[str, ArrayLike], outputs: Sequence[str] | None = None) -> dict[str, Array]:
        """The outputs by name, as arrays that are the caller's own.

        outputs: any of the graph's tensors to return instead, even those that are otherwise fused away.
        """
        if outputs is not None:
            names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
            return self._model_for_outputs(names).run(inputs)
        return self._run_adjusted(inputs, {})

    def _run_adjusted(self, inputs: Mapping[str, ArrayLike], attributes: Mapping[str, float]) -> dict[str, Array]:
        """`attributes` has this run's values for `Adjustable` ones, by their keys. It may raise NotAdjustable."""
        declared = self.graph.inputs
        if type(inputs) is not dict and not isinstance(inputs, Mapping):  # The first test is the quicker.
            raise InputError(f"run takes a mapping with the inputs {list(declared)}, got a {type(inputs).__name__}")
        arrays = {}
        for name, given in inputs.items():
            if name not in declared:
                raise InputError(unknown("input", name, declared))
            arrays[name] = as_array(declared[name], given)
        if not self._needed_inputs <= arrays.keys():
            missing = [f"{name!r} ({declared[name]})" for name in self._needed_inputs if name not in arrays]
            raise InputError(f"missing input {', '.join(missing)}")
        return self._with_fallback(lambda: self._run_arrays(arrays, attributes))

    def _run_arrays(self, arrays: Mapping[str, Array], attributes: Mapping[str, float]) -> dict[str, Array]:
        plan, idle = self._cached_plan({name: array.shape for name, array in arrays.items()})
        try:  # A list's `pop` and `append` need no lock.
            workspace = idle.pop()
        except IndexError:
            workspace = Workspace(plan)
        results = workspace.run(arrays, attributes)
        idle.append(workspace)  # After an error it is dropped instead, in whatever state that left it.
        return results

    def __reduce__(self) -> tuple[object, ...]:
        """As the call that made it. Plans and kernels belong to one machine."""
        return self._compile_again, ()

    def plan(self, shapes: Mapping[str, Sequence[int]] | None = None) -> Plan:
        """The plan for these input shapes; an input that is left out takes its default shape."""
        return self._with_fallback(lambda: self._cached_plan(as_shapes(shapes))).plan

    def assignments(self, shapes: Mapping[str, Sequence[int]] | None = None) -> list[NodeAssignment]:
        """For each of the graph's own nodes, before any is fused: its backend, and why earlier ones refused it."""
        sized = with_shapes(self.graph, self._resolved(as_shapes(shapes)))
        return self._with_fallback(lambda: self._scheduler.assignments(sized))

    def _with_fallback(self, action: Callable[[], _Result]) -> _Result:
        """If a backend turns out unusable, starts again without it. Its passes have shaped the plans, so they go."""
        while True:
            tried = self._preference
            try:
                return action()
            except BackendUnusable as failure:
                remaining = tried.without(failure)
                with self._planning:
                    if self._preference is tried:  # Otherwise another thread has met the failure first.
                        preference, self._scheduler = _usable_scheduler(self.graph, remaining, self._options)
                        self._plans.clear()
                        self._preference = preference

    def _resolved(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
        """A shape for each needed input. That of any other is checked if it is given, and then left out."""
        needed = self._needed_inputs
        to_check = {name: tensor for name, tensor in self.graph.inputs.items() if name in needed or name in shapes}
        return {name: shape for name, shape in resolve_shapes(to_check, shapes).items() if name in needed}

    def _cached_plan(self, shapes: Mapping[str, tuple[int, ...]]) -> _CachedPlan:
        declared = self.graph.inputs
        key = tuple(map(shapes.get, declared))
        with self._planning:
            # Shapes that are just those of a plan were checked when it was made, so the usual run skips all this.
            if key not in self._plans or not shapes.keys() <= declared.keys():
                resolved = self._resolved(shapes)
                key = tuple(map(resolved.get, declared))
                if key not in self._plans:
                    self._plans[key] = _CachedPlan(self._scheduler.plan(resolved), idle=[])
                    self._trim_plans()
            self._plans.move_to_end(key)
            return self._plans[key]

    def _largest_arena(self) -> int:
        """In bytes, of the plans that it has."""
        with self._planning:
            return max((plan.arena_bytes for plan, _ in self._plans.values()), default=0)

    def _trim_plans(self) -> None:
        """Older plans lose their workspaces first: those are soon made again, and together could take gigabytes."""
        if len(self._plans) > _PLANS_KEPT:
            self._plans.popitem(last=False)
        total = 0
        for plan, idle in reversed(self._plans.values()):
            total += plan.arena_bytes
            if total > _ARENA_BYTES_KEPT:
                idle.clear()


def _usable_scheduler(graph: Graph, preference: Preference, options: Options) -> tuple[Preference, Scheduler]:
    """A scheduler folds constants as it is made, and a backend may prove unusable even then."""
    try:
        return preference, Scheduler(graph, preference, options)
    except BackendUnusable as failure:
        return _usable_scheduler(graph, preference.without(failure), options)


_models: WeakSet[Model] = WeakSet()


def _unlock_in_child() -> None:
    """Another thread may have been planning at the fork, and does not exist in the child."""
    for model in _models:
        model._planning = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


@collecting_later()
def compile(
    graph: Graph,
    backend: str | Backend | Sequence[str | Backend] = "numba",
    *,
    threads: int | None = None,
    fallback: bool = True,
    optimize: bool = True,
    reuse_memory: bool = True,
    debug_memory: bool = False,
) -> Model:
    """Make a graph ready to run.

    backend: a name, or several in order of preference.
    threads: how many threads a run may use; by default, one for each core that affinity and a CPU quota allow.
    fallback: give a node that no chosen backend accepts to `numpy`, and go on without a backend that cannot work
        on this machine; if false, both are errors.
    optimize: fold and fuse; if false, every node runs as its own step.
    reuse_memory: if false, every tensor has bytes of its own.
    debug_memory: poison dead bytes and check each step for stray writes. Slow.
    """
    if not isinstance(graph, Graph):
        raise Error(f"compile takes a Graph, got a {type(graph).__name__}; graphrt.load reads one from a file")
    switches = {"fallback": fallback, "optimize": optimize, "reuse_memory": reuse_memory, "debug_memory": debug_memory}
    compile_again = functools.partial(compile, graph, backend, threads=threads, **switches)
    if threads is None:
        threads = available_cores()
    elif not isinstance(threads, int) or isinstance(threads, bool) or not 1 <= threads <= _MOST_THREADS:
        raise Error(f"threads is {threads!r}, expected a whole number from 1 to {_MOST_THREADS}")
    check_score_steps(graph)
    preference = Preference(backend, fallback)
    # The graph in an If or a Loop is a model of its own, which all plans share.
    compile_inner = functools.cache(lambda inner: Model(inner, preference, options).run)
    options: Options = Options(threads, compile_inner, optimize, reuse_memory, debug_memory)
    model = Model(graph, preference, options)
    model._compile_again = compile_again
    return model
