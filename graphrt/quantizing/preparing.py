"""Gets a float graph ready: norms, scales and Pads go into its layers, whose weights can then be rounded."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from graphrt import limits, ops
from graphrt.backend.registry import FALLBACK, Preference
from graphrt.errors import GraphError
from graphrt.folding import fold, no_subgraphs
from graphrt.formats.parameters import Parameter, Parameters
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.dequantized import Dequantized
from graphrt.passes.fold_affine import fold_affine
from graphrt.passes.patterns import merge_patterns
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.passes.simplify import simplify
from graphrt.plan import Options
from graphrt.quantizing.layers import Layer, find_layers, has_weights

log = logging.getLogger("graphrt")

_SMALL_BYTES = 256


class Prepared(NamedTuple):
    graph: Graph
    """It computes what the model does, for the same sizes, and has no parameter set."""
    parameters: dict[str, Parameter]
    layers: list[Layer]

    def with_defaults(self, part: Graph) -> Graph:
        """A graph made from this one, as it runs."""
        return Parameters(self.parameters, self.graph, None).apply(part, {})


@limits.counting_constants()
def prepare(whole: Graph, needed: Graph, parameters: Mapping[str, Parameter], place: str | None) -> Prepared:
    """`needed` is the part of the `whole` graph that is to be written."""
    declared = Parameters(parameters, whole, place)
    graph = rewrite(needed)
    bound = _bound_nodes(graph, {target for name in parameters for target in declared.bindings(name, graph)})
    graph = _folded(graph, bound)
    _refuse_quantized(graph, place)
    layers = find_layers(graph, bound)
    if not layers:
        raise GraphError("has no Conv, ConvTranspose, Gemm or MatMul with constant weights to quantise", place)
    kept = {name: replace(parameter, sets=declared.bindings(name, graph)) for name, parameter in parameters.items()}
    return Prepared(graph, kept, layers)


def _bound_nodes(graph: Graph, targets: Collection[str]) -> set[str]:
    """Those of which a parameter sets an attribute, or a constant that they read."""
    constants = {graph.tensors[target] for target in targets if target in graph.tensors} & set(graph.constants)
    readers = {name for node, name in graph.node_names.items() if not constants.isdisjoint(node.operands)}
    return readers | {target.rpartition(".")[0] for target in targets if target not in graph.tensors}


def _folded(graph: Graph, bound: Collection[str]) -> Graph:
    """As the scheduler starts, but nothing that depends on a size or a parameter is folded, and no constant grows."""
    preference = Preference(FALLBACK, fallback=False)
    options = Options(1, no_subgraphs, optimize=True, reuse_memory=True, debug_memory=False)

    def fold_constant(node: Node, read_once: ReadOnce) -> Replacement:
        has_subgraph = any(isinstance(value, Graph) for value in node.op.attributes.values())
        if node.name in bound or has_subgraph or any(x.value is None for x in node.operands):
            return None
        given = sum(x.nbytes for x in node.operands)
        stays_small = all(y.is_static and y.nbytes <= max(given, _SMALL_BYTES) for y in node.outputs)
        may_be_weights = isinstance(node.op, ops.DequantizeLinear | ops.Cast)
        return fold(node, preference, options) if (stays_small or may_be_weights) and preference.owner(node) else None

    def may_merge(first: Node, second: Node) -> bool:
        return first.name not in bound and second.name not in bound

    graph = simplify(rewrite(graph, fold_constant))
    return fold_affine(merge_patterns(graph, may_merge), may_merge)


def _refuse_quantized(graph: Graph, place: str | None) -> None:
    """A model of which only the weights are 8-bit can still gain speed."""
    rounded = [node for node in graph.nodes if has_weights(node) and isinstance(node.operands[1], Dequantized)]
    if not rounded:
        return
    inputs = Graph({str(at): node.operands[0] for at, node in enumerate(rounded)})
    if any(isinstance(node.op, ops.QuantizeLinear) for node in inputs.nodes):
        raise GraphError("is quantised already; give the float model that it was made from", place)
    log.warning("The model's weights are 8-bit already, so it will not get much smaller")
