"""How a node's time and arena grow with ten times the input, and with scores that defeat sorting.

Ten times the size is ten times the boxes, rois, masks, cells, pixels or queries. The proposal nodes also get ten times
both limits, and attention ten times the keys, which is a hundred times the arithmetic.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import graphrt
from bench import workloads
from bench.timing import interleaved
from graphrt import Constant, Tensor, ops

_Case = tuple[Callable[..., Any], dict[str, np.ndarray]]
"""An op or a function of tensors, and its inputs. Those named "scores" or "conf" are also tried in each other form."""

_AWKWARD_SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "all equal": lambda scores: np.full_like(scores, 0.5),
    "saturated": lambda scores: np.minimum(scores * 50, 1),
    "8-bit": lambda scores: np.round(scores * 255) / 255,
    "logits": lambda scores: np.log(scores + 1e-30) - np.log1p(1e-6 - scores) + 4,
}


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _side(usual: int, times: int) -> int:
    """Of a square with so many times the area."""
    return round(usual * times**0.5)


def _boxes_and_scores(times: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """[1, box, 4] and [1, box, class], as for NonMaxSuppression."""
    boxes, scores = workloads.non_max_suppression(times).inputs.values()
    return boxes, np.ascontiguousarray(scores[:, :classes].transpose(0, 2, 1))


def _centres_and_sizes(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], axis=-1)


def _head(times: int, classes: int, keypoints: int) -> _Case:
    """A YOLOv8's, as one level. About one cell in thirty has a score that passes."""
    side = _side(92, times)
    scores = np.random.default_rng(0).random((1, classes, side, side), np.float32) ** (40 * classes)
    inputs = {"sides": _normal(1, 64, side, side), "scores": scores}
    head = ops.DistanceDecode(scores="probabilities", strides=[8], bins=16, contents=["box", "classes"])
    if keypoints:
        inputs["points"] = _normal(1, 2 * keypoints, side, side)
        head = head.replace(landmarks=keypoints, contents=["box", "classes", "landmarks"])
    nms = ops.MulticlassNMS(score_threshold=0.25, keep_top_k=300)
    return lambda *maps: nms(*head(*maps)[: 4 if keypoints else 3]), inputs


def _post_process(times: int, is_regular: bool) -> _Case:
    boxes, scores = _boxes_and_scores(times, classes=80)
    op = ops.DetectionPostProcess(num_classes=80, score_threshold=0.01, max_detections=100, use_regular_nms=is_regular)
    return op, {"encodings": _normal(*boxes.shape), "scores": scores, "anchors": _centres_and_sizes(boxes[0])}


def _gaussian_nms(times: int) -> _Case:
    """With the limit on candidates that Ultralytics has."""
    boxes, scores = _boxes_and_scores(times, classes=15)
    op = ops.GaussianNMS(score_threshold=0.25, iou_threshold=0.7, nms_top_k=30_000, keep_top_k=300)
    inputs = {"boxes": boxes, "scores": scores, "angles": _normal(*boxes.shape[:2], 1) / 10}
    return lambda boxes, scores, angles: op(boxes, scores, None, angles), inputs


def _nms_rotated(times: int) -> _Case:
    boxes, scores = _boxes_and_scores(times, classes=1)
    rotated = np.concatenate([_centres_and_sizes(boxes), _normal(*boxes.shape[:2], 1) / 10], axis=-1)
    op = ops.NMSRotated(max_output_boxes_per_class=300, iou_threshold=0.5, score_threshold=0.01)
    return op, {"boxes": rotated, "scores": scores.reshape(1, 1, -1)}


def _top_k(times: int) -> _Case:
    _, scores = _boxes_and_scores(times, classes=80)
    return lambda scores: ops.TopK()(scores, [300]), {"scores": scores.reshape(1, -1)}


def _masks(times: int, op: graphrt.Op) -> _Case:
    boxes = workloads.non_max_suppression().inputs["boxes"][0, : 30 * times]
    return op, {"maps": _normal(32, 160, 160), "boxes": boxes, "coefficients": _normal(len(boxes), 32)}


def _picture(times: int) -> _Case:
    pixels = np.random.default_rng(0).integers(256, size=(1, _side(720, times), _side(1280, times), 3), dtype=np.uint8)
    return ops.PreparePicture(size=[_side(640, times)] * 2, resize="letterbox"), {"pixels": pixels}


def _attention(times: int) -> _Case:
    def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return ops.MatMul()(ops.Softmax()(ops.MatMul()(queries, keys)), values)

    count = 400 * times
    return attend, {"queries": _normal(2, count, 32), "keys": _normal(2, 32, count), "values": _normal(2, count, 64)}


def _deformable_attention(times: int) -> _Case:
    def attend(maps: Tensor, grid: Tensor, weights: Tensor) -> Tensor:
        return ops.ReduceSum(keepdims=False)(ops.Mul()(ops.GridSample()(maps, grid), weights), [-1])

    side = _side(40, times)
    grid = _normal(8, 300 * times, 12, 2) / 2
    return attend, {"maps": _normal(8, 32, side, side), "grid": grid, "weights": _normal(8, 1, 300 * times, 12)}


def _integer_conv(times: int, window: int, group: int = 1, is_rounded: bool = False) -> _Case:
    """Of 64 channels, on an NHWC map. A rounded one reads and writes floats, and any other bytes."""

    def layer(x: Tensor) -> Tensor:
        x = ops.Transpose(perm=[0, 3, 1, 2])(x)
        if is_rounded:
            x = ops.QuantizeLinear()(x, np.linspace(1, 2, 64, dtype=np.float32))
        whole = Constant((10 * _normal(64, 64 // group, window, window)).astype(np.int8))
        conv = ops.Conv(group=group, pads=[window // 2] * 4)
        y = conv(ops.DequantizeLinear()(x, 0.05), ops.DequantizeLinear()(whole, 0.01))
        return ops.Transpose(perm=[0, 2, 3, 1])(y if is_rounded else ops.QuantizeLinear()(y, 0.1))

    side = _side(80, times)
    levels = 50 * np.abs(_normal(1, side, side, 64))
    return layer, {"x": levels if is_rounded else levels.clip(max=255).astype(np.uint8)}


_CASES: dict[str, Callable[[int], _Case]] = {
    "Proposal": workloads.proposal,
    "GenerateProposals": lambda times: workloads.as_generate_proposals(workloads.proposal(times)),
    "DetectionOutput": workloads.detection_output,
    "NonMaxSuppression": workloads.non_max_suppression,
    **{f"MulticlassNMS, {m}": partial(workloads.multiclass_nms, m) for m in ("hard", "soft_gaussian", "matrix_linear")},
    "DistanceDecode and NMS, 80 classes": partial(_head, classes=80, keypoints=0),
    "DistanceDecode and NMS, 17 keypoints": partial(_head, classes=1, keypoints=17),
    "DetectionPostProcess, fast": partial(_post_process, is_regular=False),
    "DetectionPostProcess, regular": partial(_post_process, is_regular=True),
    "GaussianNMS": _gaussian_nms,
    "NMSRotated": _nms_rotated,
    "TopK": _top_k,
    "RoIAlign": workloads.roi_align,
    "AssembleMasks": partial(_masks, op=ops.AssembleMasks(size=[640, 640])),
    "HasMask": partial(_masks, op=ops.HasMask(size=[640, 640])),
    "PreparePicture": _picture,
    "attention": _attention,
    "deformable attention": _deformable_attention,
    "8-bit Conv, 1x1": partial(_integer_conv, window=1),
    "8-bit Conv, 3x3": partial(_integer_conv, window=3),
    "8-bit Conv, depthwise": partial(_integer_conv, window=3, group=64),
    "Conv that rounds its input, 1x1": partial(_integer_conv, window=1, is_rounded=True),
}


def _compiled(case: _Case) -> graphrt.Model:
    build, inputs = case
    result = build(*(graphrt.Input(name, array.shape, array.dtype) for name, array in inputs.items()))
    graph = graphrt.Graph({"y": result[0] if isinstance(result, tuple) else result})
    return graphrt.compile(graph, threads=1, fallback=False)


def _print_row(name: str, make: Callable[[int], _Case], rounds: int) -> None:
    cases = {times: make(times) for times in (1, 10)}
    models = {times: _compiled(case) for times, case in cases.items()}
    usual_inputs, large_inputs = (case[1] for case in cases.values())
    runners = {"usual": partial(models[1].run, usual_inputs), "large": partial(models[10].run, large_inputs)}
    scores = large_inputs.keys() & {"scores", "conf"}
    kinds = list(_AWKWARD_SCORES) if scores else []
    for kind in kinds:
        changed = {key: _AWKWARD_SCORES[kind](large_inputs[key]) for key in scores}
        runners[kind] = partial(models[10].run, large_inputs | changed)
    seconds = interleaved(runners, max(1, rounds // 5))

    slowest = max(kinds, key=seconds.__getitem__, default=None)
    cells = [
        name,
        f"{1e3 * seconds['large']:.3g}",
        f"{seconds['large'] / seconds['usual']:.1f} x",
        f"{1e3 * seconds[slowest]:.3g}, {slowest}" if slowest else "",
        " and ".join(f"{model.plan().memory.arena_bytes / 1e6:.1f}" for model in models.values()),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def run(models: Path, rounds: int) -> None:
    print("\n| node | ms at ten times the size | growth | ms with the slowest scores | arena at both sizes, MB |")
    print("| --- | --- | --- | --- | --- |")
    for name, make in _CASES.items():
        _print_row(name, make, rounds)
