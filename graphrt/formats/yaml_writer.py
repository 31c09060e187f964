"""Writes graph files that load back to an equal graph."""

import os
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphrt.errors import FileError, GraphError
from graphrt.formats.files import is_stream, naming_write_errors, replacing
from graphrt.formats.tensor_files import write_tensors
from graphrt.formats.yaml_reader import VERSION
from graphrt.formats.yaml_text import Line, as_yaml
from graphrt.graph import Graph
from graphrt.op import OPS, Node
from graphrt.tensor import FLOAT, Array, Input

_LARGEST_INLINE = 16


def write(graph: Graph, path: Path, metadata: Mapping[str, str]) -> None:
    stored = _stored_constants(graph)
    document = _heading(path, stored) | _sections(graph, stored) | ({"metadata": dict(metadata)} if metadata else {})
    _write_both(path, as_yaml(document), stored)


def write_compactly(graph: Graph, path: Path, first_sections: Mapping[str, object]) -> None:
    """With a node on each line, and as float16 what that holds exactly."""
    stored = {name: _narrowed(array) for name, array in _stored_constants(graph).items()}
    sections = _sections(graph, stored)
    sections["nodes"] = [Line(node) for node in sections.get("nodes", ())]
    text = as_yaml(_heading(path, stored) | dict(first_sections)) + as_yaml(sections, wraps=False)
    _write_both(path, text, stored)


def _stored_constants(graph: Graph) -> dict[str, Array]:
    constants = {graph.tensor_names[tensor]: tensor.value for tensor in graph.constants}
    # Text cannot tell one NaN from another, so those go with the large constants.
    return {name: array for name, array in constants.items() if array.size > _LARGEST_INLINE or np.isnan(array).any()}


def _narrowed(array: Array) -> Array:
    if array.dtype != FLOAT:
        return array
    with np.errstate(all="ignore"):
        half = array.astype(np.float16)
    return half if np.array_equal(half, array) else array


def _heading(path: Path, stored: Mapping[str, Array]) -> dict[str, object]:
    return {"version": VERSION, "weights": weights_path(path).name} if stored else {"version": VERSION}


def _write_both(path: Path, text: str, stored: Mapping[str, Array]) -> None:
    """Neither file is replaced until both are written in full."""
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())
        if stored:
            write_tensors(weights_path(path), stored, marked=True)


def weights_path(path: Path) -> Path:
    """Beside a link's target, so that the graph opens by both paths."""
    with naming_write_errors(path):
        if not path.is_symlink() or is_stream(path):
            return path.with_suffix(".safetensors")
        weights = Path(os.path.realpath(path)).with_suffix(".safetensors")
        beside_link = path.with_name(weights.name)
        if beside_link.exists() and os.path.realpath(beside_link) != os.path.realpath(weights):
            raise FileError(f"it would be read in place of the new {weights}; move it away", str(beside_link))
    return weights


def _sections(graph: Graph, stored: Container[str] = ()) -> dict[str, Any]:
    names = graph.tensor_names
    outputs = {name: names[tensor] for name, tensor in graph.outputs.items()}
    sections = {
        "inputs": {name: _input(tensor) for name, tensor in graph.inputs.items()},
        "constants": {names[t]: _constant(t.value) for t in graph.constants if names[t] not in stored},
        "nodes": [_node(node, graph) for node in graph.nodes],
        "outputs": list(outputs) if list(outputs) == list(outputs.values()) else outputs,
    }
    return {key: section for key, section in sections.items() if section}


def _input(tensor: Input) -> Line:
    if not all(isinstance(dim, int) or dim.name for dim in tensor.shape):
        raise GraphError(f"input {tensor.name!r} is {tensor}; to be saved, each unknown size needs a name")
    line = Line(shape=[dim if isinstance(dim, int) else dim.name for dim in tensor.shape])
    if tensor.dtype != FLOAT:
        line["dtype"] = tensor.dtype.name
    if tensor.default is not None:
        line["default"] = tensor.default
    return line


def _constant(array: Array) -> object:
    if array.size == 0:
        return Line(value=[], dtype=array.dtype.name, shape=array.shape)
    if array.dtype == FLOAT:
        # The shortest decimals, unless reading them by way of float64 would round differently.
        short = array.astype(str).astype(np.float64)
        return (short if np.array_equal(short.astype(FLOAT), array) else array).tolist()
    return Line(value=array.tolist(), dtype=array.dtype.name)


def _node(node: Node, graph: Graph) -> dict[str, object]:
    if node.op.op_name not in OPS:
        raise GraphError("a private op cannot be saved", node.place)
    names = graph.tensor_names
    spec: dict[str, object] = {"op": node.op.op_name}
    if graph.node_names[node] != names[node.outputs[0]]:
        spec["name"] = graph.node_names[node]
    spec["inputs"] = [tensor and names[tensor] for tensor in node.inputs]
    spec["outputs"] = [names[tensor] for tensor in node.outputs]
    if attributes := node.op.attributes:
        inner = {key: _sections(value) for key, value in attributes.items() if isinstance(value, Graph)}
        spec["attrs"] = attributes | inner if inner else Line(attributes)
    return spec
