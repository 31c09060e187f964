"""Parts of a detector file that several families share."""

from typing import Any, TypeAlias

from graphrt.formats import zoo
from graphrt.formats.class_names import names_in
from graphrt.formats.files import read_text
from graphrt.formats.network import Network

Sections: TypeAlias = dict[str, Any]

TODO = "TODO"
"""Stands for a value that the user must fill in."""

ONE_IN_255 = 1 / 255
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def normalisation(mean: Any, deviation: Any, factor: float = ONE_IN_255) -> Sections:
    """PreparePicture's attributes for `(pixels * factor - mean) / deviation`."""
    return {"mean": [value / factor for value in mean], "scale": [factor / value for value in deviation]}


def decode_and_suppress(
    network: Network, decoder: Sections, *, conf: float, iou: float, max_det: int, nms: str = "MulticlassNMS"
) -> Sections:
    """A decoder node and an NMS, whose rows `found` are (x1, y1, x2, y2, score, class, extras)."""
    candidates = ["boxes", "scores", "counts"]
    if decoder["attrs"].get("extras"):
        candidates.append("extras")
    candidates = [unused_name(name, network) for name in candidates]
    found = unused_name("found", network)
    return {
        "parameters": {
            "conf": {"default": conf, "sets": ["decode.score_threshold"]},
            "iou": {"default": iou, "sets": ["nms.iou_threshold"]},
            "max_det": {"default": max_det, "sets": ["nms.keep_top_k"]},
        },
        "nodes": [
            {"op": decoder["op"], "name": "decode", "inputs": decoder["inputs"], "outputs": candidates}
            | {"attrs": decoder["attrs"]},
            {"op": nms, "name": "nms", "inputs": candidates, "outputs": [found]},
        ],
        "outputs": [found],
        "detections": box_score_class(found),
    }


def box_score_class(tensor: str) -> Sections:
    return {
        "boxes": {"tensor": tensor},
        "scores": {"tensor": tensor, "column": 4},
        "classes": {"tensor": tensor, "column": 5},
    }


def finished_rows(detections: Sections, *, conf: float) -> Sections:
    """For a network that chooses its own rows, so that only a threshold is left to apply."""
    return {"parameters": {"iou": {"sets": []}}, "detections": detections | {"threshold": conf}}


def zoo_labels(file: str) -> list[str]:
    return names_in(read_text(zoo.FOLDER / file))


def unused_name(name: str, network: Network) -> str:
    while name in network.graph.tensors:
        name += "_"
    return name
