"""A detector of each family that is recognised, with the files that describe it.

A name such as `m.onnx/names` stands for a text inside that network: an entry of an ONNX file's metadata, or a member of
a TFLite file's archive. It is damaged as a text, and then put in.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from graphrt import Graph, Input, Tensor, ops
from support import tflite_detectors

Files = dict[str, bytes]
_NAMES = "{0: 'cat', 1: 'dog'}"
_LABELS = b"cat\ndog\n"
_WRAPPER = b"""version: 1
network: {file: m.onnx, outputs: [output0]}
picture: {size: [32, 32], resize: letterbox, pad_value: 114, scale: [0.004], layout: NCHW, channels: RGB}
parameters: {conf: {default: 0.25, sets: [decode.score_threshold]}}
nodes:
  - {op: PlainDecode, name: decode, inputs: [output0], outputs: [boxes, scores, counts, extras],
     attrs: {contents: [box+classes+extras], extras: 6, scores: probabilities}}
  - {op: MulticlassNMS, inputs: [boxes, scores, counts, extras], outputs: [found], attrs: {keep_top_k: 5}}
outputs: [found]
detections:
  boxes: {tensor: found, format: xyxy, order: xy, units: pixels}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
  landmarks: {tensor: found, column: 6, points: 2, step: 3, clip: true}
  landmark_confidence: {tensor: found, column: 8, points: 2, step: 3}
  drop_repeats: true
labels: labels.txt
"""


def wrapped() -> list[Files]:
    """Detector files around a network: one for each kind of result."""
    outputs = {"output0": _columns(extras=6), "maps": np.ones((1, 6, 8, 8), np.float32)}
    files = {"m.onnx": _giving(outputs), "labels.txt": _LABELS}
    start = _WRAPPER.index(b"  landmarks")
    stop = _WRAPPER.index(b"  drop_repeats")
    rows = _WRAPPER[:start].replace(b"outputs: [output0]", b"outputs: [output0, maps]")
    kinds = (
        _WRAPPER[start:stop],
        b"  masks: {tensor: found, column: 6, prototypes: maps, drop_empty: true}\n",
        b"  angles: {tensor: found, column: 6}\n",
    )
    return [{"m.yaml": rows + kind + _WRAPPER[stop:], **files} for kind in kinds]


def bare() -> list[Files]:
    return [*_ultralytics(), *_transformers(), *_with_finished_rows(), *_tflite()]


def _columns(extras: int = 0) -> np.ndarray:
    """`[1, 4 + 2 classes + extras, 20 cells]`"""
    return np.tile(np.float32([15, 15, 10, 8, 0.1, 0.6] + [0.5] * extras)[:, None], (1, 1, 20))


def _giving(outputs: dict[str, np.ndarray], x: Tensor | None = None, *unused: Input) -> bytes:
    """An ONNX file whose outputs have these values, and depend on `x`."""
    zero = ops.Mul()(ops.ReduceMean(keepdims=False)(x or Input("images", [1, 3, "H", "W"])), 0)
    tensors = {name: ops.Cast(to=y.dtype.name)(ops.Add()(zero, np.float32(y))) for name, y in outputs.items()}
    return Graph(tensors, inputs=unused).to_onnx()


def _ultralytics() -> list[Files]:
    def export(outputs: dict[str, np.ndarray], **metadata: str) -> Files:
        metadata |= {"names": _NAMES, "stride": "32", "imgsz": "[32, 32]"}
        return {"m.onnx": _giving(outputs)} | {f"m.onnx/{key}": text.encode() for key, text in metadata.items()}

    prototypes = np.ones((1, 2, 8, 8), np.float32)
    return [
        export({"output0": _columns()}, task="detect", end2end="False"),
        export({"output0": _columns(extras=6)}, task="pose", kpt_shape="[2, 3]"),
        export({"output0": _columns(extras=2), "output1": prototypes}, task="segment"),
        export({"output0": _columns(extras=1)}, task="obb"),
        export({"output0": _columns().transpose(0, 2, 1)}, task="detect", args="{'nms': True}"),
        export({"output0": _columns(extras=1).transpose(0, 2, 1)}),
    ]


def _transformers() -> list[Files]:
    outputs = {"logits": np.float32([[[2, 0, 0]] * 4]), "pred_boxes": np.full((1, 4, 4), 0.5, np.float32)}
    network = _giving(outputs, Input("pixel_values", [1, 3, "H", "W"]))
    settings = {"resample": 2, "do_rescale": True, "rescale_factor": 0.004, "do_normalize": True}
    settings |= {"image_mean": [0.5, 0.5, 0.5], "image_std": [0.2, 0.2, 0.2]}
    seeds = []
    for kind, size in (("detr", {"shortest_edge": 32, "longest_edge": 64}), ("rt_detr", {"height": 32, "width": 32})):
        config = {"model_type": kind, "num_queries": 4, "id2label": {"0": "cat", "1": "dog"}}
        texts = {"config.json": config, "preprocessor_config.json": settings | {"size": size}}
        seeds.append({"m.onnx": network} | {name: json.dumps(text).encode() for name, text in texts.items()})
    return seeds


def _with_finished_rows() -> list[Files]:
    """RT-DETR's own export, torchvision's, and a detector that graphrt has converted."""
    rows = {"boxes": np.float32([[2, 2, 20, 20]]), "labels": np.int64([1]), "scores": np.float32([0.9])}
    images = Input("images", [1, 3, 32, 32])
    sizes = Input("orig_target_sizes", [1, 2], "int64")
    half = np.full((3, 1, 1), 0.5, np.float32)
    return [
        {"m.onnx": _giving({name: y[None] for name, y in rows.items()}, images, sizes)},
        {"m.onnx": _giving(rows, ops.Div()(ops.Sub()(images, half), half))},
        {
            "m.onnx": _giving(rows, images),
            "m.onnx/picture": b'{"size": [32, 32], "resize": "letterbox", "scale": [0.004]}',
            "m.onnx/detections": b'{"boxes": {"tensor": "boxes"}, "scores": {"tensor": "scores"}, "threshold": 0.3}',
        },
    ]


def _tflite() -> list[Files]:
    metadata = tflite_detectors.support_metadata(mean=[127.5], std=[127.5], label_files=["l.txt"], threshold=0.3)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "m.tflite"
        ssd = tflite_detectors.ssd(path, dtype="uint8", grid=(1 / 128, 128)).read_bytes()
        described = tflite_detectors.ssd(path, metadata=metadata).read_bytes()
        packed = tflite_detectors.pack(path, "l.txt", _LABELS).read_bytes()
        yolo = tflite_detectors.yolo(path, {"y": _columns() / 32}, output_grid=(0.004, -128)).read_bytes()
    dictionary = {"task": "detect", "imgsz": [32, 64], "stride": 32, "names": {"0": "cat", "1": "dog"}}
    return [
        {"m.tflite": ssd, "labels.txt": _LABELS},
        {"m.tflite": described, "m.tflite/l.txt": _LABELS},
        {"m.tflite": packed},
        {"m.tflite": yolo, "m.tflite/metadata.json": json.dumps(dictionary).encode()},
        {"m.tflite": yolo, "metadata.yaml": b"task: detect\nimgsz: [32, 64]\nnames:\n  0: cat\n  1: dog\n"},
    ]
