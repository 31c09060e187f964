"""SSD and EfficientDet for TensorFlow Lite. They are told by the operator that they end in.

The results are read at that node, so the order, names and types of the file's outputs do not matter.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.errors import Error
from graphrt.formats.class_names import fitting_label_files, without_background
from graphrt.formats.edge_grids import input_grid
from graphrt.formats.families import pixel_range
from graphrt.formats.families.probing import nodes_of, value_for
from graphrt.formats.families.sections import TODO, Sections, unused_name, zoo_labels
from graphrt.formats.fitting import declared_size, layout_of, picture_input, sized_for
from graphrt.formats.network import Network
from graphrt.graph import Graph
from graphrt.tensor import FLOAT, Constant, Input, Tensor

_USUAL_CONF = 0.5
_LEAST_CHOSEN_CONF = 0.1
"""Exporters leave the node's threshold near 0, for measuring accuracy. One from here up was chosen for use."""
_LARGEST_FRACTION = 2.0
_LARGEST_NORMALISED = 4.0
_WHITE = 255
_COCO_LABELS = {80: "detectors/coco.txt", 90: "detectors/coco_90.txt"}
_LABEL_FILES = ("labelmap.txt", "labels.txt")
_NOTE = "detection_post_process"
_MOST_NOTED_ANCHORS = 1024
"""Few anchors are folded into other constants on the way to ONNX. Many stay a tensor with its name."""
_RESULTS = ("boxes", "classes", "scores")


class _LastNode(NamedTuple):
    name: str
    op: ops.DetectionPostProcess
    inputs: list[str]
    outputs: list[str]
    anchors: Tensor
    to_add: Sections
    """The sections that make it, if it is not in the network."""


def recognise(network: Network) -> Sections | None:
    x = picture_input(network.graph)
    last = _own_node(network.graph) or _noted_node(network)
    if last is None or x is None or len(network.graph.inputs) != 1:
        return None
    picture, picture_remark = _picture(network, x)
    labels, labels_remark = _labels(network, last.op.num_classes)
    remarks = [picture_remark, labels_remark]
    if "score_calibration" in network.metadata:
        remarks.append("scores without its metadata's calibration")

    conf = _default_conf(network, last.op)
    boxes, classes, scores = last.outputs
    sections = {
        "about": {"job": f"a TensorFlow Lite SSD or EfficientDet ({', '.join(filter(None, remarks))})"},
        "picture": picture,
        "parameters": {
            "conf": {"default": conf, "sets": [f"{last.name}.score_threshold"]},
            "iou": {"default": _shortest(last.op.iou_threshold), "sets": [f"{last.name}.iou_threshold"]},
            "max_det": {"default": last.op.max_detections, "sets": [f"{last.name}.max_detections"]},
        },
        **last.to_add,
        "detections": {
            "boxes": {"tensor": boxes, "order": "yx", "units": _units(last.anchors)},
            "scores": {"tensor": scores},
            "classes": {"tensor": classes},
            # It also drops the rows of zeros after the count, and a box's further classes that score too little.
            "threshold": conf,
        },
    }
    return sections | ({"labels": labels} if labels else {})


def notes_for_conversion(network: Network) -> dict[str, str]:
    """Metadata for a converted copy, which may lie elsewhere, and in ONNX has many other nodes in place of this one."""
    last = _own_node(network.graph)
    if last is None:
        return {}
    note: Sections = {"inputs": last.inputs, "attrs": last.op.attributes}
    if last.anchors.value is not None and len(last.anchors.value) <= _MOST_NOTED_ANCHORS:
        note["anchors"] = last.anchors.value.tolist()
    labels, _ = _labels(network, last.op.num_classes)
    return {_NOTE: repr(note)} | ({"names": repr(labels)} if labels else {})


def _own_node(graph: Graph) -> _LastNode | None:
    nodes = list(nodes_of(graph, ops.DetectionPostProcess))
    if len(nodes) != 1:
        return None
    (node,) = nodes
    assert isinstance(node.op, ops.DetectionPostProcess)
    inputs = [graph.tensor_names[tensor] for tensor in node.operands]
    outputs = [graph.tensor_names[tensor] for tensor in node.outputs[: len(_RESULTS)]]
    return _LastNode(graph.node_names[node], node.op, inputs, outputs, anchors=node.operands[2], to_add={})


def _noted_node(network: Network) -> _LastNode | None:
    """The node that a converted file once had. It is put back, so that all three parameters reach it."""
    note = network.literal(_NOTE)
    if not isinstance(note, dict):
        return None
    try:
        op = ops.DetectionPostProcess(**note["attrs"])
        encodings, scores, anchors_name = note["inputs"]
        is_kept = anchors_name in network.graph.tensors
        anchors = network.graph.tensor(anchors_name) if is_kept else Constant(note["anchors"], FLOAT)
        op(network.graph.tensor(encodings), network.graph.tensor(scores), anchors)
    except (Error, KeyError, TypeError, ValueError):
        return None  # The graph has been reworked since.
    inputs = [encodings, scores, anchors_name]
    outputs = [unused_name(name, network) for name in _RESULTS]
    attributes = {key: list(value) if isinstance(value, tuple) else value for key, value in op.attributes.items()}
    name = "post_process"
    to_add: Sections = {} if is_kept else {"constants": {anchors_name: note["anchors"]}}
    to_add["nodes"] = [{"op": op.op_name, "name": name, "inputs": inputs, "outputs": outputs, "attrs": attributes}]
    return _LastNode(name, op, inputs, outputs, anchors, to_add)


def _default_conf(network: Network, op: ops.DetectionPostProcess) -> float:
    recommended = network.literal("score_threshold")
    if isinstance(recommended, float) and 0 < recommended < 1:
        return _shortest(recommended)
    return _shortest(op.score_threshold) if op.score_threshold >= _LEAST_CHOSEN_CONF else _USUAL_CONF


def _shortest(number: float) -> float:
    """0.6 for the float32 that is 0.60000002."""
    return float(str(np.float32(number)))


def _units(anchors: Tensor) -> str:
    """Boxes are in the units of their anchors."""
    if Graph({"anchors": anchors}).inputs:
        return TODO
    centres = value_for(anchors, inputs=0)[:, :2]
    if centres.max(initial=0) > _LARGEST_FRACTION:
        return "pixels"
    # Some put another kind of head before the node, with anchors that are all alike and so tell nothing.
    return "fractions" if centres.any() else TODO


def _picture(network: Network, x: Input) -> tuple[Sections, str]:
    """The section, and where its normalisation comes from."""
    layout = layout_of(x)
    size = declared_size(x, layout)
    picture: Sections = {"size": size or TODO, "layout": layout}
    if x.shape[layout.index("C") - 4] == 1:
        picture["channels"] = "grey"

    grid = input_grid(network.graph, x.name)
    stated = pixel_range.stated(network)
    # Google's runtimes ignore the metadata of a uint8 input, so its author may never have seen that it is wrong.
    if stated and (stated.suits(grid) if grid else x.dtype == FLOAT):
        return picture | stated.attributes(), "normalised as its metadata says"
    misfit = ", which its metadata does not suit" if stated else ""
    if x.dtype.name == "uint8":
        return picture | {"dtype": "uint8"}, f"plain pixels for its uint8 input{misfit}"
    if grid:
        return picture | pixel_range.calibrated_for(grid).attributes(), f"normalised to its input's range{misfit}"

    white = _white_at_first_layer(network.graph, x, size, layout) if size and x.dtype == FLOAT else None
    if white == _WHITE:
        return picture | pixel_range.AROUND_ZERO.attributes(), "normalised as is usual, for it does not say how"
    if white is not None and 0.5 < white <= _LARGEST_NORMALISED:
        return picture, "plain pixels, which it normalises itself"
    return picture | {"mean": TODO, "scale": TODO}, "normalised in an unknown way"


def _white_at_first_layer(graph: Graph, x: Input, size: list[int], layout: str) -> float:
    """The largest value that the first convolution reads if the input is all 255."""
    first = next(nodes_of(sized_for(graph, x, size, layout), ops.Conv), None)
    if first is None:
        return _WHITE
    return float(np.abs(value_for(first.operands[0], inputs=_WHITE)).max(initial=0))


def _labels(network: Network, classes: int) -> tuple[list[str], str]:
    """The names, and a remark if they are not the file's own."""
    if names := list(network.class_names()):
        return without_background(names, classes), ""
    if "missing_labels" in network.metadata:
        return [], f"lacking its label file {network.metadata['missing_labels']!r:.60}"
    if fitting := fitting_label_files(_label_files(network.path), classes):
        file = next(iter(fitting))
        return fitting[file], f"labels from {file.name}"
    if classes in _COCO_LABELS:
        return zoo_labels(_COCO_LABELS[classes]), "COCO's labels by their number"
    return [], ""


def _label_files(model: Path | None) -> list[Path]:
    if model is None:
        return []
    return [file for file in (model.with_suffix(".txt"), *map(model.with_name, _LABEL_FILES)) if file.is_file()]
