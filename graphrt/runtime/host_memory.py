"""A workspace's part on the host: its arena, the caller's arrays, and the functions bound to them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np

from graphrt.backend.api import Blame, Buffer, Function, Run
from graphrt.errors import Error
from graphrt.memory.planner import allocate
from graphrt.op import Node
from graphrt.plan import Plan, Step
from graphrt.tensor import Array, Tensor

_NOTHING = np.empty(0, np.uint8)
"""What a buffer holds while its tensor has no memory."""


class HostMemory:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._spans = plan.arenas[None].spans
        self._arena = allocate(plan.memory.arena_bytes)
        self._buffers: dict[Tensor, Buffer] = {}
        self._views: dict[Tensor, list[tuple[Tensor, int]]] = {}
        """For each root outside the arena, the other tensors that lie in it, with their offsets."""
        graph = plan.graph
        computed = [tensor for node in graph.nodes for tensor in node.outputs]
        for tensor in (*graph.inputs.values(), *graph.constants, *computed):
            if plan.space_of(tensor) is None:
                self._buffers[tensor] = Buffer(self._home(tensor))
        self._direct = {name: root for root, name in plan.direct_outputs.items()}
        outside = [*self._views, *(tensor for views in self._views.values() for tensor, _ in views)]
        self._outside = [self._buffers[tensor] for tensor in outside]
        """The buffers that point into the caller's arrays during a run."""

    def take(self, inputs: Mapping[str, Array]) -> None:
        """Start a run: point at the caller's inputs, and at new arrays for the direct outputs."""
        graph = self._plan.graph
        if self._plan.options.debug_memory:
            for name, tensor in graph.inputs.items():
                np.copyto(self._buffers[tensor].array, inputs[name])
        else:
            for name, tensor in graph.inputs.items():
                self._point(tensor, inputs[name])
        try:
            for root in self._direct.values():
                self._point(root, np.empty(root.sizes, root.dtype))
        except (MemoryError, ValueError):
            raise Error(f"cannot allocate {root.nbytes:,} bytes for the output {root}") from None

    def hand_over(self) -> dict[str, Array]:
        """End a run, and give the outputs as arrays that are the caller's own."""
        results = {
            name: self._buffers[tensor].array if name in self._direct else self._buffers[tensor].array.copy()
            for name, tensor in self._plan.graph.outputs.items()
        }
        for buffer in self._outside:
            buffer.array = _NOTHING  # The caller's arrays must not be kept alive from here.
        return results

    def array(self, tensor: Tensor) -> Array:
        return self._buffers[tensor].array

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return self._buffers[tensor].array.shape

    def array_to_fill(self, tensor: Tensor, shape: tuple[int, ...]) -> Array:
        if not tensor.is_static:
            self._buffers[tensor].point_to(self._room(tensor, Tensor(shape, tensor.dtype)))
        return self._buffers[tensor].array

    def release(self, tensor: Tensor) -> None:
        self._buffers[tensor].array = _NOTHING

    def read_arena(self) -> Array:
        return self._arena

    def write_arena(self, contents: Array) -> None:
        if contents is not self._arena:
            self._arena[:] = contents

    def bind(self, steps: Sequence[Step]) -> Callable[[], None]:
        """One step that is not late, or several that their backend can chain."""
        runs = []
        for step in steps:
            scratch = Buffer(self._bytes(step, step.scratch_bytes))
            runs.append(self._bind_function(step, cast(Function, step.function), scratch))
        last = steps[-1]
        chain = last.owner.chain
        rooms = [None if tensor.is_static else self._room(tensor, tensor) for tensor in last.node.outputs]
        run = chain(runs) if chain and len(runs) > 1 else runs[0]
        return partial(self._execute, last, run, rooms)

    def bind_late(self, step: Step, sized: Node) -> Callable[[], None]:
        """A late step, for the shapes that `sized` has."""
        if step.is_alias:
            return partial(self._point_view, step.node, sized.outputs[0].sizes)
        function = cast(Function, step.configure(sized))
        scratch = Buffer(_NOTHING)
        run = self._bind_function(step, function, scratch)

        # The scratch and the outputs may be on the heap, so they are taken for each run.
        def run_late() -> None:
            rooms = [
                None if tensor.is_static else self._room(tensor, real)
                for tensor, real in zip(step.node.outputs, sized.outputs)
            ]
            scratch.point_to(self._bytes(step, function.scratch_bytes))
            self._execute(step, run, rooms)
            scratch.array = _NOTHING

        return run_late

    def _home(self, tensor: Tensor) -> Array:
        """Where a tensor lies, as far as that is known before a run. One outside the arena is noted in `_views`."""
        root, offset = self._plan.aliases.root(tensor)
        if root.value is not None:
            return _view(root.value, offset, tensor) if tensor.is_static else _NOTHING
        if root not in self._spans:
            views = self._views.setdefault(root, [])
            if tensor is not root and tensor.is_static:
                views.append((tensor, offset))
        elif tensor.is_static:
            return _view(self._arena, self._spans[tensor][0], tensor)
        return _NOTHING

    def _point(self, root: Tensor, array: Array) -> None:
        self._buffers[root].point_to(array)
        for tensor, offset in self._views[root]:
            self._buffers[tensor].point_to(_view(array, offset, tensor))

    def _point_view(self, view: Node, shape: tuple[int, ...]) -> None:
        source = self._buffers[view.operands[0]].array
        self._buffers[view.outputs[0]].point_to(source.reshape(shape))

    def _bytes(self, owner: Tensor | Step, size: int) -> Array:
        """The owner's part of the arena, or heap memory if `size` does not fit there."""
        start, stop = self._spans.get(owner, (0, 0))
        return self._arena[start : start + size] if size <= stop - start else allocate(size)

    def _room(self, tensor: Tensor, sized: Tensor) -> Array:
        """Memory for the plan's `tensor`, in the shape of `sized`."""
        return _view(self._bytes(tensor, sized.nbytes), 0, sized)

    def _bind_function(self, step: Step, function: Function, scratch: Buffer) -> Run:
        inputs = [self._buffers[tensor] if tensor else None for tensor in step.node.inputs]
        outputs = [self._buffers[tensor] for tensor in step.node.outputs]
        with Blame(step.node, step.backend):
            return function.bind(inputs, outputs, scratch)

    def _execute(self, step: Step, run: Run, rooms: Sequence[Array | None]) -> None:
        """Run a step. `rooms` has the memory for each output whose shape the plan does not know."""
        buffers = [self._buffers[tensor] for tensor in step.node.outputs]
        for buffer, room in zip(buffers, rooms):
            if room is not None:
                buffer.point_to(room)
        with Blame(step.node, step.backend):
            results = run()
        for buffer, room, result in zip(buffers, rooms, results or ()):
            if room is not None:
                buffer.point_to(result)
            elif result is not buffer.array:
                np.copyto(buffer.array, result)


def _view(memory: Array, offset: int, tensor: Tensor) -> Array:
    return np.ndarray(tensor.room, tensor.dtype, memory, offset)
