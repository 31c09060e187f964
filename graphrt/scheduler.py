"""From a graph and input shapes to a plan: drop dead nodes, fold, run passes, assign backends, add transfers, lower."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

from graphrt import limits
from graphrt.backend.api import Backend, Pass
from graphrt.backend.joint import finish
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
from graphrt.transfers import Maker, with_transfers


class NodeAssignment(NamedTuple):
    name: str
    op: str
    backend: str | None
    """None if the node is computed once, when the plan is made."""
    outputs: dict[str, str]
    refusals: dict[str, str]


class Scheduler:
    @limits.counting_constants()
    def __init__(self, graph: Graph, preference: Preference, options: Options) -> None:
        self._preference = preference
        self._options = options
        # What holds for any shape is done once, so that plans for different shapes share their weights.
        self.graph = self._fold(rewrite(graph), {})
        backends = *preference.backends, *preference.on_host.backends
        kinds = {type(node.op) for node in self.graph.nodes}
        known = {kind for kind in kinds if any(kind in backend.functions for backend in backends)}
        for node in self.graph.nodes:
            if type(node.op) not in known:
                preference.assign(node)  # Raises now what planning would raise later.

    @collecting_later()
    @limits.counting_constants()
    def plan(self, shapes: Mapping[str, tuple[int, ...]]) -> Plan:
        sized: dict[Tensor, Tensor] = {}
        for name, shape in shapes.items():
            declared = self.graph.inputs[name]
            if not declared.is_static:
                sized[declared] = Input(name, shape, declared.dtype)
        graph = Graph(self._fold(self.graph, sized).outputs)
        if self._options.optimize:
            graph = self._specialise(graph)
        makers = {}
        for node in graph.nodes:
            backend, factory, _ = self._preference.assign(node)
            makers[node] = Maker(backend, factory)
        may_alias = self._options.optimize and self._options.reuse_memory
        placement = with_transfers(graph, makers, lambda node: may_alias and is_view(node))
        aliases = Aliases()
        schedule = []
        for node, name in placement.graph.node_names.items():
            is_alias = may_alias and aliases.absorb(node)
            if not is_alias or is_late(node):
                schedule.append(Step(name, node, placement.makers[node], self._options, is_alias=is_alias))
        plan = Plan(placement, schedule, aliases, self._options)
        finish(step.function or step.at_capacity for step in plan.steps)
        return plan

    def assignments(self, graph: Graph) -> list[NodeAssignment]:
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

    def _fold(self, graph: Graph, substitutes: Mapping[Tensor, Tensor]) -> Graph:
        if not self._options.optimize:
            return rewrite(graph, None, substitutes)
        graph = simplify(rewrite(graph, self._fold_constant, substitutes))
        return fold_affine(merge_patterns(graph, self._same_owner), self._same_owner)

    def _same_owner(self, first: Node, second: Node) -> bool:
        owner = self._preference.owner(first)
        return owner is not None and owner is self._preference.owner(second)

    def _owns(self, backend: Backend, node: Node) -> bool:
        return self._preference.owner(node) is backend

    def _specialise(self, graph: Graph) -> Graph:
        """Let each backend rewrite the nodes that are its own."""
        for backend in self._preference.backends:
            is_mine = cache(partial(self._owns, backend))  # Passes share the nodes that they leave alone.
            for backend_pass in backend.passes:
                rewritten = self._run_pass(backend, backend_pass, graph, is_mine)
                if rewritten is not graph:
                    graph = simplify(rewritten)
        return rewrite(rewrite(graph, self._fold_constant), self._drop_idle_transpose)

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
        view = reshape_for_transpose(node, read_once)
        return view if isinstance(view, Tensor) and view.node and self._preference.owner(view.node) else None

    def _fold_constant(self, node: Node, read_once: ReadOnce) -> Replacement:
        return fold(node, self._preference, self._options)
