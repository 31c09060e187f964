"""Samples for the kernels and paths that the stock samples are too small or too regular to reach."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrt import Constant, Tensor, ops
from graphrt.testing import Sample


def further_samples() -> list[Sample]:
    return [*_convolutions(), *_work_of_whole_groups(), *_detection()]


def _normal(*shape: int) -> NDArray[Any]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _boxes(*shape: int, extent: float) -> NDArray[Any]:
    corners = extent * np.abs(_normal(*shape, 2))
    return np.concatenate([corners, corners + 10], axis=-1)


def _convolutions() -> Iterator[Sample]:
    """Channels that fill each width of vector and each tile, and some that leave a part over."""
    for channels, filters in [(3, 3), (4, 8), (8, 16), (6, 21)]:
        x = _normal(1, channels, 5, 7)
        weights = _normal(filters, channels, 3, 3)
        yield Sample(ops.Conv(pads=[1] * 4), x, Constant(weights), Constant(_normal(filters)))
        yield Sample(ops.Conv(strides=[2, 2]), x, weights)
        for stride in (1, 2):
            depthwise = ops.Conv(group=channels, pads=[1] * 4, strides=[stride] * 2)
            yield Sample(depthwise, x, Constant(_normal(channels, 1, 3, 3)))
        yield Sample(ops.MaxPool(kernel_shape=[3, 3], pads=[1] * 4), x)


def _work_of_whole_groups() -> Iterator[Sample]:
    """A long column or a large window is shared by a work group, through local memory."""
    for op in (ops.GlobalAveragePool(), ops.MaxPool(kernel_shape=[17, 17]), ops.AveragePool(kernel_shape=[17, 17])):
        yield Sample(op, _normal(1, 4, 18, 17))
    along_rows = ops.Softmax(), ops.LogSoftmax(), ops.ArgMax(axis=1), ops.L2Normalize(axes=[1])
    for op in (*along_rows, ops.ReduceSum(), ops.ReduceLogSumExp()):
        yield Sample(op, _normal(3, 300))
    yield Sample(ops.InstanceNormalization(), _normal(1, 2, 17, 17), _normal(2), _normal(2))


def _detection() -> Iterator[Sample]:
    head = ops.PlainDecode(scores="logits", score_threshold=0.9, contents=["box+classes"])
    yield Sample(head, _normal(2, 5, 1100))  # More chunks of rows than one work group has items.

    boxes = _boxes(2, 150, extent=30)
    scores = np.abs(_normal(2, 150, 3))
    yield Sample(ops.MulticlassNMS(nms_top_k=-1, keep_top_k=-1), boxes, scores)
    yield Sample(ops.NonMaxSuppression(max_output_boxes_per_class=99, iou_threshold=0.5), boxes, scores.mT.copy())

    def decoded_and_suppressed(x: Tensor) -> Tensor:
        return ops.MulticlassNMS()(*head(x)).detections

    yield Sample(decoded_and_suppressed, _normal(3, 7, 200))

    rois = np.array([[0, -1e6, -1e6, 1e6, 1e6], [1, 9, 9, -3, -3], [1, 3, 4, 3, 4], [0, 50, 50, 60, 60]], np.float32)
    features = _normal(2, 4, 5, 6)
    for mode in ("avg", "max"):
        yield Sample(ops.RoIAlign(output_size=[2, 2], mode=mode, aligned=True), features, rois)
    yield Sample(ops.RoIPool(output_size=[2, 2]), features, rois)
    yield Sample(ops.PSROIPooling(group_size=2), features, rois)
