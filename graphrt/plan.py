"""A plan: the steps for one set of input shapes, and where each tensor lies. It never changes once made."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphrt import limits
from graphrt.backend.api import Blame, Compile, Context, Function
from graphrt.backend.device import DeviceFunction, MemorySpace
from graphrt.backend.registry import Assignment
from graphrt.errors import GraphError
from graphrt.lazy import cached_attribute
from graphrt.memory.planner import ALIGNMENT, Block, MemoryUse, place
from graphrt.memory.verifier import Access, verify
from graphrt.op import Node
from graphrt.tensor import Tensor
from graphrt.transfers import PlacedGraph, Transfer

_LARGEST_HINT = 64 << 20
"""Capacities multiply, and can be far beyond any real size. A tensor whose bound is over this uses the heap."""


@dataclass(frozen=True)
class Options:
    """The arguments of `graphrt.compile`, which explains them. `compile` is for the graphs in an If or a Loop."""

    threads: int
    compile: Compile
    optimize: bool = True
    reuse_memory: bool = True
    debug_memory: bool = False


def is_late(node: Node) -> bool:
    """Whether the node must wait for a run to be configured, because its shapes depend on the data."""
    for role, tensor in zip(node.roles, node.inputs):
        if tensor is None:
            continue
        if not tensor.is_static or (role in node.op.value_inputs and tensor.value is None):
            return True
    return False


def is_view(node: Node) -> bool:
    """Whether the output can be the first input's bytes under another shape, as Reshape's can."""
    offsets = node.op.part_offsets(node.operands)
    # The readers of a static output are bound once, but the input of a late node moves.
    return offsets is not None and len(offsets) == 1 and not (node.outputs[0].is_static and is_late(node))


def _reserved_bytes(tensor: Tensor) -> int:
    return tensor.nbytes if tensor.is_static or tensor.nbytes <= _LARGEST_HINT else 0


class Step:
    """A node given to a backend.

    Two kinds have no function. An alias's output is a view of its input, and a transfer is done by a device's queue.
    """

    def __init__(
        self, name: str, node: Node, assignment: Assignment, options: Options, *, is_alias: bool = False
    ) -> None:
        self.name = name
        self.node = node
        self.owner = assignment.backend
        self.is_alias = is_alias
        self.is_transfer = isinstance(node.op, Transfer)
        self.is_late = is_late(node)
        self._factory = None if is_alias else assignment.factory
        self._context = Context(self.owner.name, options.threads, options.compile, self.owner.memory)
        self.function = self.configure(node) if self._factory and not self.is_late else None

    @property
    def op(self) -> str:
        return self.node.op.label

    @property
    def backend(self) -> str:
        return self._context.backend

    @property
    def remark(self) -> str:
        """What the backend has to say about how it runs this node."""
        remark = None if self.is_transfer else self.owner.remark
        with Blame(self.node, self.backend):
            return (remark(self.node) if remark else None) or ""

    def configure(self, node: Node) -> Function | DeviceFunction:
        """`node` is the step's own, or for a late step the same with all its inputs' sizes known."""
        assert self._factory is not None
        function = self._factory.create(node, self._context)
        limits.check("arena_bytes", function.scratch_bytes, "it needs {} bytes of scratch", node.place)
        return function

    @cached_attribute
    def at_capacity(self) -> Function | DeviceFunction | None:
        """For a late step, its function for inputs of the largest size that is expected, if there can be one.

        It never runs. It tells how much scratch to reserve, and which kernels to compile with the plan.
        """
        if self.function or not self._factory:
            return None
        if any(_reserved_bytes(tensor) < tensor.nbytes for tensor in (*self.node.operands, *self.node.outputs)):
            return None
        try:
            inputs = [x if x is None or x.is_static else Tensor(x.room, x.dtype) for x in self.node.inputs]
            node = self.node.with_inputs(inputs)
            return None if is_late(node) else self.configure(node)
        except GraphError:  # Capacities need not fit together as real sizes do.
            return None

    @property
    def scratch_bytes(self) -> int:
        function = self.function or self.at_capacity
        return function.scratch_bytes if function else 0


class Aliases:
    """Which tensors lie inside which. Following the links from any tensor ends at a root, which owns the bytes."""

    def __init__(self) -> None:
        self._inside: dict[Tensor, tuple[Tensor, int]] = {}
        self.parts: dict[Tensor, Sequence[Tensor]] = {}
        """For the output of each absorbed node, the inputs whose bytes it is."""

    def root(self, tensor: Tensor) -> tuple[Tensor, int]:
        """With the tensor's offset in it, in bytes."""
        offset = 0
        while tensor in self._inside:
            tensor, shift = self._inside[tensor]
            offset += shift
        return tensor, offset

    def fills_root(self, tensor: Tensor) -> bool:
        return tensor.is_static and tensor.nbytes == self.root(tensor)[0].nbytes

    def absorb(self, node: Node) -> bool:
        """Make the node's output share its inputs' bytes, if that leaves the node nothing to do."""
        offsets = node.op.part_offsets(node.operands)
        if offsets is None:
            return False
        output = node.outputs[0]
        parts = node.operands[: len(offsets)]
        if is_view(node):
            self._inside[output] = self.root(parts[0])
        elif is_late(node):
            return False
        else:
            # A Concat: its parts move into the output, so each must be a whole buffer of ours, and there only once.
            roots = [self.root(part)[0] for part in parts]
            movable = all(root.node and self.fills_root(part) for root, part in zip(roots, parts))
            if not movable or len(set(roots)) < len(roots):
                return False
            for root, offset in zip(roots, offsets):
                self._inside[root] = output, offset
        self.parts[output] = parts
        return True


class Arena(NamedTuple):
    """The one allocation that a run needs in a memory space."""

    backend: str
    """The name of the backend whose device it is on. It is empty for the host."""
    use: MemoryUse
    spans: dict[Hashable, tuple[int, int]]
    """Start and stop of each tensor there, and under a step, of its scratch."""
    blocks: dict[Tensor | Step, Block]
    """Those of `spans` that own their bytes, with their lives."""


class Plan:
    """`steps` is what executes on each run. `memory` is what that takes on the host, and `spaces` on each device.

    Inputs stay in the caller's arrays, and outputs of a known shape are written straight into new ones. All else,
    scratch included, lies in the arena of its memory space.
    """

    def __init__(self, placed: PlacedGraph, schedule: Sequence[Step], aliases: Aliases, options: Options) -> None:
        self.graph = placed.graph
        self.schedule = tuple(schedule)
        """The steps, with the aliases among them whose shapes must be found during a run."""
        self.steps = tuple(step for step in schedule if not step.is_alias)
        self.aliases = aliases
        self.options = options
        self._device_tensors = placed.spaces
        # The debug mode watches the arena, so there it holds the inputs and outputs too.
        self.direct_outputs = {} if options.debug_memory else self._find_direct_outputs()
        """Roots that are made anew for each run and handed over as the named output."""
        self._blocks = self._find_blocks()
        for at, step in enumerate(self.schedule):
            self._choose_in_place(at, step)
        self.arenas: dict[MemorySpace | None, Arena] = {None: self._place(None, backend="")}
        """The host's is under None."""
        for step in self.steps:
            if step.owner.memory not in self.arenas:
                self.arenas[step.owner.memory] = self._place(step.owner.memory, step.backend)
        self.memory = self.arenas[None].use
        self.spaces = {arena.backend: arena.use for space, arena in self.arenas.items() if space is not None}
        needed = self.arena_bytes + sum(tensor.nbytes for tensor in self.direct_outputs)
        limits.check("arena_bytes", needed, "a run needs {} bytes")
        self._verify()

    @property
    def arena_bytes(self) -> int:
        """Of all spaces together."""
        return sum(arena.use.arena_bytes for arena in self.arenas.values())

    def space_of(self, holder: Tensor | Step) -> MemorySpace | None:
        """Where a tensor, or a step's scratch, lies. None is the host."""
        return holder.owner.memory if isinstance(holder, Step) else self._device_tensors.get(holder)

    def _find_direct_outputs(self) -> dict[Tensor, str]:
        """Any other output is copied: an input, a constant, a part of a tensor, or a second name for one of these."""
        direct: dict[Tensor, str] = {}
        for name, tensor in self.graph.outputs.items():
            root = self.aliases.root(tensor)[0]
            if root.node and self.aliases.fills_root(tensor):
                direct.setdefault(root, name)
        return direct

    def _find_blocks(self) -> dict[Tensor | Step, Block]:
        """A block lives from the step that first writes any of it to the last that touches it."""
        blocks: dict[Tensor | Step, Block] = {}
        if self.options.debug_memory:
            blocks |= {x: Block(x.nbytes, 0, len(self.schedule)) for x in self.graph.inputs.values()}
        for at, step in enumerate(self.schedule):
            for tensor in step.node.outputs:
                root = self.aliases.root(tensor)[0]
                if root.node and root not in self.direct_outputs and root not in blocks:
                    blocks[root] = Block(_reserved_bytes(root), at, at)
            if step.scratch_bytes:
                blocks[step] = Block(step.scratch_bytes, at, at)
        touched = [[*step.node.operands, *step.node.outputs] for step in self.schedule]
        touched.append(list(self.graph.outputs.values()))  # They are read after the last step.
        for at, tensors in enumerate(touched):
            for tensor in tensors:
                if block := blocks.get(self.aliases.root(tensor)[0]):
                    block.last = max(block.last, at)
        return blocks

    def _place(self, space: MemorySpace | None, backend: str) -> Arena:
        blocks = {owner: block for owner, block in self._blocks.items() if self.space_of(owner) is space}
        alignment = ALIGNMENT if space is None else space.alignment
        guard = ALIGNMENT if self.options.debug_memory else 0
        offsets, use = place(list(blocks.values()), reuse=self.options.reuse_memory, guard=guard, alignment=alignment)
        spans: dict[Hashable, tuple[int, int]] = {
            owner: (offsets[block], offsets[block] + block.size) for owner, block in blocks.items()
        }
        for tensor in (tensor for node in self.graph.nodes for tensor in node.outputs):
            root, offset = self.aliases.root(tensor)
            if root in blocks:
                start = offsets[blocks[root]] + offset
                size = _reserved_bytes(self._viewed(tensor))
                spans[tensor] = (start, start + size)
        return Arena(backend, use, spans, blocks)

    def _viewed(self, tensor: Tensor) -> Tensor:
        """The tensor whose bytes a view of unknown shape stands for."""
        while not tensor.is_static and tensor in self.aliases.parts:
            tensor = self.aliases.parts[tensor][0]
        return tensor

    def _choose_in_place(self, at: int, step: Step) -> None:
        """Let the step's output take the bytes of an input that dies here, if its function allows that."""
        output = step.node.outputs[0]
        block = self._blocks.get(self.aliases.root(output)[0])
        if step.function is None or block is None or not self.aliases.fills_root(output):
            return
        if block.first != at:
            return  # It is a Concat's, whose other parts are empty and came earlier.
        may_overwrite: dict[Tensor, bool] = {}  # By root: every input that lies in it must allow that.
        for position, tensor in enumerate(step.node.inputs):
            if tensor is not None:
                root = self.aliases.root(tensor)[0]
                is_safe = position in step.function.in_place and self.aliases.fills_root(tensor)
                may_overwrite[root] = is_safe and may_overwrite.get(root, True)
        for root, is_safe in may_overwrite.items():
            dying = self._blocks.get(root)
            if not is_safe or dying is None or dying is block:
                continue
            if dying.last == at and dying.size == block.size and self.space_of(root) is self.space_of(output):
                block.takes_over = dying
                return

    def _verify(self) -> None:
        accesses = [Access("inputs", [], list(self.graph.inputs.values()))]
        for step in self.schedule:
            inputs = step.node.inputs
            offered = [inputs[at] for at in step.function.in_place if at < len(inputs)] if step.function else []
            writes = [] if step.is_alias else [*step.node.outputs, step]  # A step stands for its scratch.
            accesses.append(Access(step.name, step.node.operands, writes, offered))
        accesses.append(Access("outputs", list(self.graph.outputs.values()), []))
        for arena in self.arenas.values():
            verify(accesses, arena.spans, self.aliases.parts, arena.use.arena_bytes)
