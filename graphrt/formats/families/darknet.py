"""Darknet's YOLOs. A cfg states all that is needed but the class names."""

import logging
from pathlib import Path
from typing import Any

from graphrt.formats.class_names import fitting_label_files
from graphrt.formats.families.sections import ONE_IN_255, Sections, decode_and_suppress, zoo_labels
from graphrt.formats.fitting import declared_size, sized_for
from graphrt.formats.network import Network

_COCO_CLASSES = 80
log = logging.getLogger("graphrt")


def recognise(network: Network) -> Sections | None:
    heads = network.darknet_heads()
    if not heads or network.path is None:
        return None
    (x,) = network.graph.inputs.values()
    size = declared_size(x)
    assert size is not None
    picture: Sections = {"size": size, "scale": [ONE_IN_255]}
    if network.metadata.get("letter_box", "0") != "0":
        picture |= {"resize": "letterbox", "pad_value": 128}
    if x.shape[1] == 1:
        picture["channels"] = "grey"

    decoder = _decoder_of_maps(network, heads, size)
    sections = decode_and_suppress(network, decoder or _decoder_of_rows(), conf=0.25, iou=0.45, max_det=300)
    if decoder is None:
        join = {"op": "Concat", "inputs": list(network.graph.outputs), "outputs": ["rows"], "attrs": {"axis": 0}}
        sections["nodes"].insert(0, join)
        sections["detections"]["boxes"]["units"] = "fractions"
    job = "a Darknet YOLO"
    if network.metadata.get("nms_kind") in ("greedynms", "diounms"):  # These also weigh the centres' distance.
        job += f" (plain IoU in place of its {network.metadata['nms_kind']})"
    sections = {"about": {"job": job}, "picture": picture, **sections}
    return sections | _labels(network.path, heads[0]["classes"])


def _decoder_of_maps(network: Network, heads: list[dict[str, Any]], size: list[int]) -> Sections | None:
    """Reads the convolutions before the [yolo] sections, and decodes only what passes. None if they are not alike."""
    rules = {(head["kind"], head["scale_x_y"], bool(head["new_coords"])) for head in heads}
    kind, scale_xy, new_coords = rules.pop()
    if rules or kind != "yolo":
        return None
    (x,) = network.graph.inputs.values()
    sized = sized_for(network.graph, x, size)
    strides = []
    for head in heads:
        down, across = sized.tensor(head["input"]).sizes[2:]
        stride = size[0] // down
        if [down * stride, across * stride] != size:
            return None
        strides.append(stride)
    attributes = {
        "dialect": "v5" if new_coords else "v3",
        "scores": "probabilities" if new_coords else "logits",
        "scale_xy": scale_xy,
        "strides": strides,
        "anchors": [side for head in heads for anchor in head["anchors"] for side in anchor],
        "anchor_counts": [len(head["anchors"]) for head in heads],
    }
    return {"op": "YoloDecode", "inputs": [head["input"] for head in heads], "attrs": attributes}


def _decoder_of_rows() -> Sections:
    """Reads the sections' own outputs. Their class scores hold the objectness already, so that is stepped over."""
    attributes = {"contents": ["box+extras+classes"], "extras": 1, "scores": "probabilities", "layout": "NHWC"}
    return {"op": "PlainDecode", "inputs": ["rows"], "attrs": attributes}


def _labels(cfg: Path, classes: int) -> Sections:
    """From the one .names file beside the cfg that has a line for each class. Without one, 80 classes are COCO's."""
    fitting = fitting_label_files(sorted(cfg.parent.glob("*.names")), classes)
    files = [file for file in fitting if file.stem == cfg.stem] or list(fitting)
    if len({tuple(fitting[file]) for file in files}) > 1:
        listed = ", ".join(file.name for file in files)
        log.warning("%s: several label files fit it (%s); choose one with --labels or labels=", cfg, listed)
        return {}
    if files:
        return {"labels": fitting[files[0]]}
    return {"labels": zoo_labels("detectors/coco_darknet.txt")} if classes == _COCO_CLASSES else {}
