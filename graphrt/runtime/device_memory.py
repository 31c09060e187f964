"""A workspace's part on one device: its arena, its queue, and the functions bound to them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from graphrt.backend.api import Blame
from graphrt.backend.device import DeviceBuffer, DeviceFunction, DeviceRun, MemorySpace
from graphrt.errors import BackendError
from graphrt.op import Node
from graphrt.plan import Plan, Step
from graphrt.tensor import Array, Tensor, fits
from graphrt.transfers import needs_bytes

_BYTE = np.dtype(np.uint8)


class DeviceMemory:
    def __init__(self, plan: Plan, space: MemorySpace) -> None:
        arena = plan.arenas[space]
        self._space = space
        self._aliases = plan.aliases
        self._spans = arena.spans
        self._blame = Blame(None, arena.backend)
        with self._blame:
            self._queue = space.open_queue()
            self._arena = self._allocate(arena.use.arena_bytes)
        self._found: dict[Tensor, DeviceBuffer] = {}
        """Where the tensors whose shapes depend on the data lie in this run."""

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return tensor.sizes if tensor.is_static else self._found[tensor].shape

    def upload(self, array: Array, tensor: Tensor) -> None:
        if not tensor.is_static:
            self._found[tensor] = self._room(tensor, Tensor(array.shape, array.dtype))
        if array.size:
            self._queue.upload(array, self._buffer(tensor))

    def download(self, tensor: Tensor, array: Array) -> None:
        if array.size:
            self._queue.download(self._buffer(tensor), array)

    def finish(self) -> None:
        with self._blame:
            self._queue.finish()

    def release(self, tensor: Tensor) -> None:
        self._found.pop(tensor, None)

    def read_arena(self) -> Array:
        contents = np.empty(self._arena.shape, _BYTE)
        if contents.size:
            with self._blame:
                self._queue.download(self._arena, contents)
        return contents

    def write_arena(self, contents: Array) -> None:
        if contents.size:
            with self._blame:
                self._queue.upload(contents, self._arena)

    def bind(self, steps: Sequence[Step]) -> Callable[[], None]:
        (step,) = steps
        return self._bind_function(step, step.node, cast(DeviceFunction, step.function))

    def bind_late(self, step: Step, sized: Node) -> Callable[[], None]:
        """A late step, for the shapes that `sized` has. Its tensors may lie elsewhere each time, so each run binds."""
        if step.is_alias:
            return partial(self._point_view, step.node, sized.outputs[0].sizes)
        function = cast(DeviceFunction, step.configure(sized))
        return lambda: self._bind_function(step, sized, function)()

    def _allocate(self, size: int) -> DeviceBuffer:
        return DeviceBuffer(self._space.allocate(max(size, 1)), 0, (size,), _BYTE)

    def _buffer(self, tensor: Tensor) -> DeviceBuffer:
        if not tensor.is_static:
            return self._found[tensor]
        root = self._aliases.root(tensor)[0]
        if root.value is not None:
            return replace(self._space.constant(self._queue, root), shape=tensor.sizes)
        return self._room(tensor, tensor)

    def _bytes(self, owner: Tensor | Step, size: int) -> DeviceBuffer:
        """The owner's part of the arena, or memory of its own if `size` does not fit there."""
        start, stop = self._spans.get(owner, (0, 0))
        return DeviceBuffer(self._arena.handle, start, (size,), _BYTE) if size <= stop - start else self._allocate(size)

    def _room(self, tensor: Tensor, sized: Tensor) -> DeviceBuffer:
        return replace(self._bytes(tensor, sized.nbytes), shape=sized.room, dtype=sized.dtype)

    def _point_view(self, view: Node, shape: tuple[int, ...]) -> None:
        self._found[view.outputs[0]] = replace(self._buffer(view.operands[0]), shape=shape)

    def _bind_function(self, step: Step, sized: Node, function: DeviceFunction) -> Callable[[], None]:
        node = step.node
        with Blame(node, step.backend):
            inputs: list[DeviceBuffer | None] = []
            for position, (role, tensor) in enumerate(zip(node.roles, node.inputs)):
                is_read = position not in function.unread and needs_bytes(node, role)
                inputs.append(self._buffer(tensor) if tensor is not None and is_read else None)
            outputs = [self._room(tensor, real) for tensor, real in zip(node.outputs, sized.outputs)]
            scratch = self._bytes(step, function.scratch_bytes)
            run = function.bind(inputs, outputs, scratch, self._queue)
        # The scratch goes along, so that it lives as long as the run even if it is outside the arena.
        return partial(self._execute, step, sized, run, outputs, scratch)

    def _execute(
        self, step: Step, sized: Node, run: DeviceRun, outputs: Sequence[DeviceBuffer], scratch: DeviceBuffer
    ) -> None:
        with Blame(step.node, step.backend):
            results = run()
            if results is None and all(tensor.is_static for tensor in sized.outputs):
                results = outputs
            else:
                results = _checked(results, outputs, sized, step.backend)
        for tensor, result in zip(step.node.outputs, results):
            if not tensor.is_static:
                self._found[tensor] = result


def _checked(
    results: Sequence[DeviceBuffer] | None, outputs: Sequence[DeviceBuffer], node: Node, backend: str
) -> Sequence[DeviceBuffer]:
    """Nothing else would notice a wrong count before a later step reads past its input."""
    if results is None or len(results) != len(outputs):
        raise BackendError(f"backend {backend!r} must return its {len(outputs)} output(s), cut to their real shapes")
    for result, room, tensor in zip(results, outputs, node.outputs):
        is_in_place = result.handle is room.handle and result.offset == room.offset
        if is_in_place:
            is_allowed = min(result.shape, default=0) >= 0 and result.nbytes <= room.nbytes
        else:
            is_allowed = result.handle is not room.handle and not tensor.is_static
        if not (is_allowed and result.dtype == tensor.dtype and fits(result.shape, tensor.shape)):
            got = Tensor(result.shape, result.dtype)
            raise BackendError(f"backend {backend!r} returned {got}, expected {tensor} within the output's buffer")
    return results
