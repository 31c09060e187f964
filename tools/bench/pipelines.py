"""From a decoded picture to boxes, an NPU's tail, and the memory of a long job."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import graphrt
from bench import yolo11
from bench.network_peers import onnx_peers
from bench.startup import measure
from bench.timing import interleaved, print_header, print_row
from published import read_published

_STRIDES = 8, 16, 32
_BOX_SCALE, _CLASS_SCALE, _ZERO = 0.08, 1 / 255, -128


def _nms(boxes: np.ndarray, scores: np.ndarray, threshold: float, offset: int = 0) -> list[int]:
    order, kept, areas = np.argsort(-scores, kind="stable"), [], (boxes[:, 2:] - boxes[:, :2] + offset).prod(1)
    while len(order):
        best, order = order[0], order[1:]
        kept.append(best)
        sides = np.minimum(boxes[best, 2:], boxes[order, 2:]) - np.maximum(boxes[best, :2], boxes[order, :2]) + offset
        common = np.maximum(sides, 0).prod(1)
        order = order[common <= threshold * (areas[best] + areas[order] - common)]
    return kept


def _yolox(models: Path, picture: np.ndarray, threads: int, rounds: int) -> None:
    """The script thresholds before it decodes, and makes its grid once."""
    path, _, inputs, _ = read_published(models / "yolox_nano")
    network = onnx_peers(path, inputs, threads)["onnxruntime"]
    grid = np.concatenate(
        [np.c_[np.indices((416 // s,) * 2)[::-1].reshape(2, -1).T, [s] * (416 // s) ** 2] for s in _STRIDES]
    )
    cv2.setNumThreads(1)  # Its pool only competes with onnxruntime's.

    def script(bgr: np.ndarray) -> np.ndarray:
        ratio = 416 / max(bgr.shape)
        height, width = (int(side * ratio) for side in bgr.shape[:2])
        canvas = np.full((416, 416, 3), 114, np.uint8)
        canvas[:height, :width] = cv2.resize(bgr, (width, height))
        inputs["images"] = np.ascontiguousarray(canvas.transpose(2, 0, 1), np.float32)[None]
        rows = network()[0][0]
        likely = np.flatnonzero(rows[:, 4] > 0.3)
        scores = rows[likely, 4] * rows[likely, 5:].max(1)
        rows, cells, scores = rows[likely[scores > 0.3]], grid[likely[scores > 0.3]], scores[scores > 0.3]
        centres, halves = (rows[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(rows[:, 2:4]) * cells[:, 2:] / 2
        boxes = np.hstack([centres - halves, centres + halves])
        kept = _nms(boxes, scores, 0.45, 1)
        return np.c_[(boxes[kept] / ratio).clip(0, bgr.shape[1::-1] * 2), rows[kept, 5:].argmax(1)]

    ours = partial(graphrt.Detector("yolox_nano", path.parent, threads=threads), picture)
    theirs = partial(script, np.ascontiguousarray(picture[..., ::-1]))
    np.testing.assert_allclose(np.c_[ours().xyxy, ours().class_id], theirs(), atol=0.002 * len(picture))
    print_row(
        [f"yolox_nano, {picture.shape[1]} x {picture.shape[0]}", threads],
        interleaved({"graphrt": ours, "script": theirs}, rounds),
    )


def _quantised_head(objects: int) -> list[np.ndarray]:
    """A YOLOv8's int8 maps at 640 x 640 with 80 classes. Nine cells see each object; training assigns it ten."""
    rng, tensors = np.random.default_rng(0), []
    for stride in _STRIDES:
        side = 640 // stride
        tensors += [
            rng.integers(-128, -60, (1, 64, side, side), np.int8),
            rng.integers(-128, -120, (1, 80, side, side), np.int8),
        ]
    for level in rng.integers(3, size=objects):
        boxes, classes = tensors[2 * level][0], tensors[2 * level + 1][0]
        (y, x), label, sides = rng.integers(1, classes.shape[1] - 1, 2), rng.integers(80), rng.integers(3, 12, 4)
        for dy, dx in np.ndindex(3, 3):
            classes[label, y + dy - 1, x + dx - 1] = rng.integers(-50, 120)
            boxes[np.arange(4) * 16 + sides + [dx - 1, dy - 1, 1 - dx, 1 - dy], y + dy - 1, x + dx - 1] = 40
    return tensors


def _numpy_tail(tensors: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """It compares integers, dequantises and decodes only the cells that pass, and has no loop but NMS's."""
    found = []
    for stride, boxes, classes in zip(_STRIDES, tensors[::2], tensors[1::2]):
        best = classes[0].max(axis)
        y, x = np.nonzero(best > int(np.floor(0.25 / _CLASS_SCALE + _ZERO)))
        boxes, classes = (t[0][:, y, x].T if axis == 0 else t[0][y, x] for t in (boxes, classes))
        found.append((boxes, np.c_[x + 0.5, y + 0.5, np.full(len(x), stride)], best[y, x], classes.argmax(1)))
    logits, cells, best, labels = map(np.concatenate, zip(*found))
    weights = np.exp(logits.reshape(-1, 4, 16) * np.float32(_BOX_SCALE))
    distances = weights @ np.arange(16, dtype=np.float32) / weights.sum(2)
    boxes = np.hstack([cells[:, :2] - distances[:, :2], cells[:, :2] + distances[:, 2:]]) * cells[:, 2:]
    scores = (best.astype(np.float32) - _ZERO) * _CLASS_SCALE
    return np.c_[boxes, scores, labels][_nms(boxes + 4096 * labels[:, None], scores, 0.7)]


def _tail(objects: int, layout: str, rounds: int) -> None:
    tensors, name, zero = _quantised_head(objects), "yolov8_tail_int8_nchw", _ZERO
    theirs = partial(_numpy_tail, tensors, 0)
    if layout == "NHWC":
        tensors = [np.ascontiguousarray(np.moveaxis(tensor, 1, 3)) for tensor in tensors]
        theirs, name, zero = partial(_numpy_tail, tensors, 2), "yolov8_tail_uint8_nhwc", 0
        tensors = [tensor.view(np.uint8) ^ 128 for tensor in tensors]
    graph = graphrt.load(name, parameters={"scales": [_BOX_SCALE, _CLASS_SCALE] * 3, "zero_points": [zero] * 6})
    ours = partial(graphrt.compile(graph, threads=1).run, dict(zip(graph.inputs, tensors)))
    np.testing.assert_allclose(ours()["found"], theirs(), atol=1e-2)
    print_row(
        [f"8-bit YOLOv8 tail, {layout}, {objects} objects", 1], interleaved({"graphrt": ours, "NumPy": theirs}, rounds)
    )


def _long_job(models: Path, photo: Image.Image) -> None:
    print("\n| pictures | seconds | peak memory, MB |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        pictures = Path(folder) / "pictures"
        pictures.mkdir()
        for size in range(50):
            photo.resize((400 + 8 * size, 300 + 5 * size)).save(f"{folder}/{size}.jpg")
        command = ["-m", "graphrt", "run", "ultraface_rfb_320", "--weights", models / "ultraface_rfb_320"]
        subprocess.run([sys.executable, *command, f"{folder}/0.jpg"], check=True, capture_output=True)
        for first, count in ((0, 1_000), (1_000, 10_000)):
            for number in range(first, count):
                os.link(f"{folder}/{number % 50}.jpg", pictures / f"{number}.jpg")
            seconds, _, megabytes = measure([*command, pictures, "--output", f"{folder}/found.json"])
            print(f"| {count:,} | {seconds:.1f} | {megabytes:.0f} |")


def run(models: Path, rounds: int) -> None:
    photo = Image.open(models.parent / "pictures/coffee.png").convert("RGB")
    print_header("work", "threads")
    for threads in (1, 2):
        for size in (photo.size, (1920, 1280)):
            _yolox(models, np.asarray(photo.resize(size)), threads, rounds)
    yolo11.run(models, np.asarray(photo.resize((1280, 720))), rounds)
    for layout in ("NCHW", "NHWC"):
        for objects in (5, 30):
            _tail(objects, layout, rounds)
    _long_job(models, photo)
