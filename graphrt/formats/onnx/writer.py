"""Writes a graph as an ONNX file of standard operators."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.files import replacing
from graphrt.formats.onnx import schema
from graphrt.formats.onnx.expansions import EXPANSIONS, NEED_SIZES, Inexact
from graphrt.formats.onnx.operators import is_standard
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.cut import with_shapes
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.runtime.feeds import resolve_shapes
from graphrt.tensor import Array, Tensor

_OPSET, _IR_VERSION = 20, 9
_CODES = {name: code for code, name in schema.DTYPES.items()}


def write(graph: Graph, path: Path) -> None:
    data = serialised(graph)
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def serialised(graph: Graph) -> bytes:
    graph = rewrite(graph)
    sized = [node for node in graph.nodes if isinstance(node.op, NEED_SIZES)]
    if not all(tensor.is_static for node in sized for tensor in node.operands):
        graph = with_shapes(graph, resolve_shapes(graph.inputs, {}))
        logging.getLogger("graphrt").warning(
            "%s needs fixed sizes, so the inputs are %s", sized[0].op.op_name, graph.inputs
        )
    graph = _standardised(graph)
    if sum(tensor.nbytes for tensor in graph.constants) >= 2**31 - 2**24:
        raise GraphError("the weights are over the 2 GB that an ONNX file can hold")
    model = schema.Model(ir_version=_IR_VERSION, producer_name="graphrt")
    model.opset_import.add(domain="", version=_OPSET)
    for name, tensor in graph.inputs.items():
        _describe(model.graph.input.add(), name, tensor)
    _fill_graph(model.graph, graph, "", {})
    return bytes(model.SerializeToString())


def _standardised(graph: Graph) -> Graph:
    obstacles: list[tuple[Node, str]] = []

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        try:
            if type(node.op) in EXPANSIONS:
                return EXPANSIONS[type(node.op)](node.op, node)
            if not is_standard(type(node.op)) and not isinstance(node.op, ops.If):
                raise Inexact("ONNX has no operator that does the same")
        except Inexact as reason:
            obstacles.append((node, str(reason)))
        return None

    # What stands behind an obstacle would be cut off with it, so only the first counts.
    standard = rewrite(graph, lambda node, read_once: None if obstacles else rule(node, read_once))
    if not obstacles:
        return standard
    node, reason = obstacles[0]
    original = next(candidate for candidate, name in graph.node_names.items() if name == node.name)
    names = [graph.tensor_names[tensor] for tensor in original.operands if tensor.node]
    offer = f"; to convert what comes before it, add --cut-outputs {','.join(names)}" if names else ""
    raise GraphError(f"cannot be written as ONNX: {reason}{offer}", node.place)


def _fill_graph(proto: Any, graph: Graph, prefix: str, outer: Mapping[Tensor, str]) -> None:
    """A branch's inputs are tensors of the enclosing graph, with the names in `outer`."""
    proto.name = prefix or "graph"
    names = {tensor: prefix + name for tensor, name in graph.tensor_names.items()} | dict(outer)
    for name, tensor in graph.outputs.items():  # An output's name may be that of another tensor, which gives way.
        for other in [other for other, taken in names.items() if taken == prefix + name and other is not tensor]:
            if other in graph.inputs.values():
                raise GraphError(f"ONNX cannot have both an input and another output named {name!r}")
            names[other] += "/inner"
    for constant in graph.constants:
        _fill_tensor(proto.initializer.add(), constant.value, names[constant])
    for node, name in graph.node_names.items():
        _add_node(proto, node, prefix + name, names)
    for name, tensor in graph.outputs.items():
        if names[tensor] != prefix + name:
            proto.node.add(op_type="Identity", input=[names[tensor]], output=[prefix + name])
        _describe(proto.output.add(), prefix + name, tensor)


def _add_node(graph: Any, node: Node, name: str, names: Mapping[Tensor, str]) -> None:
    op, inputs, attributes = node.op, [names[t] if t else "" for t in node.inputs], node.op.attributes
    proto = graph.node.add(op_type=op.op_name, name=name, output=[names[tensor] for tensor in node.outputs])
    if isinstance(op, ops.If):
        for key, branch in attributes.items():
            standard = _standardised(branch)
            target = proto.attribute.add(name=key, type=schema.GRAPH).g
            _fill_graph(target, standard, f"{name}/{key}/", dict(zip(standard.inputs.values(), inputs[1:])))
        inputs, attributes = inputs[:1], {}
    elif isinstance(op, ops.ConstantOfShape) and (value := node.input("value")):
        if value.value is None:
            raise GraphError("cannot be written as ONNX: its value is not a constant", node.place)
        _fill_tensor(proto.attribute.add(name="value", type=schema.TENSOR).t, value.value.reshape(1), "")
        inputs = inputs[:1]
    elif isinstance(op, ops.Cast):
        attributes = {"to": _CODES[op.to]}
        if op.to == "float16":  # And back, as graphrt holds the result in float32.
            widen = graph.node.add(op_type="Cast", input=[f"{name}/half"], output=proto.output)
            widen.attribute.add(name="to", type=schema.INT, i=_CODES["float32"])
            proto.output[:] = widen.input
    proto.input.extend(inputs)
    for key, value in attributes.items():
        if isinstance(value, tuple):
            proto.attribute.add(name=key, type=schema.INTS, ints=value)
        elif isinstance(value, str):
            proto.attribute.add(name=key, type=schema.STRING, s=value.encode())
        elif isinstance(value, float):
            proto.attribute.add(name=key, type=schema.FLOAT, f=value)
        else:
            proto.attribute.add(name=key, type=schema.INT, i=int(value))


def _fill_tensor(proto: Any, array: Array, name: str) -> None:
    proto.name, proto.data_type = name, _CODES[array.dtype.name]
    proto.dims.extend(array.shape)
    proto.raw_data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _describe(proto: Any, name: str, tensor: Tensor) -> None:
    proto.name, kind = name, proto.type.tensor_type
    kind.elem_type = _CODES[tensor.dtype.name]
    kind.shape.SetInParent()
    for size in tensor.shape:
        kind.shape.dim.add(**{"dim_value": size} if isinstance(size, int) else {"dim_param": size.name})
