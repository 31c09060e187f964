"""The debug mode of the memory manager: dead bytes read as NaN, and a stray write is an error."""

from collections.abc import Callable, Mapping

import numpy as np

from graphrt.backend.device import MemorySpace
from graphrt.errors import BackendError
from graphrt.plan import Plan, Step
from graphrt.runtime.device_memory import DeviceMemory
from graphrt.runtime.host_memory import HostMemory
from graphrt.tensor import Array, Tensor

POISON = 0xFF
"""As float32 this is a NaN, and as an integer -1."""


class Poisoner:
    def __init__(self, plan: Plan, memories: Mapping[MemorySpace | None, HostMemory | DeviceMemory]) -> None:
        self._plan = plan
        self._memories = memories
        self._needed_after: dict[Step, set[Tensor]] = {}
        needed = set(plan.graph.outputs.values())
        for step in reversed(plan.schedule):
            self._needed_after[step] = needed
            needed = (needed - set(step.node.outputs)) | set(step.node.operands)

    def reset(self) -> None:
        for space, memory in self._memories.items():
            memory.write_arena(np.full(self._plan.arenas[space].use.arena_bytes, POISON, np.uint8))

    def watch(self, step: Step, run: Callable[[], object]) -> None:
        """Run a step, check that it wrote only what is its own, and poison all that is no longer needed."""
        touched = {self._plan.space_of(tensor) for tensor in (*step.node.operands, *step.node.outputs)}
        before = {space: self._memories[space].read_arena().copy() for space in touched}
        run()
        for space in touched:
            contents = self._memories[space].read_arena()
            self._check_writes(step, space, changed=before[space] != contents)
            contents[self._dead_after(step, space)] = POISON
            self._memories[space].write_arena(contents)

    def _check_writes(self, step: Step, space: MemorySpace | None, changed: Array) -> None:
        spans = self._plan.arenas[space].spans
        for owner in (*step.node.outputs, step):
            start, stop = spans.get(owner, (0, 0))
            changed[start:stop] = False
        if changed.any():
            raise BackendError(
                f"backend {step.backend!r} wrote outside its outputs and scratch, at arena byte {changed.argmax()}",
                step.node.place,
            )

    def _dead_after(self, step: Step, space: MemorySpace | None) -> Array:
        arena = self._plan.arenas[space]
        dead = np.ones(arena.use.arena_bytes, bool)
        for tensor in self._needed_after[step]:
            start, stop = arena.spans.get(tensor, (0, 0))
            dead[start:stop] = False
        return dead
