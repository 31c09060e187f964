"""A plan's arenas with its functions bound to them. One run uses a workspace at a time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from graphrt.backend.api import Blame
from graphrt.backend.device import MemorySpace
from graphrt.errors import Error, InputError
from graphrt.lazy import cached_attribute
from graphrt.op import Node
from graphrt.plan import Plan, Step
from graphrt.runtime.adjusting import NotAdjustable, adjustable_keys, adjusted
from graphrt.runtime.device_memory import DeviceMemory
from graphrt.runtime.host_memory import HostMemory
from graphrt.runtime.poison import Poisoner
from graphrt.tensor import Array, Constant, Tensor, frozen
from graphrt.transfers import Upload

_BINDINGS_PER_LATE_STEP = 16

_Run = Callable[[], object]
_Watch = Callable[[Step, _Run], None]


class Workspace:
    def __init__(self, plan: Plan, watch: _Watch | None = None) -> None:
        """With `watch`, steps are not joined, and it is called to run each to its end."""
        # The runs refer to the memory. Were they part of it, the cycle would keep a dropped arena alive.
        self._memory = _Memory(plan)
        self._plan = plan
        self._poisoner = Poisoner(plan, self._memory.spaces) if plan.options.debug_memory else None
        if watch is None and self._poisoner:
            watch = self._poisoner.watch
        self._runs = self._memory.bind_each(watch) if watch else self._memory.bind_joined()

    def run(self, inputs: Mapping[str, Array], attributes: Mapping[str, float] | None = None) -> dict[str, Array]:
        """`attributes` has this run's values for `Adjustable` ones, by their keys."""
        if attributes and not attributes.keys() <= self._adjustable_keys:
            raise NotAdjustable
        self._memory.attributes = attributes or {}
        if self._poisoner:
            self._poisoner.reset()
        self._memory.host.take(inputs)
        for run in self._adjustable_runs if attributes else self._runs:
            run()
        return self._memory.host.hand_over()

    @cached_attribute
    def _adjustable_keys(self) -> set[str]:
        return {key for step in self._plan.steps for key in adjustable_keys(step.node.op)}

    @cached_attribute
    def _adjustable_runs(self) -> list[_Run]:
        """A second set on the same memory, so that the usual runs stay joined."""
        return self._memory.bind_joined({step for step in self._plan.steps if adjustable_keys(step.node.op)})


class _Memory:
    """All of a workspace's spaces, and what goes on between them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.host = HostMemory(plan)
        self._devices = {space: DeviceMemory(plan, space) for space in plan.arenas if space is not None}
        self.spaces: dict[MemorySpace | None, HostMemory | DeviceMemory] = {None: self.host}
        self.spaces.update(self._devices.items())
        self._last_reader = {tensor: step for step in plan.schedule for tensor in step.node.operands}
        self.attributes: Mapping[str, float] = {}
        """This run's values for `Adjustable` ones."""

    def bind_joined(self, adjustable: Collection[Step] = ()) -> list[_Run]:
        """As few runs as the backends can chain the steps into.

        The `adjustable` steps are configured during a run, as late ones are.
        """
        groups: list[list[Step]] = []
        previous = None
        for step in self._plan.schedule:
            if previous and _can_chain(previous, step) and previous not in adjustable and step not in adjustable:
                groups[-1].append(step)
            else:
                groups.append([step])
            previous = step
        runs: list[_Run] = []
        for group in groups:
            if group[0] in adjustable:
                runs.append(partial(self._run_late, group[0], {}, is_adjustable=True))
            else:
                runs.append(self._bind(group))
        # A device's failure is to show in the run that caused it.
        return [*runs, *(device.finish for device in self._devices.values())]

    def bind_each(self, watch: _Watch) -> list[_Run]:
        return [partial(watch, step, partial(self._run_to_end, self._bind([step]))) for step in self._plan.schedule]

    def _run_to_end(self, run: _Run) -> None:
        run()
        for device in self._devices.values():
            device.finish()

    def _holding(self, tensor: Tensor) -> HostMemory | DeviceMemory:
        return self.spaces[self._plan.space_of(tensor)]

    def _bind(self, steps: Sequence[Step]) -> _Run:
        step = steps[-1]
        if step.is_transfer:
            return partial(self._transfer, step)
        if step.is_late:
            return partial(self._run_late, step, {})
        return self._holding(step.node.outputs[0]).bind(steps)

    def _transfer(self, step: Step) -> None:
        (source,) = step.node.operands
        (target,) = step.node.outputs
        assert step.owner.memory is not None
        device = self._devices[step.owner.memory]
        with Blame(step.node, step.backend):
            if isinstance(step.node.op, Upload):
                device.upload(self.host.array(source), target)
            else:
                device.download(source, self.host.array_to_fill(target, device.shape(source)))
        self._release_inputs(step)

    def _run_late(self, step: Step, bindings: dict[object, _Run], *, is_adjustable: bool = False) -> None:
        """Infer, configure and bind a step for the shapes and attributes that this run has brought.

        `bindings` is the step's own cache of those, by all that can differ from run to run.
        """
        planned = step.node
        key: tuple[object, ...] = tuple(
            (self._shape(tensor), self.host.array(tensor).tobytes() if role in planned.op.value_inputs else None)
            for role, tensor in zip(planned.roles, planned.inputs)
            if tensor is not None
        )
        if is_adjustable:
            key += tuple(self.attributes.items())
        if key not in bindings:
            if len(bindings) == _BINDINGS_PER_LATE_STEP:
                oldest = next(iter(bindings))
                del bindings[oldest]
            sized = self._sized(planned)
            if is_adjustable:
                sized = Node(adjusted(sized.op, self.attributes), sized.inputs, sized.site)
            bindings[key] = self._holding(planned.outputs[0]).bind_late(step, sized)
        bindings[key]()
        self._release_inputs(step)

    def _shape(self, tensor: Tensor) -> tuple[int, ...]:
        return self._holding(tensor).shape(tensor)

    def _sized(self, node: Node) -> Node:
        """The node as it is for this run's inputs."""
        inputs = list(node.inputs)
        for position, (role, tensor) in enumerate(zip(node.roles, node.inputs)):
            if tensor is not None and tensor.value is None:
                sized: Tensor
                if role in node.op.value_inputs:
                    sized = Constant(frozen(self.host.array(tensor).copy()), tensor.dtype)
                else:
                    sized = Tensor(self._shape(tensor), tensor.dtype)
                sized.name = tensor.name
                inputs[position] = sized
        try:
            return node.with_inputs(inputs)
        except Error as error:
            raise InputError(error.message, error.place) from None

    def _release_inputs(self, step: Step) -> None:
        """A tensor of unknown shape may be outside the arena, and is let go by its last reader."""
        for tensor in step.node.operands:
            is_last_use = not tensor.is_static and self._last_reader[tensor] is step
            if is_last_use and tensor not in self._plan.graph.outputs.values():
                self._holding(tensor).release(tensor)


def _can_chain(previous: Step, step: Step) -> bool:
    """A late step needs Python before it, and a step with an output of unknown shape needs Python after it."""
    if previous.is_late or step.is_late or not all(tensor.is_static for tensor in previous.node.outputs):
        return False
    return step.owner.chain is not None and step.owner is previous.owner
