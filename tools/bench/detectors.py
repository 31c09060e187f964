"""The float32 ONNX detectors that are timed: their files, and an input for each."""

import gzip
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench.random_networks import RANDOM_NETWORKS
from published import read_published

Inputs = dict[str, np.ndarray]

_WITH_CARDS = ("ultraface_rfb_320", "yunet_n_dynamic", "yolox_nano", "picodet_xs_320", "blazeface_back_tf")
_RECENT = ("fastestdet", "deimv2_atto")
_EXPORTS = ("yolo11n", "yolo26n")


def write_export(models: Path, name: str, folder: Path) -> Path:
    """A full-size export comes with zeros for its convolutions' weights. This gives it random ones."""
    model = onnx.load_from_string(gzip.decompress((models.parent / f"exports/speed/{name}.onnx.gz").read_bytes()))
    rng = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.ndim == 4 and values.size > 64 and not values.any():
            weights = rng.normal(0, math.prod(values.shape[1:]) ** -0.5, values.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
    path = folder / f"{name}.onnx"
    onnx.save(model, path)
    return path


def with_card(models: Path, name: str) -> tuple[str, Path, Inputs]:
    path, _, inputs, _ = read_published(models / name)
    return name, path, inputs


def published_onnx(models: Path, name: str) -> tuple[str, Path, Inputs]:
    """One from the `published` folder beside `models`, with the inputs of its reference outputs."""
    folder = models.parent / "published" / name
    reference = np.load(folder / "reference.npz")
    inputs = {key.removeprefix("input/"): reference[key] for key in reference if key.startswith("input/")}
    return name, next(folder.glob("*.onnx")), inputs


def onnx_detectors(models: Path, folder: Path) -> Iterator[tuple[str, Path, Inputs]]:
    """Those that have no file of their own get one in `folder`."""
    for name in _WITH_CARDS:
        yield with_card(models, name)
    for name in _RECENT:
        yield published_onnx(models, name)
    rng = np.random.default_rng(0)
    for name in _EXPORTS:
        yield name, write_export(models, name, folder), {"images": rng.random((1, 3, 640, 640), np.float32)}
    for make in RANDOM_NETWORKS:
        graph = make()
        path = folder / f"{make.__name__}.onnx"
        graph.save(path)
        yield make.__name__, path, {"x": rng.standard_normal(graph.inputs["x"].sizes, np.float32)}
