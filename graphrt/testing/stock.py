"""Samples of every built-in op, and of the chains that passes look for. Sizes are odd, and the values seeded."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.tensor import Array, Constant, Input, Tensor
from graphrt.testing.samples import Sample

_UNARY = """Abs Atan Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity LeakyRelu Mish Neg Relu Round
    Selu Sigmoid Sign Sin Softplus Softsign Swish Tanh ThresholdedRelu Flatten Transpose Shape Softmax LogSoftmax
    L2Normalize ArgMax ArgMin IsInf IsNaN Trilu GlobalAveragePool GlobalMaxPool"""
_BINARY = "Add Sub Mul Max Min Sum PRelu Equal Greater GreaterOrEqual Less LessOrEqual"


class _Values:
    def __init__(self) -> None:
        self.rng = np.random.RandomState(0)

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape).astype(np.float32)

    def uniform(self, *shape: int) -> Array:
        return self.rng.uniform(0.05, 1, shape).astype(np.float32)

    def weights(self, *shape: int) -> Constant:
        return Constant(self.normal(*shape) * np.prod(shape[1:]) ** -0.5)

    def boxes(self, *shape: int) -> Array:
        corners = self.uniform(*shape, 2) * 50
        return np.concatenate([corners, corners + self.uniform(*shape, 2) * 40], axis=-1)

    def rois(self, rows: int) -> Array:
        return np.column_stack([np.arange(rows) * 2 // rows, self.boxes(rows)]).astype(np.float32)


def stock_samples() -> list[Sample]:
    values = _Values()
    return [*_elementwise(values), *_moving(values), *_layers(values), *_detection(values), *_chains(values)]


def _op(name: str) -> Any:
    return getattr(ops, name)()


def _elementwise(v: _Values) -> Iterator[Sample]:
    x, positive = v.normal(2, 17, 5, 7) * 2, v.uniform(2, 17, 5, 7)
    yield from (Sample(_op(name), x) for name in _UNARY.split())
    yield from (Sample(_op(name), positive) for name in ("Log", "Sqrt", "Reciprocal", "Tan"))
    yield from (Sample(_op(name), x, other) for name in _BINARY.split() for other in (positive, v.normal(17, 1, 1)))
    yield from (Sample(_op(name), x > 0, positive > 0.5) for name in ("And", "Or", "Xor"))
    yield from (
        Sample(_op(name), positive, axes) for name in ops.__all__ if name.startswith("Reduce") for axes in ([1], [2, 3])
    )
    yield Sample(ops.Not(), x > 0)
    yield Sample(ops.Div(), x, positive)
    yield Sample(ops.Pow(), positive, x / 2)
    yield Sample(ops.Mod(), np.arange(-9, 9), 4)
    yield Sample(ops.Add(), np.arange(9), 4)
    yield Sample(ops.Where(), x > 0, x, positive)
    yield Sample(ops.Clip(), x, -1.0, 1.5)
    yield Sample(ops.Cast(to="float32"), np.arange(19))
    yield Sample(ops.Cast(to="int32"), x)
    yield Sample(ops.QuantizeLinear(), x, 0.05, Constant(3, "int8"))
    yield Sample(ops.DequantizeLinear(), (x * 9).astype(np.int8), 0.05, Constant(3, "int8"))
    yield Sample(ops.CumSum(), x, 1)


def _moving(v: _Values) -> Iterator[Sample]:
    x, rows, picks = v.normal(2, 12, 6, 10), v.normal(9, 19), np.array([[3, 0], [-1, 5], [4, 2]])
    yield from (Sample(ops.Concat(axis=axis), x, -x) for axis in (0, 1, 3))
    yield from (Sample(ops.Pad(mode=mode), x, [0, 0, 1, 2, 0, 0, 3, 0]) for mode in ("constant", "reflect", "edge"))
    yield Sample(ops.Reshape(), x, [-1, 8, 3])
    yield Sample(ops.Squeeze(), x[:, :1].copy(), [1])
    yield Sample(ops.Unsqueeze(), x, [2])
    yield Sample(ops.Transpose(perm=[0, 2, 3, 1]), x)
    yield Sample(ops.DepthToSpace(blocksize=2), x)
    yield Sample(ops.SpaceToDepth(blocksize=2), x)
    yield Sample(ops.Slice(), x, [1, 8], [99, 0], [1, 3], [2, -3])
    yield Sample(ops.Split(axis=1), x, [5, 7])
    yield Sample(ops.Tile(), rows, [2, 3])
    yield Sample(ops.Expand(), rows, [2, 1, 1])
    yield Sample(ops.Gather(axis=1), rows, picks)
    yield Sample(ops.GatherElements(), rows, picks)
    yield Sample(ops.GatherND(), rows, picks)
    yield Sample(ops.ScatterElements(), rows, picks, v.normal(3, 2))
    yield Sample(ops.ScatterND(), rows, picks, v.normal(3))
    yield Sample(ops.TopK(), rows, [5])
    yield Sample(ops.NonZero(), rows > 0)
    yield Sample(ops.ConstantOfShape(), np.array([3, 5]), 1.5)
    yield Sample(ops.Range(), *map(np.array, (2, 19, 3)))
    branches = [Graph({"y": op(Input("x", rows.shape))}) for op in (ops.Relu(), ops.Neg())]
    yield Sample(ops.If(then_branch=branches[0], else_branch=branches[1]), np.array(False), rows)


def _layers(v: _Values) -> Iterator[Sample]:
    x, rows, bias = v.normal(2, 18, 11, 13), v.normal(7, 33), v.weights(18)
    yield Sample(ops.Conv(), x, v.weights(18, 18, 1, 1), bias)
    yield Sample(ops.Conv(strides=[2, 1], pads=[1, 0, 2, 1]), x, v.weights(5, 18, 3, 3))
    yield Sample(ops.Conv(group=18, pads=[1] * 4), x, v.weights(18, 1, 3, 3), bias)
    yield Sample(ops.Conv(group=3, dilations=[2, 2]), x, v.normal(18, 6, 3, 2), v.normal(18))
    yield Sample(ops.ConvTranspose(strides=[2, 2], pads=[1] * 4), x, v.weights(18, 7, 4, 4))
    yield Sample(ops.MaxPool(kernel_shape=[2, 2], strides=[2, 2], ceil_mode=True), x)
    yield Sample(ops.AveragePool(kernel_shape=[3, 3], pads=[1] * 4), x)
    yield Sample(ops.BatchNormalization(), x, bias, bias, bias, Constant(v.uniform(18)))
    yield Sample(ops.InstanceNormalization(), x, bias, bias)
    yield Sample(ops.LayerNormalization(), rows, v.weights(33), v.weights(33))
    yield Sample(ops.LRN(size=5), x)
    yield Sample(ops.Gemm(transB=True), rows, v.weights(18, 33), bias)
    yield Sample(ops.MatMul(), x, v.normal(18, 13, 9))
    yield Sample(ops.Einsum(equation="ik,jk->ij"), rows, v.normal(5, 33))
    yield from (Sample(ops.Resize(mode=mode), x, None, [1.0, 1.0, 2.0, 2.0]) for mode in ("nearest", "linear"))
    yield Sample(ops.GridSample(), x, v.normal(2, 4, 5, 2))


def _detection(v: _Values) -> Iterator[Sample]:
    maps, rois, counts, info = (
        v.normal(2, 18, 11, 13),
        v.rois(7),
        np.array([4, 3], np.int32),
        np.array([[80, 96, 1]] * 2, np.float32),
    )
    anchors, priors = v.boxes(9) - 30, np.stack([v.boxes(23).ravel() / 90, np.full(92, 0.1, np.float32)])[None]
    pixels = v.rng.randint(0, 256, (2, 21, 34, 3)).astype(np.uint8)
    yield Sample(ops.PreparePicture(size=[19, 19], resize="letterbox", mean=[9], scale=[0.0009765625]), pixels)
    yield Sample(ops.PriorBox(min_sizes=[20], aspect_ratios=[2], image_size=[88, 104]), maps)
    yield Sample(ops.PriorBoxClustered(widths=[9, 20], heights=[14, 7], image_size=[88, 104]), maps)
    yield Sample(ops.ComputeAllAnchors(feat_width=5, feat_height=3), anchors)
    yield Sample(ops.Proposal(post_nms_topn=20), v.uniform(2, 18, 5, 6), v.normal(2, 36, 5, 6) / 4, info)
    yield Sample(
        ops.GenerateProposals(post_nms_topn=20), v.uniform(2, 9, 5, 6), v.normal(2, 36, 5, 6) / 4, anchors, info
    )
    yield Sample(ops.CollectProposals(keep_top_k=5), rois, v.uniform(7), counts, v.rois(7), v.uniform(7), counts)
    yield from (Sample(ops.BoxClip(dialect=d), v.boxes(7) * 2 - 20, info, counts) for d in ("paddle", "torchvision"))
    yield Sample(ops.BoxClip(), rois * np.array([1, 2, 2, 2, 2], np.float32), info)
    yield Sample(ops.BoxDecode(weights=[10, 10, 5, 5]), v.boxes(7), v.normal(7, 8))
    yield Sample(ops.RoIAlign(output_size=[3, 2], spatial_scale=0.125), maps, rois)
    yield Sample(ops.RoIPool(output_size=[3, 2], spatial_scale=0.125), maps, rois)
    yield Sample(ops.PSROIPooling(group_size=3, spatial_scale=0.125), maps, rois)
    yield Sample(
        ops.MultiScaleRoIAlign(output_size=[2, 2], scales=[0.125, 0.0625], canonical_scale=20),
        maps,
        v.normal(2, 18, 6, 7),
        rois,
    )
    for threshold in (0.3, 2):  # Nothing passes the second.
        rotated = np.concatenate([v.boxes(2, 23), v.normal(2, 23, 1)], axis=-1)
        limits: dict[str, Any] = {"score_threshold": threshold, "iou_threshold": 0.3}
        yield Sample(ops.DetectionOutput(num_classes=3, **limits), v.normal(2, 92), v.uniform(2, 69), priors)
        yield Sample(ops.NonMaxSuppression(max_output_boxes_per_class=9, **limits), v.boxes(2, 23), v.uniform(2, 3, 23))
        yield Sample(ops.NMSRotated(max_output_boxes_per_class=9, **limits), rotated, v.uniform(2, 3, 23))
        yield Sample(ops.MulticlassNMS(**limits), v.boxes(7), v.uniform(7, 3), counts)
        yield Sample(
            ops.MulticlassNMS(method="weighted", **limits),
            v.boxes(2, 23),
            v.uniform(2, 23, 3),
            None,
            v.normal(2, 23, 4),
        )
        head: dict[str, Any] = {"scores": "logits", "score_threshold": threshold}
        yield Sample(ops.YoloDecode(strides=[8], anchors=[9, 9, 20, 30], **head), maps)
        yield Sample(ops.YoloxDecode(strides=[8], **head), maps)
        yield Sample(
            ops.DistanceDecode(strides=[8], bins=4, scales=[0.05], zero_points=[9], **head), (maps * 20).astype(np.int8)
        )
        yield Sample(ops.SsdDecode(strides=[8], anchors=[9, 9, 20, 30], contents=["box+classes"], **head), maps)
        yield Sample(ops.PlainDecode(layout="NHWC", **head), v.normal(2, 41, 8))


def _chains(v: _Values) -> Iterator[Sample]:
    dense, depthwise, pointwise, bias = (
        v.weights(18, 18, 3, 3),
        v.weights(18, 1, 3, 3),
        v.weights(18, 18, 1, 1),
        v.weights(18),
    )
    variance, joined, classifier = Constant(v.uniform(18)), v.weights(9, 36, 1, 1), v.weights(72, 3)

    def residual_block(x: Tensor) -> Tensor:
        y = ops.BatchNormalization()(ops.Conv(pads=[1] * 4)(x, dense), bias, bias, bias, variance)
        return ops.Relu()(ops.Add()(x, ops.Conv()(ops.Relu()(y), pointwise, bias)))

    def tapped_block(x: Tensor) -> list[Tensor]:
        """What lies between its layers is wanted too."""
        y = ops.Conv(group=18, pads=[1] * 4)(x, depthwise, bias)
        gated = ops.Mul()(y, ops.Sigmoid()(y))
        return [y, ops.Relu()(y), ops.Conv()(ops.Concat(axis=1)(gated, x), joined)]

    def box_head(x: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
        """The number of rows depends on the data."""
        selected = ops.NonMaxSuppression(max_output_boxes_per_class=5, score_threshold=0.5)(boxes, scores).selected
        rois = ops.Mul()(ops.Gather(axis=1)(ops.Cast(to="float32")(selected), Constant([0, 1, 1, 2, 2])), Constant(1.0))
        pooled = ops.RoIAlign(output_size=[2, 2])(ops.Conv()(x, pointwise), rois)
        return ops.Softmax()(ops.Gemm()(ops.Flatten()(pooled), classifier))

    x = v.normal(2, 18, 15, 17)
    yield from (Sample(block, x) for block in (residual_block, tapped_block))
    yield from (Sample(box_head, x, v.boxes(2, 9), v.uniform(2, 1, 9) * most) for most in (1, 0.4))
