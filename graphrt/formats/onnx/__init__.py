"""Reads ONNX files in two steps.

`parsing` reads all attributes, and notes what is not supported. `assembly` then makes the graph.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from graphrt.dims import as_identifier
from graphrt.errors import FileError, GraphError
from graphrt.formats.files import read_bytes
from graphrt.formats.network import Network
from graphrt.formats.onnx import schema
from graphrt.formats.onnx.assembly import assemble
from graphrt.formats.onnx.parsing import given_inputs, parse
from graphrt.formats.onnx.tensors import dtype_name
from graphrt.formats.unsupported import stand_ins
from graphrt.op import building
from graphrt.tensor import Input, Tensor


def read(path: Path, weights: Path | None) -> Network:
    if weights is not None and not weights.is_dir():
        raise FileError(f"an ONNX file holds or names its own weights, so {weights} would not be used", str(path))
    try:
        model = schema.Model.FromString(read_bytes(path))
    except (DecodeError, UnicodeDecodeError):
        model = None
    if model is None or not model.graph.output:
        raise FileError("not an ONNX model, or a truncated or damaged one", str(path))
    with building(str(path)):
        body = parse(model, path)
        inputs = _read_inputs(given_inputs(model.graph), path)
        graph = assemble(body, inputs, str(path))
    return Network(graph, {entry.key: entry.value for entry in model.metadata_props})


def _read_inputs(values: Iterable[Any], path: Path) -> dict[str, Tensor]:
    inputs: dict[str, Tensor] = {}
    size_names: Counter[str] = Counter()
    for value in values:
        if value.name in inputs:
            raise GraphError(f"two different inputs are named {value.name!r}")
        try:
            inputs[value.name] = _read_input(value, size_names)
        except GraphError as error:
            inputs[value.name] = stand_ins([], 1, error=error.at(str(path)))[0]
    return inputs


def _read_input(value: Any, size_names: Counter[str]) -> Input:
    """Adds the names of its free sizes to `size_names`."""
    declared = value.type.tensor_type
    if not declared.HasField("shape"):
        raise GraphError(f"input {value.name!r} is not a tensor of a declared rank")
    shape: list[int | str] = []
    for axis, dim in enumerate(declared.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
            continue
        wanted = dim.dim_param if dim.dim_param.isidentifier() else as_identifier(f"{value.name}_{axis}")
        # Files give one name to sizes that differ, so every axis gets its own.
        shape.append(_unused_name(wanted, size_names))
    return Input(value.name, shape, dtype_name(declared.elem_type))


def _unused_name(wanted: str, uses: Counter[str]) -> str:
    """The first of `N`, `N_2`, `N_3`, ... that is free, which is then taken."""
    name = wanted
    while name in uses:
        uses[wanted] += 1
        name = f"{wanted}_{uses[wanted]}"
    uses[name] = 1
    return name
