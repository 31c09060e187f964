"""From a graph and input shapes to a plan. `Scheduler.plan` lists the stages."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

from graphrt import limits
from graphrt.backend.api import Backend, Pass
from graphrt.backend.joint import finish_together
from graphrt.backend.registry import Preference
from graphrt.errors import BackendError, Error
from graphrt.folding import fold
from graphrt.garbage import collecting_later
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.fold_affine import fold_affine
from graphrt.passes.patterns import merge_patterns
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.passes.simplify import reshape_for_transpose, simplify
from graphrt.plan import Aliases, Options, Plan, Step, is_late, is_view
from graphrt.tensor import Input, Tensor
from graphrt.transfers import with_transfers


class NodeAssignment(NamedTuple):
    """A row of `Model.assignments`."""

    name: str
    op: str
    backend: str | None
    """None if the node is computed once, when the plan is made."""
    outputs: dict[str, str]
    """Each one's dtype and shape, by its name."""
    refusals: dict[str, str]


class Scheduler:
    @limits.counting_constants()
    def __init__(self, graph: Graph, preference: Preference, options: Options) -> None:
        self._preference = preference
        self._options = options
        # What holds for any shape is done once, so that plans for different shapes share their weights.
        self.graph = self._optimise(rewrite(graph), {})
        self._refuse_unknown_ops()

    @collecting_later()
    @limits.counting_constants()
    def plan(self, shapes: Mapping[str, tuple[int, ...]]) -> Plan:
        graph = self._for_shapes(shapes)
        if self._options.optimize:
            graph = self._run_backend_passes(graph)
        plan = self._lower(graph)
        finish_together(step.function or step.at_capacity for step in plan.steps)
        return plan

    def assignments(self, graph: Graph) -> list[NodeAssignment]:
        """Constants are folded on the way, since a backend may take a node only if some input is one."""
        found = []
        originals = {name: node for node, name in graph.node_names.items()}

        def note(node: Node, read_once: ReadOnce) -> Replacement:
            names = [graph.tensor_names[tensor] for tensor in originals[node.name].outputs]
            outputs = dict(zip(names, map(str, node.outputs)))
            folded = self._fold_constant(node, read_once) if self._options.optimize else None
            if folded is None:
                backend, _, refusals = self._preference.assign(node)
                found.append(NodeAssignment(node.name, node.op.op_name, backend.name, outputs, refusals))
            else:
                found.append(NodeAssignment(node.name, node.op.op_name, None, outputs, {}))
            return folded

        rewrite(graph, note)
        return found

    def _refuse_unknown_ops(self) -> None:
        """An op that no backend has at all is an error of `compile`, though the first plan may come much later."""
        backends = *self._preference.backends, *self._preference.on_host.backends
        kinds = {type(node.op) for node in self.graph.nodes}
        known = {kind for kind in kinds if any(kind in backend.functions for backend in backends)}
        for node in self.graph.nodes:
            if type(node.op) not in known:
                self._preference.assign(node)  # It raises, with each backend's reason.

    def _for_shapes(self, shapes: Mapping[str, tuple[int, ...]]) -> Graph:
        """With the sizes known, more can be folded. The inputs that are then not needed drop out."""
        sized: dict[Tensor, Tensor] = {}
        for name, shape in shapes.items():
            declared = self.graph.inputs[name]
            if not declared.is_static:
                sized[declared] = Input(name, shape, declared.dtype)
        return Graph(self._optimise(self.graph, sized).outputs)

    def _optimise(self, graph: Graph, substitutes: Mapping[Tensor, Tensor]) -> Graph:
        """The core's own passes, which help every backend."""
        if not self._options.optimize:
            return rewrite(graph, substitutes=substitutes)
        graph = rewrite(graph, self._fold_constant, substitutes)
        graph = simplify(graph)
        graph = merge_patterns(graph, self._same_owner)
        return fold_affine(graph, self._same_owner)

    def _lower(self, graph: Graph) -> Plan:
        """Give each node a backend, add the transfers, and make a step of each node that has work to do."""
        assignments = {node: self._preference.assign(node) for node in graph.nodes}
        may_alias = self._options.optimize and self._options.reuse_memory
        placed = with_transfers(graph, assignments, lambda node: may_alias and is_view(node))
        aliases = Aliases()
        schedule = []
        for node, name in placed.graph.node_names.items():
            is_alias = may_alias and aliases.absorb(node)
            if not is_alias or is_late(node):  # A late alias has its shape to find in each run.
                schedule.append(Step(name, node, placed.assignments[node], self._options, is_alias=is_alias))
        return Plan(placed, schedule, aliases, self._options)

    def _same_owner(self, first: Node, second: Node) -> bool:
        owner = self._preference.owner(first)
        return owner is not None and owner is self._preference.owner(second)

    def _owns(self, backend: Backend, node: Node) -> bool:
        return self._preference.owner(node) is backend

    def _run_backend_passes(self, graph: Graph) -> Graph:
        """Let each backend rewrite the nodes that are its own."""
        for backend in self._preference.backends:
            is_mine = cache(partial(self._owns, backend))  # Passes share the nodes that they leave alone.
            for backend_pass in backend.passes:
                rewritten = self._run_pass(backend, backend_pass, graph, is_mine)
                if rewritten is not graph:
                    graph = simplify(rewritten)
        graph = rewrite(graph, self._fold_constant)  # The passes may have put nodes on constants.
        return rewrite(graph, self._drop_idle_transpose)

    def _run_pass(self, backend: Backend, backend_pass: Pass, graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
        culprit = f"a pass of backend {backend.name!r}"
        try:
            rewritten = backend_pass(graph, is_mine)
        except Error:
            raise
        except Exception as error:
            raise BackendError(f"{culprit} failed with {type(error).__name__}: {error}") from error
        if not isinstance(rewritten, Graph) or list(rewritten.outputs) != list(graph.outputs):
            raise BackendError(f"{culprit} did not return a graph with the same outputs")
        return rewritten

    def _drop_idle_transpose(self, node: Node, read_once: ReadOnce) -> Replacement:
        view = reshape_for_transpose(node)
        return view if view and view.node and self._preference.owner(view.node) else None

    def _fold_constant(self, node: Node, read_once: ReadOnce) -> Replacement:
        return fold(node, self._preference, self._options)
