"""YOLO11n from a decoded picture to boxes, beside an OpenCV and NumPy script around each peer."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import graphrt
from bench.detectors import write_export
from bench.network_peers import onnx_peers
from bench.timing import interleaved, print_row

_SIDE = 640
_CLASSES = 80
_CONF = 0.25
_IOU = 0.7
_MOST_BOXES = 300
_CELLS_PER_LEVEL = 70
"""So many pass. Training gives each object ten cells."""


def _prepare(bgr: np.ndarray, blob: np.ndarray) -> tuple[float, np.ndarray]:
    """Letterboxes the picture into `blob`, and gives its scale and where its corner is."""
    ratio = _SIDE / max(bgr.shape)
    height, width = (round(side * ratio) for side in bgr.shape[:2])
    top, left = (_SIDE - height) // 2, (_SIDE - width) // 2
    margins = top, _SIDE - height - top, left, _SIDE - width - left
    canvas = cv2.copyMakeBorder(cv2.resize(bgr, (width, height)), *margins, cv2.BORDER_CONSTANT, value=[114] * 3)
    for plane, target in zip(cv2.split(canvas)[::-1], blob[0]):
        np.multiply(plane, np.float32(1 / 255), out=target)
    return ratio, np.array([left, top] * 2)


def _script(network: Callable[[], Sequence[np.ndarray]], blob: np.ndarray, bgr: np.ndarray) -> np.ndarray:
    """It reuses its input, and reads only the columns that pass."""
    ratio, corner = _prepare(bgr, blob)
    columns = network()[0][0]
    rows = columns[:, columns[4:].max(0) > _CONF].T
    scores, labels = rows[:, 4:].max(1), rows[:, 4:].argmax(1)
    rectangles = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]])
    kept = cv2.dnn.NMSBoxesBatched(rectangles, scores, labels, _CONF, _IOU)[:_MOST_BOXES]
    near, sizes = rectangles[kept, :2], rectangles[kept, 2:]
    boxes = ((np.hstack([near, near + sizes]) - corner) / ratio).clip(0, bgr.shape[1::-1] * 2)
    return np.c_[boxes, scores[kept], labels[kept]]


def write_with_objects(models: Path, folder: Path, blob: np.ndarray) -> Path:
    """Random weights find nothing, so the last layers are set to find some tens of objects in `blob`, at all levels."""
    path = write_export(models, "yolo11n", folder)
    model = onnx.load(path)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    flattened = {node.input[0] for node in model.graph.node if node.op_type == "Reshape"}
    last = [node for node in model.graph.node if node.output[0] in flattened and "/cv" in node.name]
    probe = onnx.load(path)
    probe.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in last)
    maps = onnxruntime.InferenceSession(probe.SerializeToString()).run(None, {"images": blob})[1:]
    for node, (values,) in zip(last, maps):
        weights, bias = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
        if len(values) == _CLASSES:
            means, spread = values.mean((1, 2)), values.std((1, 2)).mean()
            best = np.sort((values - means[:, None, None]).max(0), axis=None) / spread
            cut = best[-_CELLS_PER_LEVEL - 1 :][:2].mean()
            weights, bias = weights / spread, (bias - means) / spread - cut + np.log(_CONF / (1 - _CONF))
        else:
            bias = np.zeros_like(bias)  # Boxes are then large enough for neighbouring cells to see the same object.
        for name, changed in zip(node.input[1:], (weights, bias)):
            constants[name].CopyFrom(numpy_helper.from_array(changed.astype(np.float32), name))
    onnx.save(model, path)
    return path


def _count_matches(ours: np.ndarray, theirs: np.ndarray) -> int:
    """Rows of box, score and class. The two resize with different rounding, so a few near a threshold may differ."""
    differences = np.abs(ours[:, None] - theirs)
    return int((differences <= [1, 1, 1, 1, 0.05, 0]).all(2).any(1).sum())


def run(models: Path, rgb: np.ndarray, rounds: int) -> None:
    cv2.setNumThreads(1)  # Its pool only competes with the peers' own.
    bgr = np.ascontiguousarray(rgb[..., ::-1])
    blob = np.empty((1, 3, _SIDE, _SIDE), np.float32)
    _prepare(bgr, blob)
    with tempfile.TemporaryDirectory() as folder:
        path = write_with_objects(models, Path(folder), blob)
        for threads in (1, 2):
            ours = partial(graphrt.Detector(path, conf=_CONF, iou=_IOU, max_det=_MOST_BOXES, threads=threads), rgb)
            found = ours()
            runners = {"graphrt": ours}
            for name, network in onnx_peers(path, {"images": blob}, threads).items():
                runners[name] = partial(_script, network, blob, bgr)
                expected = runners[name]()
                matches = _count_matches(np.c_[found.xyxy, found.confidence, found.class_id], expected)
                assert matches >= 0.9 * max(len(found), len(expected), 1), (name, matches, len(found), len(expected))
            work = f"yolo11n, {rgb.shape[1]} x {rgb.shape[0]}, {len(found)} objects"
            print_row([work, threads], interleaved(runners, rounds))
