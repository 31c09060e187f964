"""Checks a graph's decoder nodes against what the network's file says of its own head.

Any tensor can be decoded as some head, so a decoder of the wrong kind gives no error of its own: only wrong boxes.
"""

import logging
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.errors import FileError, GraphError
from graphrt.formats.network import Network
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.ops.heads import Head
from graphrt.tensor import Array, Tensor

log = logging.getLogger("graphrt")


def check_heads(graph: Graph, network: Network) -> None:
    """`graph` holds the network's tensors under their own names, and further nodes."""
    for node in graph.nodes:
        if not isinstance(node.op, Head):
            continue
        # A graph that cuts or reworks the outputs first knows better than the metadata what it is doing.
        if all(_is_network_output(tensor, graph, network) for tensor in node.operands):
            _check_against_export(node, node.op, network)
        sources = [graph.tensor_names[tensor] for tensor in node.operands]
        is_on_network = all(name in network.graph.tensors for name in sources)
        if isinstance(node.op, ops.YoloDecode) and is_on_network:
            _check_against_cfg(node, node.op, sources, network)


def class_count(node: Node) -> int | None:
    """Of a head's node; None if it follows from the input's size."""
    classes = node.outputs[1].shape[1]
    return classes if isinstance(classes, int) else None


def _is_network_output(tensor: Tensor, graph: Graph, network: Network) -> bool:
    """As it is, or transposed."""
    while network.graph.tensors.get(graph.tensor_names[tensor]) not in network.graph.outputs.values():
        if not (tensor.node and isinstance(tensor.node.op, ops.Transpose)):
            return False
        tensor = tensor.node.operands[0]
    return True


def _check_against_export(node: Node, head: Head, network: Network) -> None:
    task = network.metadata.get("task", "detect")
    try:
        named = len(network.class_names())
    except FileError:
        named = 0  # Reported where the labels are needed.
    classes = class_count(node)

    if isinstance(head, ops.PlainDecode) and _gives_finished_rows(network) and head.box_format != "xyxy":
        kind = "gives finished rows, as an end-to-end export or one with NMS inside does"
    elif named and classes is not None and classes not in (named, named + int(head.background_label >= 0)):
        kind = f"names {named} classes" if task == "detect" else f"is a {task} model of {named} classes"
    elif not named and task != "detect" and len(node.operands) == 1 and not head.landmarks:
        kind = f"is a {task} model"
    else:
        return
    tensors = ", ".join(map(str, node.operands))
    reading = "+".join(head.contents) + ("" if classes is None else f", with {classes} classes")
    raise GraphError(f"{network.path} {kind}, but this node would read its {tensors} as {reading}", node.place)


def _gives_finished_rows(network: Network) -> bool:
    export_arguments = network.literal("args")
    has_nms = isinstance(export_arguments, dict) and export_arguments.get("nms") is True
    return has_nms or network.literal("end2end") is True


def _check_against_cfg(node: Node, head: ops.YoloDecode, sources: list[str], network: Network) -> None:
    sections = {section["input"]: section for section in network.darknet_heads()}
    if not sections or len(sources) != len(head.strides):
        return
    anchors = np.reshape(head.anchors, (-1, 2))
    for source, (stride, count) in zip(sources, head.grids()):
        if source not in sections:
            heads = ", ".join(sections)
            raise GraphError(f"it decodes {source}, but the heads of {network.path} are {heads}", node.place)
        section = sections[source]
        if section["kind"] == "gaussian_yolo":
            cause = f"{section['section']} of {network.path} has uncertainties, which this node would take for classes"
            raise GraphError(f"{cause}\n  run the cfg itself, or read that section's own rows", node.place)
        if difference := _difference(section, head, anchors[:count], stride):
            raise GraphError(
                f"{section['section']} of {network.path} has {difference}\n"
                "  copy this detector file, and give it the cfg's values",
                node.place,
            )
        anchors = anchors[count:]
    if unread := [section["section"] for source, section in sections.items() if source not in sources]:
        log.warning("%s: %s of %s is not decoded", node.place, " and ".join(unread), network.path)


def _difference(section: dict[str, Any], head: ops.YoloDecode, anchors: Array, stride: float) -> str | None:
    if section["kind"] == "region":
        return None  # Its anchors and scores follow other rules, so there is nothing to compare.
    if np.shape(section["anchors"]) != anchors.shape or not np.allclose(section["anchors"], anchors):
        theirs, ours = (", ".join(f"{size:g}" for size in np.ravel(sizes)) for sizes in (section["anchors"], anchors))
        return f"the anchors {theirs}, but this node has {ours} at stride {stride:g}"
    if not np.isclose(section["scale_x_y"], head.scale_xy):
        return f"scale_x_y={section['scale_x_y']:g}, but this node has scale_xy: {head.scale_xy:g}"
    if bool(section["new_coords"]) != (head.dialect == "v5"):
        return f"new_coords={int(section['new_coords'])}, but this node has dialect: {head.dialect}"
    return None
