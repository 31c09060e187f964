"""The debug mode of the memory manager: dead bytes read as NaN, and a stray write is an error."""

from collections.abc import Callable

import numpy as np

from graphrt.errors import BackendError
from graphrt.plan import Plan, Step
from graphrt.tensor import Array

POISON = 0xFF
"""As float32 this is a NaN, and as an integer -1."""


class Poisoner:
    def __init__(self, plan: Plan, arena: Array) -> None:
        self._plan = plan
        self._arena = arena
        self._needed_after: dict[Step, list[tuple[int, int]]] = {}
        needed = set(plan.graph.outputs.values())
        for step in reversed(plan.schedule):
            self._needed_after[step] = [plan.spans[tensor] for tensor in needed if tensor in plan.spans]
            needed = (needed - set(step.node.outputs)) | set(step.node.operands)

    def reset(self) -> None:
        self._arena[:] = POISON

    def watch(self, step: Step, run: Callable[[], object]) -> None:
        """Run a step, check that it wrote only what is its own, and poison all that is no longer needed."""
        before = self._arena.copy()
        run()
        changed = before != self._arena
        for owner in (*step.node.outputs, step):
            start, stop = self._plan.spans.get(owner, (0, 0))
            changed[start:stop] = False
        if changed.any():
            raise BackendError(
                f"backend {step.backend!r} wrote outside its outputs and scratch, at arena byte {changed.argmax()}",
                step.node.place,
            )
        dead = np.ones(len(self._arena), bool)
        for start, stop in self._needed_after[step]:
            dead[start:stop] = False
        self._arena[dead] = POISON
