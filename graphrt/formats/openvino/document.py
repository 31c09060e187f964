"""The XML of an IR file as plain records, checked and in an order in which they can be built."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from graphrt import limits
from graphrt.errors import FileError
from graphrt.formats.files import read_bytes
from graphrt.formats.ordering import sorted_by_need


class Port(NamedTuple):
    """One end of an edge."""

    layer_id: str
    port_id: str


@dataclass(frozen=True)
class Layer:
    id: str
    name: str
    type: str
    version: str
    """The operation set that defines the type, such as "opset8"."""
    attributes: Mapping[str, str]
    inputs: Sequence[Port]
    """The other layers' outputs that it reads."""
    outputs: Sequence[Port]
    output_names: Sequence[Sequence[str]]
    """An output has any number of names."""
    result_names: Sequence[str]
    """What a Result calls the network's output."""

    def tensor_name(self, position: int) -> str:
        """One name for an output. The layer's own is preferred."""
        names = self.output_names[position]
        if names:
            return self.name if self.name in names else names[0]
        return self.name if len(self.outputs) == 1 else f"{self.name}.{position}"


def read_net(path: Path) -> Element:
    try:
        net = ElementTree.fromstring(read_bytes(path, "text_bytes"))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FileError(f"not valid XML: {error}") from None
    if net.tag != "net" or net.get("version") not in ("10", "11"):
        raise FileError(f"expected OpenVINO IR of version 10 or 11, got <{net.tag} version={net.get('version')}>")
    return net


def read_layers(net: Element) -> Sequence[Layer]:
    """Each layer comes after those that it reads."""
    elements = net.findall("layers/layer")
    # Constants are layers here, and no nodes of the graph.
    limits.check("nodes", sum(element.get("type") != "Const" for element in elements), "it has {} layers")
    sources = _read_edges(net)
    layers: dict[str, Layer] = {}
    for element in elements:
        layer = _read_layer(element, sources)
        if layer.id in layers:
            raise FileError(f"layers {layers[layer.id].name!r} and {layer.name!r} have the same id, {layer.id!r}")
        layers[layer.id] = layer
    outputs = {port for layer in layers.values() if layer.type != "Result" for port in layer.outputs}
    for layer in layers.values():
        _check_inputs(layer, outputs)
    return _in_order(layers)


def _read_edges(net: Element) -> dict[Port, Port]:
    """For each input port, the output port that feeds it."""
    sources: dict[Port, Port] = {}
    for edge in net.iterfind("edges/edge"):
        source = Port(edge.get("from-layer", ""), edge.get("from-port", ""))
        target = Port(edge.get("to-layer", ""), edge.get("to-port", ""))
        if sources.setdefault(target, source) != source:
            raise FileError(f"two edges lead to port {target.port_id} of the layer with id {target.layer_id}")
    return sources


def _read_layer(element: Element, sources: Mapping[Port, Port]) -> Layer:
    layer_id = element.get("id", "")
    name = element.get("name", "")
    inputs = []
    for port in element.iterfind("input/port"):
        target = Port(layer_id, port.get("id", ""))
        if target not in sources:
            raise FileError(f"no edge leads to port {target.port_id} of layer {name!r}")
        inputs.append(sources[target])
    data = element.find("data")
    outputs = element.findall("output/port")
    return Layer(
        id=layer_id,
        name=name,
        type=element.get("type", ""),
        version=element.get("version", ""),
        attributes={} if data is None else data.attrib,
        inputs=inputs,
        outputs=[Port(layer_id, port.get("id", "")) for port in outputs],
        output_names=[_split_names(port.get("names", "")) for port in outputs],
        result_names=_split_names(element.get("output_names", "")),
    )


def _split_names(text: str) -> list[str]:
    """Commas separate names; one within a name has a backslash before it."""
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name]


def _check_inputs(layer: Layer, outputs: set[Port]) -> None:
    if layer.type == "Result" and len(layer.inputs) != 1:
        raise FileError(f"the Result {layer.name!r} has {len(layer.inputs)} inputs, expected 1")
    for port in layer.inputs:
        if port not in outputs:
            raise FileError(
                f"layer {layer.name!r} reads port {port.port_id} of the layer with id {port.layer_id}, "
                "and there is no such output"
            )


def _in_order(layers: Mapping[str, Layer]) -> Sequence[Layer]:
    position = {layer_id: index for index, layer_id in enumerate(layers)}
    edges = [(position[port.layer_id], position[layer.id]) for layer in layers.values() for port in layer.inputs]
    return sorted_by_need(list(layers.values()), edges, _cycle_error)


def _cycle_error(cycle: Sequence[Layer]) -> FileError:
    return FileError(f"its edges form a cycle through layer {cycle[0].name!r}")
