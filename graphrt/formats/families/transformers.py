"""The DETR family as Hugging Face's transformers exports it: `logits` and `pred_boxes`, with config files beside."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphrt.errors import FileError
from graphrt.formats.families.sections import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    ONE_IN_255,
    TODO,
    Sections,
    decode_and_suppress,
    normalisation,
)
from graphrt.formats.files import read_json_object
from graphrt.formats.fitting import declared_size
from graphrt.formats.network import Network
from graphrt.tensor import Input

# Each query has one class, and the last is "nothing".
_WITH_SOFTMAX = ("detr", "table-transformer", "yolos")
# Each pair of a query and a class has a score of its own, and the best pairs are kept: 100, or one for each query.
_BEST_100_PAIRS = ("conditional_detr", "dab-detr", "deformable_detr", "lw_detr")
_REAL_TIME = ("rt_detr", "rt_detr_v2", "d_fine", "deimv2")
_INTERPOLATIONS = {1: "pillow_lanczos", 2: "pillow_linear", 3: "pillow_cubic"}
"""By Pillow's numbers, which the preprocessor's file uses."""
_YOLOS_PATCH = 16


def recognise(network: Network) -> Sections | None:
    graph = network.graph
    has_inputs = graph.inputs.keys() - {"pixel_mask"} == {"pixel_values"} and graph.inputs["pixel_values"].rank == 4
    if not has_inputs or not {"logits", "pred_boxes"} <= graph.outputs.keys() or network.path is None:
        return None
    config = _read_beside(network.path, "config.json")
    kind = config.get("model_type")
    settings = _read_beside(network.path, "preprocessor_config.json")
    _check_settings(settings, kind, network.path)
    picture = _picture(settings, graph.inputs["pixel_values"], kind)

    if kind in _WITH_SOFTMAX or (kind in _REAL_TIME and config.get("use_focal_loss") is False):
        sections = _best_class_of_each_query(network)
    elif kind in _REAL_TIME:
        sections = _best_pairs(network, "logits", max_det=config.get("num_queries", 300))
    else:
        sections = _best_pairs(network, "logits" if kind in _BEST_100_PAIRS else TODO, max_det=100)
    sections["detections"]["boxes"]["units"] = "fractions"
    if "pixel_mask" in graph.inputs:  # One picture needs no padding, so all of it counts.
        sections["parameters"]["pixel_mask"] = {"default": 1, "sets": ["pixel_mask"]}
    if isinstance(names := config.get("id2label"), dict):
        count = 1 + max((int(key) for key in names if key.isdecimal() and len(key) < 6), default=-1)
        sections["labels"] = [str(names.get(str(index), index)) for index in range(count)]
    job = f"a {kind} of transformers" if kind else "a model of transformers, without its config.json"
    return {"about": {"job": job}, "picture": picture, **sections}


def _read_beside(model: Path, name: str) -> dict[str, Any]:
    """Repositories on the hub keep the exports in a folder `onnx`, and the config files above it."""
    folder = model.absolute().parent
    if not (folder / name).is_file() and folder.name == "onnx":
        folder = folder.parent
    return read_json_object(folder / name) if (folder / name).is_file() else {}


def _check_settings(settings: dict[str, Any], kind: object, model: Path) -> None:
    def expect(key: str, is_valid: Callable[[Any], bool], expected: str) -> None:
        if key in settings and not is_valid(settings[key]):
            message = f"{key!r} in its preprocessor_config.json is {settings[key]!r:.60}, expected {expected}"
            raise FileError(message, str(model))

    for flag in ("do_resize", "do_rescale", "do_normalize"):
        expect(flag, lambda value: isinstance(value, int | None), "true or false")
    expect("resample", lambda value: isinstance(value, int), "the number of one of Pillow's filters")
    if settings.get("do_rescale", True):
        expect("rescale_factor", _is_divisor, "a number other than 0")
    if _normalises(settings, kind):
        expect("image_mean", lambda value: all(map(_is_number, _as_list(value))), "numbers")
        expect("image_std", lambda value: all(map(_is_divisor, _as_list(value))), "numbers other than 0")


def _normalises(settings: dict[str, Any], kind: object) -> bool:
    return bool(settings.get("do_normalize", kind not in _REAL_TIME))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def _is_divisor(value: object) -> bool:
    return _is_number(value) and value != 0


def _as_list(value: object) -> list[object]:
    """One number may serve all channels."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _picture(settings: dict[str, Any], x: Input, kind: object) -> Sections:
    if not settings:
        return {"size": declared_size(x) or TODO, "interpolation": "pillow_linear", "mean": TODO, "scale": TODO}
    picture = _resizing(settings, x)
    if kind == "yolos" and picture.get("resize") == "shorter_side":
        picture["multiple"] = _YOLOS_PATCH
    picture["interpolation"] = _INTERPOLATIONS.get(settings.get("resample", 2), TODO)
    factor = settings.get("rescale_factor", ONE_IN_255) if settings.get("do_rescale", True) else 1
    if not _normalises(settings, kind):
        return picture | {"scale": [factor]}
    mean = _as_list(settings.get("image_mean", IMAGENET_MEAN))
    return picture | normalisation(mean, _as_list(settings.get("image_std", IMAGENET_DEVIATION)), factor)


def _resizing(settings: dict[str, Any], x: Input) -> Sections:
    size = settings.get("size")
    if isinstance(size, int):  # As the library once wrote it.
        size = {"shortest_edge": size, "longest_edge": settings.get("max_size")}
    if not isinstance(size, dict) or not settings.get("do_resize", True) or settings.get("pad_size"):
        return {"size": declared_size(x) or TODO, "resize": TODO}
    size = {key: value for key, value in size.items() if value is not None}
    if size.keys() == {"height", "width"}:
        return {"size": declared_size(x) or [size["height"], size["width"]]}
    if "shortest_edge" not in size:
        return {"size": declared_size(x) or TODO, "resize": TODO}
    if fixed := declared_size(x):
        return {"size": fixed}
    return {"size": [size["shortest_edge"], size.get("longest_edge", 1333)], "resize": "shorter_side"}


def _decoder(classes: str, **attributes: object) -> Sections:
    attributes = {"contents": ["box", "classes"], "layout": "NHWC", **attributes}
    return {"op": "PlainDecode", "inputs": ["pred_boxes", classes], "attrs": attributes}


def _best_pairs(network: Network, scores: str, max_det: int) -> Sections:
    # These networks need no NMS, and at an IoU of 1 nothing is suppressed.
    return decode_and_suppress(network, _decoder("logits", scores=scores), conf=0.5, iou=1, max_det=max_det)


def _best_class_of_each_query(network: Network) -> Sections:
    decoder = _decoder("object_probabilities", scores="probabilities", best_class_only=True)
    sections = decode_and_suppress(network, decoder, conf=0.5, iou=1, max_det=300)
    bounds = {"first_class": [0], "no_object_class": [-1], "class_axis": [2]}
    sections["constants"] = bounds
    sections["nodes"][:0] = [
        {"op": "Softmax", "inputs": ["logits"], "outputs": ["class_probabilities"]},
        {"op": "Slice", "inputs": ["class_probabilities", *bounds], "outputs": ["object_probabilities"]},
    ]
    return sections
