"""Writes a graph as an ONNX file of standard operators."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import with_known_shapes
from graphrt.formats.files import replacing
from graphrt.formats.onnx import schema
from graphrt.formats.onnx.expansions import EXPANSIONS, NEED_SIZES, Inexact
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.runtime.feeds import resolve_shapes
from graphrt.tensor import BOOL, Array, Constant, Tensor

_OPSET = 20
_OPSET_OF_16_BIT_QUANTISATION = 21
_IR_VERSIONS = {_OPSET: 9, _OPSET_OF_16_BIT_QUANTISATION: 10}
# Protobuf holds 2 GB, of which some is kept for the nodes.
_MOST_WEIGHT_BYTES = 2**31 - 2**24
_CODES = {name: code for code, name in schema.DTYPES.items()}

log = logging.getLogger("graphrt")


def write(graph: Graph, path: Path, metadata: Mapping[str, str]) -> None:
    data = serialised(graph, metadata)
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def serialised(graph: Graph, metadata: Mapping[str, str] | None = None) -> bytes:
    graph = _standardised(_with_needed_sizes(rewrite(graph)))
    if sum(tensor.nbytes for tensor in graph.constants) >= _MOST_WEIGHT_BYTES:
        raise GraphError("the weights are over the 2 GB that an ONNX file can hold")
    opset = _OPSET_OF_16_BIT_QUANTISATION if _quantizes_to_16_bits(graph) else _OPSET
    model = schema.Model(ir_version=_IR_VERSIONS[opset], producer_name="graphrt")
    model.opset_import.add(domain="", version=opset)
    for key, value in (metadata or {}).items():
        model.metadata_props.add(key=key, value=value)
    for name, tensor in graph.inputs.items():
        _describe(model.graph.input.add(), name, tensor)
    _fill_graph(model.graph, graph, prefix="", outer_names={})
    return bytes(model.SerializeToString())


def _quantizes_to_16_bits(graph: Graph) -> bool:
    for node in graph.nodes:
        if isinstance(node.op, ops.QuantizeLinear | ops.DequantizeLinear):
            if any(tensor.dtype.itemsize == 2 for tensor in node.operands):
                return True
        elif any(_quantizes_to_16_bits(inner) for inner in node.op.attributes.values() if isinstance(inner, Graph)):
            return True
    return False


def _with_needed_sizes(graph: Graph) -> Graph:
    """The graph at its inputs' default shapes, if a node cannot be written for sizes that are free."""
    sized = [node for node in graph.nodes if isinstance(node.op, NEED_SIZES)]
    if all(tensor.is_static for node in sized for tensor in node.operands):
        return graph
    fixed = with_known_shapes(graph, resolve_shapes(graph.inputs, {}))
    if not all(x.is_static for x in graph.inputs.values()):
        log.warning("%s needs fixed sizes, so the inputs are %s", sized[0].op.op_name, fixed.inputs)
    return fixed


def _standardised(graph: Graph) -> Graph:
    """The graph with only ONNX's operators."""

    def expand(node: Node, read_once: ReadOnce) -> Replacement:
        try:
            if type(node.op) in EXPANSIONS:
                return EXPANSIONS[type(node.op)](node.op, node)
            if node.op.is_onnx or isinstance(node.op, ops.If | ops.Loop):
                return None
            raise Inexact("ONNX has no operator that does the same")
        except Inexact as reason:
            raise GraphError(f"cannot be written as ONNX: {reason}{_offer_of_a_cut(graph, node)}", node.place) from None

    return rewrite(graph, expand)


def _offer_of_a_cut(graph: Graph, obstacle: Node) -> str:
    original = next(node for node, name in graph.node_names.items() if name == obstacle.name)
    names = [graph.tensor_names[tensor] for tensor in original.operands if tensor.node]
    return f"; to convert what comes before it, add --cut-outputs {','.join(names)}" if names else ""


def _fill_graph(proto: Any, graph: Graph, prefix: str, outer_names: Mapping[Tensor, str]) -> None:
    """A branch's inputs are tensors of the enclosing graph, with the names in `outer_names`."""
    proto.name = prefix or "graph"
    names = _tensor_names(graph, prefix, outer_names)
    for constant in _initializers(graph):
        _fill_tensor(proto.initializer.add(), constant.value, names[constant])
    for node, name in graph.node_names.items():
        _add_node(proto, node, prefix + name, names)
    for name, tensor in graph.outputs.items():
        if names[tensor] != prefix + name:
            proto.node.add(op_type="Identity", input=[names[tensor]], output=[prefix + name])
        _describe(proto.output.add(), prefix + name, tensor)


def _initializers(graph: Graph) -> list[Constant]:
    """Not what only fills a ConstantOfShape: that is an attribute, and onnxruntime warns of unused constants."""
    read = set(graph.outputs.values())
    for node in graph.nodes:
        read.update(node.operands[:1] if isinstance(node.op, ops.ConstantOfShape) else node.operands)
    return [constant for constant in graph.constants if constant in read]


def _tensor_names(graph: Graph, prefix: str, outer_names: Mapping[Tensor, str]) -> dict[Tensor, str]:
    """An output's name may be that of another tensor, which gives way."""
    names = {tensor: prefix + name for tensor, name in graph.tensor_names.items()} | dict(outer_names)
    outputs = {prefix + name: tensor for name, tensor in graph.outputs.items()}
    inputs = set(graph.inputs.values())
    for tensor, name in names.items():
        if outputs.get(name, tensor) is tensor:
            continue
        if tensor in inputs:
            raise GraphError(f"ONNX cannot have both an input and another output named {name.removeprefix(prefix)!r}")
        names[tensor] += "/inner"
    return names


def _add_node(graph: Any, node: Node, name: str, names: Mapping[Tensor, str]) -> None:
    inputs = ["" if tensor is None else names[tensor] for tensor in node.inputs]
    outputs = [names[tensor] for tensor in node.outputs]
    if isinstance(node.op, ops.Cast):
        _add_cast(graph, node.op.to, name, inputs, outputs)
        return
    proto = graph.node.add(op_type=node.op.op_name, name=name, output=outputs)
    if isinstance(node.op, ops.If):
        proto.input.append(inputs[0])
        _add_branches(proto, node.op, captured_names=inputs[1:])
    elif isinstance(node.op, ops.Loop):
        given = 2 + node.op.carried
        proto.input.extend(inputs[:given])
        _add_body(proto, node.op, captured_names=inputs[given:])
    elif isinstance(node.op, ops.ConstantOfShape):
        proto.input.append(inputs[0])
        _add_fill_value(proto, node)
    else:
        proto.input.extend(inputs)
        for key, value in node.op.attributes.items():
            _add_attribute(proto, key, value)


def _add_cast(graph: Any, dtype: str, name: str, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    if dtype != "float16":
        _add_attribute(graph.node.add(op_type="Cast", name=name, input=inputs, output=outputs), "to", _CODES[dtype])
        return
    # There and back, as graphrt holds the result in float32.
    half = [f"{name}/half"]
    _add_attribute(graph.node.add(op_type="Cast", name=name, input=inputs, output=half), "to", _CODES["float16"])
    _add_attribute(graph.node.add(op_type="Cast", input=half, output=outputs), "to", _CODES["float32"])


def _add_branches(proto: Any, op: ops.If, captured_names: Sequence[str]) -> None:
    """ONNX's branches have no inputs, and name the enclosing graph's tensors directly."""
    for key, branch in op.attributes.items():
        standard = _standardised(branch)
        target = proto.attribute.add(name=key, type=schema.GRAPH).g
        outer_names: dict[Tensor, str] = dict(zip(standard.inputs.values(), captured_names))
        _fill_graph(target, standard, prefix=f"{proto.name}/{key}/", outer_names=outer_names)


def _add_body(proto: Any, op: ops.Loop, captured_names: Sequence[str]) -> None:
    """ONNX's body is also given the condition, and names directly those tensors that it does not carry."""
    body = _standardised(op.body)
    prefix = f"{proto.name}/body/"
    target = proto.attribute.add(name="body", type=schema.GRAPH).g
    inputs = list(body.inputs.values())
    iteration, *carried = inputs[: 1 + op.carried]
    _describe(target.input.add(), prefix + iteration.name, iteration)
    _describe(target.input.add(), f"{proto.name}/condition", Tensor((), BOOL))
    for tensor in carried:
        _describe(target.input.add(), prefix + tensor.name, tensor)
    _fill_graph(target, body, prefix, outer_names=dict(zip(inputs[1 + op.carried :], captured_names)))


def _add_fill_value(proto: Any, node: Node) -> None:
    """ConstantOfShape's second input is an attribute in ONNX."""
    fill = node.input("value")
    if fill is None:
        return
    if fill.value is None:
        raise GraphError("cannot be written as ONNX: its value is not a constant", node.place)
    _fill_tensor(proto.attribute.add(name="value", type=schema.TENSOR).t, fill.value.reshape(1), name="")


def _add_attribute(proto: Any, name: str, value: Any) -> None:
    if isinstance(value, tuple):
        proto.attribute.add(name=name, type=schema.INTS, ints=value)
    elif isinstance(value, str):
        proto.attribute.add(name=name, type=schema.STRING, s=value.encode())
    elif isinstance(value, float):
        proto.attribute.add(name=name, type=schema.FLOAT, f=value)
    else:
        proto.attribute.add(name=name, type=schema.INT, i=int(value))


def _fill_tensor(proto: Any, array: Array, name: str) -> None:
    proto.name = name
    proto.data_type = _CODES[array.dtype.name]
    proto.dims.extend(array.shape)
    proto.raw_data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _describe(proto: Any, name: str, tensor: Tensor) -> None:
    proto.name = name
    declared = proto.type.tensor_type
    declared.elem_type = _CODES[tensor.dtype.name]
    declared.shape.SetInParent()  # A scalar has no axes, but must still have a shape.
    for size in tensor.shape:
        if isinstance(size, int):
            declared.shape.dim.add(dim_value=size)
        else:
            declared.shape.dim.add(dim_param=size.name)
