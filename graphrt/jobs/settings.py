"""What decides a job's results, and so must not change before it is resumed."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from graphrt.detect.detector import Detector
from graphrt.errors import FileError
from graphrt.graph import Graph
from graphrt.op import Op
from graphrt.tensor import Tensor

Settings: TypeAlias = Mapping[str, object]
START_AGAIN = "start it again without --resume"

_DIGESTS = {
    "font": "another font",
    "detector": "another model: its graph, weights, preparation or labels differ",
}
"""The settings whose values would mean nothing to a reader, with what to say instead."""

_ADDED_LATER = {"tile": None, "track": False, "vid_stride": 1}
"""The settings that the job of an older release lacks, with the values that it ran with."""


def job_settings(detector: Detector, options: Settings, font_bytes: bytes | None) -> Settings:
    """The model counts by its content, whatever files it came from. `options` are the user's other choices."""
    description = json.dumps(detector._description, default=_as_plain_data)
    return {
        **options,
        "font": None if font_bytes is None else _digest(font_bytes),
        "detector": _digest(description.encode()),
    }


def check_settings(earlier: Settings, settings: Settings, place: Path) -> None:
    for name, value in json.loads(json.dumps(settings)).items():  # In the form in which `earlier` was read.
        if name not in earlier and name not in _ADDED_LATER:
            raise FileError(f"the job was started by another version of graphrt; {START_AGAIN}", str(place))
        earlier_value = earlier.get(name, _ADDED_LATER.get(name))
        if earlier_value != value:
            difference = _DIGESTS.get(name) or f"{name} {earlier_value!r}, not {value!r}"
            raise FileError(f"the job was started with {difference}; {START_AGAIN}", str(place))


def check_folder(earlier_folder: str, source: str, place: Path) -> None:
    """In another working folder, a relative name would mean another file."""
    if not os.path.isabs(source) and earlier_folder != os.getcwd():
        raise FileError(f"the job was started in the folder {earlier_folder}; go there, or {START_AGAIN}", str(place))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _as_plain_data(value: object) -> object:
    """A part of a detector's description, for `json.dumps`. Unlike a pickle, it is the same in every process."""
    if isinstance(value, Graph):
        return _graph_as_plain_data(value)
    if isinstance(value, Op):
        return [value.op_name, {name: getattr(value, name) for name in value.declared()}]
    if isinstance(value, np.ndarray | np.generic):
        return [str(value.dtype), value.shape, _digest(value.tobytes())]
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        # Fields that are not compared hold places in files, for messages.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    return repr(value)


def _graph_as_plain_data(graph: Graph) -> object:
    computed = [tensor for node in graph.nodes for tensor in node.outputs]
    tensors: list[Tensor | None] = [None, *graph.inputs.values(), *graph.constants, *computed]
    numbers = {tensor: number for number, tensor in enumerate(tensors)}
    return {
        "inputs": {name: [str(tensor), tensor.default] for name, tensor in graph.inputs.items()},
        "constants": [tensor.value for tensor in graph.constants],
        "nodes": [[node.op, [numbers[tensor] for tensor in node.inputs]] for node in graph.nodes],
        "outputs": {name: numbers[tensor] for name, tensor in graph.outputs.items()},
    }
