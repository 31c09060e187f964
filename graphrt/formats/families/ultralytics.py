"""Exports of Ultralytics, from YOLOv5 on, and its RT-DETR. They are told by their metadata."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from graphrt import ops
from graphrt.dims import show
from graphrt.errors import Error, GraphError
from graphrt.formats.class_names import with_numbers_as_keys
from graphrt.formats.edge_grids import input_grid
from graphrt.formats.families import pixel_range
from graphrt.formats.families.float_outputs import FloatOutputs, with_float_outputs
from graphrt.formats.families.probing import blank_output, nodes_of
from graphrt.formats.families.sections import (
    TODO,
    Sections,
    box_score_class,
    decode_and_suppress,
    finished_rows,
)
from graphrt.formats.fitting import as_size, declared_size, has_fixed_size, layout_of, sized_for
from graphrt.formats.network import Network
from graphrt.formats.yaml_document import read_document
from graphrt.graph import Graph
from graphrt.tensor import FLOAT, Input

_TASKS = ("detect", "segment", "pose", "obb")
_FIRST_EXTRA = 6
"""A finished row is a box, a score and a class, and then the mask's coefficients, the keypoints or the angle."""
_LARGEST_FRACTION = 2.0


class _Form(Enum):
    """Of the main output, with C classes, E extras and M cells."""

    COLUMNS = "[N, 4 + C + E, M]"
    ROWS = "[N, M, 4 + C + E]"
    ROWS_WITH_OBJECTNESS = "[N, M, 5 + C + E]"
    FINISHED = "[N, K, 6 + E]"


@dataclass(frozen=True)
class _Export:
    task: str
    names: tuple[str, ...]
    size: list[int]
    rows: str
    """The main output's name."""
    form: _Form
    extras: int
    prototypes: str | None
    has_channels_last: bool
    """Whether the prototypes are [N, h, w, P]."""
    keypoint_shape: list[int]
    """[points, 2 or 3]"""
    is_detr: bool


def recognise(network: Network) -> Sections | None:
    network = with_metadata_beside(network)
    is_marked = "names" in network.metadata and ("task" in network.metadata or "stride" in network.metadata)
    return describe(network) if is_marked else None


def describe(network: Network, *, has_objectness: bool | None = None) -> Sections | None:
    """For a network that is known to be of this family, if only on the user's word.

    `has_objectness` is that word on a plain detection head, which without class names could be read either way.
    """
    pictures = list(network.graph.inputs.values())
    if len(pictures) != 1 or pictures[0].rank != 4:
        return None
    picture = _picture(network, pictures[0])
    layout = picture.get("layout", "NCHW")
    sized = sized_for(network.graph, pictures[0], picture["size"], layout)
    export = _examine(network, sized, picture["size"], layout, has_objectness)
    if export is None:
        return None
    if export.is_detr:
        picture = {key: value for key, value in picture.items() if key not in ("resize", "pad_value", "multiple")}

    boxes_are_fractions, points_are_fractions = _gives_fractions(network, export, sized, layout)
    floats = FloatOutputs(network)
    export = _reading_floats(export, floats)
    if export.form is _Form.FINISHED:
        sections = _finished(export, boxes_are_fractions)
        _bind_own_nms(sections, network.graph)
        if layout == "NHWC":
            # TensorFlow's NMS pads its choices with the number 0, which some exports turn into copies of the best row.
            sections["detections"]["drop_repeats"] = True
    else:
        sections = _decoded(network, export, boxes_are_fractions)
        if export.prototypes:  # Or the graph, once converted, would give no masks.
            sections["outputs"].append(export.prototypes)
    sections["detections"] |= _extras(export, sections["detections"]["boxes"]["tensor"], points_are_fractions)

    job = f"an Ultralytics {'RT-DETR' if export.is_detr else 'YOLO'} {export.task} model"
    if export.form is _Form.FINISHED:
        job += " that chooses its own rows"
    if boxes_are_fractions and not export.is_detr:
        job += ", with boxes as fractions"
    labels = {"labels": list(export.names)} if export.names else {}
    return {"about": {"job": job}, "picture": picture, **floats.before(sections), **labels}


def _reading_floats(export: _Export, floats: FloatOutputs) -> _Export:
    rows = floats.dequantized(export.rows)
    prototypes = export.prototypes and floats.dequantized(export.prototypes)
    if prototypes and export.has_channels_last:
        prototypes = floats.channels_first(prototypes)
    return replace(export, rows=rows, prototypes=prototypes)


def with_metadata_beside(network: Network) -> Network:
    """An IR export keeps its metadata in a YAML file: metadata.yaml, or for YOLOv5, one named like the model.

    So does the folder of a TFLite export, which helps where a tool has rewritten the file without its own copy.
    """
    if network.path is None or "names" in network.metadata:
        return network
    if network.path.suffix.lower() in (".xml", ".tflite"):
        for path in (network.path.with_name("metadata.yaml"), network.path.with_suffix(".yaml")):
            document = read_document(path) if path.is_file() else {}
            if "names" in document:
                document["names"] = with_numbers_as_keys(document["names"])
                texts = {key: value if isinstance(value, str) else repr(value) for key, value in document.items()}
                return replace(network, metadata=texts)
    return network


def _picture(network: Network, x: Input) -> Sections:
    layout = layout_of(x)
    channels = x.shape[layout.index("C")]
    if isinstance(channels, int) and channels not in (1, 3):
        raise GraphError(f"it takes {channels} channels, and pictures have 1 or 3; give it tensors", str(network.path))
    picture: Sections = {"size": declared_size(x, layout) or _recorded_size(network), "resize": "letterbox"}
    if not has_fixed_size(x, layout):
        # Where the size is free, Ultralytics pads only as far as the stride needs.
        picture["multiple"] = network.literal("stride") or 32
    picture["pad_value"] = 114
    grid = input_grid(network.graph, x.name)
    if x.dtype == FLOAT or (grid and pixel_range.ZERO_TO_ONE.suits(grid)):
        picture |= pixel_range.ZERO_TO_ONE.attributes()
    elif grid:  # The division has been moved into the network.
        picture |= pixel_range.calibrated_for(grid).attributes()
    else:
        picture["dtype"] = TODO  # The file does not say what its integers stand for.
    if channels == 1:
        picture["channels"] = "grey"
    if layout == "NHWC":
        picture["layout"] = layout
    return picture


def _recorded_size(network: Network) -> list[int]:
    try:
        return as_size(network.literal("imgsz")) or [640, 640]
    except Error:
        raise GraphError(f"its metadata 'imgsz' is {network.metadata['imgsz']!r:.60}", str(network.path)) from None


def _examine(
    network: Network, sized: Graph, size: list[int], layout: str, has_objectness: bool | None
) -> _Export | None:
    """None if the outputs are not Ultralytics' own, as when a vendor has cut the head off."""
    mains = [name for name, tensor in sized.outputs.items() if tensor.rank == 3]
    maps = [name for name, tensor in sized.outputs.items() if tensor.rank == 4]
    task = network.metadata.get("task", "segment" if maps else "detect")
    if task == "classify":
        raise GraphError("this is a classify model, which finds no objects; give it tensors", str(network.path))
    if task not in _TASKS:
        message = f"its metadata has the task {task!r:.60}, and only {', '.join(_TASKS)} take pictures; give it tensors"
        raise GraphError(message, str(network.path))
    if len(mains) != 1 or len(maps) != (1 if task == "segment" else 0):
        return None

    keypoint_shape = _keypoint_shape(network) if task == "pose" else [0, 0]
    extras = {"detect": 0, "obb": 1, "pose": math.prod(keypoint_shape)}.get(task)
    is_original_v5 = "stride" in network.metadata and "task" not in network.metadata
    usual_layout = "NCHW" if is_original_v5 else layout
    has_channels_last = bool(maps) and _has_channels_last(sized.outputs[maps[0]].room, size, usual_layout)
    if extras is None:
        extras = sized.outputs[maps[0]].room[3 if has_channels_last else 1]
    names = network.class_names()
    is_detr = _is_detr(network, sized)
    form: _Form | None
    if names:
        form = _form(network, sized, mains[0], classes=len(names), extras=extras, is_detr=is_detr)
    else:
        form = _form_without_names(sized, mains[0], extras=extras, is_detr=is_detr, has_objectness=has_objectness)
    if form is None:
        return None
    return _Export(
        task=task,
        names=names,
        size=size,
        rows=mains[0],
        form=form,
        extras=extras,
        prototypes=maps[0] if maps else None,
        has_channels_last=has_channels_last,
        keypoint_shape=keypoint_shape,
        is_detr=is_detr,
    )


def _keypoint_shape(network: Network) -> list[int]:
    match network.literal("kpt_shape"):
        case [int(points), int(values)] if points >= 1 and values >= 2:
            return [points, values]
    raise GraphError("its metadata has no 'kpt_shape' such as [17, 3]", str(network.path))


def _has_channels_last(prototypes: Sequence[int], size: list[int], usual_layout: str) -> bool:
    """Maps have the picture's proportions. Where that fits both ways, the exporter's custom decides."""
    height, width = size
    _, first, second, third = prototypes
    may_be_last = first * width == second * height
    may_be_first = second * width == third * height
    return may_be_last and (usual_layout == "NHWC" or not may_be_first)


def _is_detr(network: Network, graph: Graph) -> bool:
    # No YOLO samples its maps at computed points, as deformable attention does.
    if network.metadata.get("head") == "RTDETRDecoder" or any(nodes_of(graph, ops.GridSample)):
        return True
    # TFLite has no such operator, and older exports do not name their head.
    return bool(re.match(r"Ultralytics rt-?detr", network.metadata.get("description", ""), re.IGNORECASE))


def _form(network: Network, sized: Graph, output: str, *, classes: int, extras: int, is_detr: bool) -> _Form:
    shape = sized.outputs[output].shape
    _, middle, last = shape
    arguments = network.literal("args")
    is_finished = network.literal("end2end") is True or (isinstance(arguments, dict) and arguments.get("nms") is True)
    is_finished = is_finished or _chooses_rows(sized, is_detr)

    if is_finished and last == _FIRST_EXTRA + extras:
        return _Form.FINISHED
    if middle == 4 + classes + extras and not is_detr:
        return _Form.COLUMNS
    if last == 5 + classes + extras and "task" not in network.metadata:
        return _Form.ROWS_WITH_OBJECTNESS
    if last == 4 + classes + extras:
        return _Form.ROWS
    if last == _FIRST_EXTRA + extras:
        return _Form.FINISHED
    forms = ", ".join(form.value for form in _Form)
    raise GraphError(
        f"its metadata gives C = {classes} classes and E = {extras} further values, "
        f"but {output!r} is {show(shape)}, which is none of {forms}",
        str(network.path),
    )


def _form_without_names(
    sized: Graph, output: str, *, extras: int, is_detr: bool, has_objectness: bool | None
) -> _Form | None:
    """None for a plain detection head, unless the user has said its form."""
    _, middle, last = sized.outputs[output].room
    if _chooses_rows(sized, is_detr) and last == _FIRST_EXTRA + extras:
        return _Form.FINISHED
    if is_detr:
        return _Form.ROWS
    form = _Form.COLUMNS if middle < last else _Form.ROWS_WITH_OBJECTNESS
    is_as_said = has_objectness == (form is _Form.ROWS_WITH_OBJECTNESS)
    return form if extras or is_as_said else None


def _chooses_rows(graph: Graph, is_detr: bool) -> bool:
    # A DETR ranks once to choose its queries. A second ranking is of its results.
    rankings = [*nodes_of(graph, ops.TopK), *nodes_of(graph, ops.NonMaxSuppression)]
    return len(rankings) > (1 if is_detr else 0)


def _gives_fractions(network: Network, export: _Export, sized: Graph, layout: str) -> tuple[bool, bool]:
    """For boxes and for keypoints. Exports for 8-bit chips divide them by the input's size, and do not say so."""
    if export.is_detr:
        return True, False
    rows = blank_output(with_float_outputs(sized, str(network.path)), export.rows)[0]
    if export.form is _Form.COLUMNS:
        rows = rows.T
    farthest = rows[:, :4].max(initial=0)
    # An NMS inside may leave no row. Exports by way of TensorFlow, which are those in NHWC, give fractions.
    boxes = bool(farthest <= _LARGEST_FRACTION) if farthest > 0 else layout == "NHWC"
    if export.task != "pose":
        return boxes, False
    points = np.reshape(rows[:, -export.extras :], (len(rows), *export.keypoint_shape))[..., :2]
    return boxes, bool(points.max() <= _LARGEST_FRACTION) if points.any() else boxes


def _finished(export: _Export, are_fractions: bool) -> Sections:
    detections = box_score_class(export.rows)
    if export.is_detr or export.task == "obb":
        detections["boxes"]["format"] = "cxcywh"
    if are_fractions:
        detections["boxes"]["units"] = "fractions"
    return finished_rows(detections, conf=0.25)


def _bind_own_nms(sections: Sections, graph: Graph) -> None:
    """Lets `conf` and `iou` reach an NMS inside the network, so that they can be lowered too."""
    suppressions = list(nodes_of(graph, ops.NonMaxSuppression))
    if not suppressions:
        return
    sections["parameters"]["iou"]["sets"] = [f"{graph.node_names[node]}.iou_threshold" for node in suppressions]
    thresholds = {node.operands[1] for node in nodes_of(graph, ops.Greater)}
    other_operands = {x for node in graph.nodes if not isinstance(node.op, ops.Greater) for x in node.operands}
    values = {x.value.item() if x.value is not None and x.value.size == 1 else None for x in thresholds}
    if len(values) == 1 and None not in values and thresholds.isdisjoint(other_operands):
        sections["parameters"]["conf"] = {"sets": sorted(graph.tensor_names[x] for x in thresholds)}


def _decoded(network: Network, export: _Export, are_fractions: bool) -> Sections:
    is_v5 = export.form is _Form.ROWS_WITH_OBJECTNESS
    fields = ["box", "objectness", "classes"] if is_v5 else ["box", "classes"]
    attributes: Sections = {"contents": ["+".join(fields)], "scores": "probabilities", "best_class_only": True}
    if export.extras:
        attributes |= {"contents": ["+".join([*fields, "extras"])], "extras": export.extras}
    if export.form is not _Form.COLUMNS:
        attributes["layout"] = "NHWC"
    if are_fractions:
        attributes |= {"units": "fractions", "image_size": export.size}
    decoder = {"op": "PlainDecode", "inputs": [export.rows], "attrs": attributes}
    if export.is_detr:
        return decode_and_suppress(network, decoder, conf=0.25, iou=1, max_det=300)  # At 1 nothing is suppressed.
    if is_v5:
        return decode_and_suppress(network, decoder, conf=0.25, iou=0.45, max_det=1000)
    nms = "GaussianNMS" if export.task == "obb" else "MulticlassNMS"
    return decode_and_suppress(network, decoder, conf=0.25, iou=0.7, max_det=300, nms=nms)


def _extras(export: _Export, rows: str, points_are_fractions: bool) -> Sections:
    first = {"tensor": rows, "column": _FIRST_EXTRA}
    if export.task == "segment":
        return {"masks": first | {"prototypes": export.prototypes, "drop_empty": True}}
    if export.task == "obb":
        return {"angles": first}
    if export.task == "detect":
        return {}
    points, step = export.keypoint_shape
    sections = {"landmarks": first | {"points": points, "step": step, "clip": True}}
    if points_are_fractions:
        sections["landmarks"]["units"] = "fractions"
    if step > 2:
        sections["landmark_confidence"] = {"tensor": rows, "column": _FIRST_EXTRA + 2, "points": points, "step": step}
    return sections
