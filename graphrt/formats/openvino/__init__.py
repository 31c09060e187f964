"""Reads OpenVINO IR of versions 10 and 11: an XML graph and a .bin file of constants.

Each layer's adapter reads its attributes, and gives a function that makes its outputs from its inputs. A layer that
cannot be built gets stand-ins for its outputs, so it stops only what needs them.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, call
from graphrt.formats.files import read_bytes
from graphrt.formats.model_files import find_weights
from graphrt.formats.network import Network
from graphrt.formats.openvino import document, sources
from graphrt.formats.openvino.attributes import Adapter, Adapters, Attributes
from graphrt.formats.openvino.document import Layer, Port
from graphrt.formats.openvino.layers import ADAPTERS
from graphrt.formats.openvino.metadata import read_metadata
from graphrt.formats.openvino.requantizing import on_its_inputs_grid
from graphrt.formats.unsupported import Lack, NotSupported, is_missing, stand_ins
from graphrt.graph import Graph
from graphrt.op import building
from graphrt.tensor import Input, Tensor


def read(path: Path, weights: Path | None) -> Network:
    with building(str(path)):
        net = document.read_net(path)
        layers = document.read_layers(net)
        binary = sources.Binary(path.with_suffix(".bin"), b"")
        if any(layer.type == "Const" and layer.attributes.get("size") != "0" for layer in layers):
            binary_path = find_weights(path, weights, [".bin"])
            binary = sources.Binary(binary_path, read_bytes(binary_path))
        adapters: Adapters = {**ADAPTERS, "Parameter": sources.parameter, "Const": partial(sources.constant, binary)}
        return Network(_build_graph(layers, adapters, path), read_metadata(net))


def _build_graph(layers: Sequence[Layer], adapters: Adapters, path: Path) -> Graph:
    # OpenVINO ignores case here, and its own tools have written both SoftMax and Softmax.
    by_lower_case = {name.lower(): adapter for name, adapter in adapters.items()}
    tensors: dict[Port, Tensor] = {}
    outputs: dict[str, Tensor] = {}
    for layer in layers:
        inputs = [tensors[port] for port in layer.inputs]
        if layer.type == "Result":
            outputs[_output_name(layer, inputs[0], outputs)] = inputs[0]
            continue
        results = _build_layer(layer, by_lower_case.get(layer.type.lower()), inputs, path)
        for position, port in enumerate(layer.outputs):
            tensors[port] = results[position].named(layer.tensor_name(position))
    return Graph(outputs, inputs=[tensor for tensor in tensors.values() if isinstance(tensor, Input)])


def _build_layer(layer: Layer, adapter: Adapter | None, inputs: Sequence[Tensor], path: Path) -> Sequence[Tensor]:
    """A tensor for each of the layer's outputs."""
    count = len(layer.outputs)

    def refuse(*problems: str) -> Sequence[Tensor]:
        lacks = [Lack(path, f"layer type {layer.type}{problem}", repr(layer.name)) for problem in problems]
        return stand_ins(inputs, count, lacks)

    if adapter is None:
        return refuse("")
    try:
        with building(str(path), layer.name):
            attributes = Attributes(layer)
            build = adapter(attributes)
    except GraphError as error:
        return refuse(f": {error.message}")
    if attributes.unread:
        return refuse(*(f": attribute {name!r} = {value!r}" for name, value in attributes.unread.items()))
    if any(map(is_missing, inputs)):
        return stand_ins(inputs, count)

    try:
        with building(str(path), layer.name):
            results = _apply(build, inputs)
    except NotSupported as error:
        return refuse(f": {error.message}")
    except GraphError as error:
        return stand_ins(inputs, count, error=error)
    for position in range(len(results), count):
        results.append(refuse(f": its output number {position + 1}")[0])
    return results


def _apply(build: Build, inputs: Sequence[Tensor]) -> list[Tensor]:
    try:
        result = build(*inputs)
    except (TypeError, ValueError, IndexError, OverflowError) as error:  # From inputs that are missing or misshapen.
        raise GraphError(f"its inputs {inputs} do not fit the layer ({error})") from error
    results = [result] if isinstance(result, Tensor) else result
    # A layer that changes nothing still needs a tensor of its own, to carry its name.
    return [call(ops.Identity(), tensor) if tensor in inputs else on_its_inputs_grid(tensor) for tensor in results]


def _output_name(result: Layer, tensor: Tensor, taken: dict[str, Tensor]) -> str:
    """The tensor's name, unless an earlier output has it: layers need not have different names."""
    for name in (str(tensor.name), *result.result_names, result.name):
        if name and name not in taken:
            return name
    return f"{tensor.name}.{result.id}"
