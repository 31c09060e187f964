"""graphrt's own ops in terms of ONNX's, where that gives the same result on finite data."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.backend.params.boxes import box_decode_params
from graphrt.backend.params.suppression import detection_output_params
from graphrt.dims import Unknown
from graphrt.formats.calls import call, call_all, folded, ints, reshape, take
from graphrt.op import Node, Op
from graphrt.tensor import INT64, Constant, Tensor


class Inexact(Exception):
    """Says what has no exact counterpart."""


class RoiAlign(Op, private=True):
    output_height: int
    output_width: int
    sampling_ratio: int
    spatial_scale: float
    mode: str
    coordinate_transformation_mode: str

    def infer(self, x: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
        return Tensor((boxes.shape[0], x.shape[1], self.output_height, self.output_width))


class MaxRoiPool(Op, private=True):
    pooled_shape: Sequence[int]
    spatial_scale: float

    def infer(self, x: Tensor, rois: Tensor) -> Tensor:
        return Tensor((rois.shape[0], x.shape[1], *self.pooled_shape))


class NonMaxSuppression(Op, private=True):
    center_point_box: int

    def infer(self, boxes: Tensor, scores: Tensor, most: Tensor, iou: Tensor, score: Tensor | None = None) -> Tensor:
        return Tensor((Unknown(), 3), INT64)


def _add(a: Any, b: Any) -> Tensor:
    return call(ops.Add(), a, b)


def _sub(a: Any, b: Any) -> Tensor:
    return call(ops.Sub(), a, b)


def _mul(a: Any, b: Any) -> Tensor:
    return call(ops.Mul(), a, b)


def _pick(x: Tensor, axis: int, indices: Any) -> Tensor:
    return call(ops.Gather(axis=axis), x, indices)


def _decoded(boxes: Tensor, deltas: Tensor, offset: float = 0, inset: float = 0, limit: float = math.inf) -> Tensor:
    near = take(boxes, -1, 0, 2)
    size = _add(_sub(take(boxes, -1, 2, 4), near), offset)
    centre = _add(_add(near, _mul(size, 0.5)), _mul(take(deltas, -1, 0, 2), size))
    half = _mul(_mul(size, call(ops.Exp(), call(ops.Min(), take(deltas, -1, 2, 4), limit))), 0.5)
    return call(ops.Concat(axis=-1), _sub(centre, half), _sub(_add(centre, half), inset))


def _clipped(boxes: Tensor, limits: Any) -> Tensor:
    return call(ops.Max(), call(ops.Min(), boxes, limits), 0.0)


def _as_tiles(x: Tensor) -> Tensor:
    if not isinstance(width := x.shape[-1], int):
        raise Inexact("its last axis has no fixed size")
    return reshape(x, *[0] * (x.rank - 1), width // 4, 4)


def _box_decode(op: ops.BoxDecode, node: Node) -> Tensor:
    p, (boxes, deltas, *variances) = box_decode_params(op, node), node.operands
    tiles = _as_tiles(deltas)
    tiles = _mul(tiles, reshape(variances[0], 0, 1, 4)) if variances else call(ops.Div(), tiles, list(op.weights))
    anchors = reshape(call(ops.Div(), take(boxes, 1, -4, 5), p.scale), 0, 1, 4)
    decoded = _decoded(anchors, tiles, p.offset, p.inset, p.max_log_scale)
    decoded = _clipped(decoded, [p.max_x, p.max_y] * 2) if p.clips else decoded
    return reshape(_mul(decoded, p.final_scale), *[0] * (deltas.rank - 1), deltas.room[-1])


def _box_clip(op: ops.BoxClip, node: Node) -> Tensor:
    boxes, im_info = node.operands[:2]
    if im_info.rank == 2 and im_info.shape[0] != 1:
        raise Inexact("it may have an im_info row for each of several images")
    info = reshape(im_info, -1)
    limits = _pick(info, 0, ints(1, 0, 1, 0))
    if op.dialect == "paddle":
        limits = _sub(call(ops.Floor(), _add(call(ops.Div(), limits, take(info, 0, 2, 3)), 0.5)), 1.0)
    if boxes.shape[-1] == 5:
        return call(ops.Concat(axis=1), take(boxes, 1, 0, 1), _clipped(take(boxes, 1, 1, 5), limits))
    return _clipped(boxes, call(ops.Tile(), limits, ints(_as_tiles(boxes).room[-2])))


def _sorted_by(keys: Tensor, rows: Tensor, count: Tensor, largest: bool) -> Tensor:
    """TopK is stable."""
    return _pick(rows, 0, call_all(ops.TopK(axis=0, largest=largest), keys, count)[1])


def _detection_output(op: ops.DetectionOutput, node: Node) -> Sequence[Tensor]:
    p, (loc, conf, priors) = detection_output_params(op, node), node.operands
    s, count = p.selection, priors.sizes[2] // 4
    lacking = {"corner coding": p.corner_coded, "a box per class": not p.share_location, "eta": op.eta != 1}
    lacking |= {"a pixel offset": bool(s.nms.offset), "decrease_label_id": p.best_class_only}
    if any(lacking.values()):
        raise Inexact(f"ONNX's NMS cannot follow {' or '.join(name for name, used in lacking.items() if used)}")
    limits, images = [p.max_x, p.max_y] * 2, []
    for image in range(loc.sizes[0]):
        planes = reshape(_pick(priors, 0, image % priors.sizes[0]), 0, count, 4)
        deltas = reshape(_pick(loc, 0, image), count, 4)
        anchors = call(ops.Div(), _pick(planes, 0, 0), [p.prior_width, p.prior_height] * 2)
        boxes = _decoded(anchors, _mul(deltas, _pick(planes, 0, 1)) if p.has_variances else deltas)
        boxes = _clipped(boxes, limits) if p.clip_before else boxes
        flat = _pick(conf, 0, image)
        scores = call(ops.Transpose(), reshape(flat, count, s.classes))
        scores = call(ops.Where(), np.arange(s.classes)[:, None] == s.background, -math.inf, scores)
        if s.top_k < count:
            values, places = call_all(ops.TopK(), scores, ints(s.top_k))
            nothing = ops.ConstantOfShape()(ints(s.classes, count), Constant([-math.inf]))
            scores = call(ops.ScatterElements(axis=1), nothing, places, values)
        selected = NonMaxSuppression(center_point_box=0)(
            reshape(boxes, 1, count, 4),
            reshape(scores, 1, s.classes, count),
            ints(min(count, s.keep_top_k)),
            Constant([op.iou_threshold]),
            Constant([s.score_threshold]),
        )
        # Each survivor by its place in `conf`, whose order settles ties.
        kept, found = (
            _add(_mul(_pick(selected, 1, 2), s.classes), _pick(selected, 1, 1)),
            call(ops.Shape(end=1), selected),
        )
        kept, most = _sorted_by(kept, kept, found, largest=False), call(ops.Min(), found, ints(s.keep_top_k))
        kept = _sorted_by(_pick(flat, 0, kept), kept, most, largest=True)
        if s.sort_by_class:
            kept = _sorted_by(call(ops.Mod(), kept, s.classes), kept, most, largest=False)
        labels = call(ops.Cast(to="float32"), call(ops.Mod(), kept, s.classes))
        columns = (
            call(ops.Unsqueeze(), x, ints(1)) for x in (_add(_mul(labels, 0.0), image), labels, _pick(flat, 0, kept))
        )
        boxes = _pick(_clipped(boxes, limits) if p.clip_after else boxes, 0, call(ops.Div(), kept, s.classes))
        images.append((call(ops.Concat(axis=1), *columns, boxes), call(ops.Cast(to="int32"), most)))
    return [call(ops.Concat(axis=0), *parts) for parts in zip(*images)]


def _non_max_suppression(op: ops.NonMaxSuppression, node: Node) -> Sequence[Tensor]:
    boxes, scores = node.operands[:2]
    names = "max_output_boxes_per_class", "iou_threshold", "score_threshold"
    limits: list[Any] = [
        node.input(name) or (None if getattr(op, name) is None else Constant([getattr(op, name)])) for name in names
    ]
    selected = NonMaxSuppression(center_point_box=int(op.center_point_box))(boxes, scores, *limits)
    images = call(ops.Range(), 0, _pick(call(ops.Shape(), boxes), 0, 0), 1)
    matches = call(ops.Cast(to="int32"), call(ops.Equal(), take(selected, 1, 0, 1), images))
    return selected, call(ops.ReduceSum(keepdims=False), matches, ints(0))


def _roi_align(op: ops.RoIAlign, node: Node) -> Tensor:
    features, rois = node.operands
    return RoiAlign(
        output_height=op.output_size[0],
        output_width=op.output_size[1],
        sampling_ratio=op.sampling_ratio,
        spatial_scale=op.spatial_scale,
        mode=op.mode,
        coordinate_transformation_mode="half_pixel" if op.aligned else "output_half_pixel",
    )(features, take(rois, 1, 1, 5), call(ops.Cast(to="int64"), _pick(rois, 1, 0)))


def _constant(op: Op, node: Node) -> Sequence[Tensor]:
    if not (values := folded(node)):
        raise Inexact("its result is not a constant")
    return values


def _l2_normalize(op: ops.L2Normalize, node: Node) -> Tensor:
    total = call(ops.ReduceSumSquare(), node.operands[0], ints(*op.axes))
    return call(ops.Div(), node.operands[0], call(ops.Sqrt(), _add(total, op.epsilon)))


def _swish(op: ops.Swish, node: Node) -> Tensor:
    x = node.operands[0]
    return _mul(x, call(ops.Sigmoid(), x if op.alpha == 1 else _mul(x, Constant(op.alpha, x.dtype))))


def _space_to_depth(op: ops.SpaceToDepth, node: Node) -> Tensor | None:
    if op.mode == "DCR":
        return None
    order = np.arange(node.outputs[0].room[1]).reshape(op.blocksize**2, -1).T.ravel()
    return _pick(call(op.replace(mode="DCR"), node.operands[0]), 1, order)


NEED_SIZES = (ops.PriorBox, ops.PriorBoxClustered, ops.DetectionOutput)
EXPANSIONS: dict[type[Op], Callable[[Any, Node], Tensor | Sequence[Tensor] | None]] = {
    ops.BoxClip: _box_clip,
    ops.BoxDecode: _box_decode,
    ops.ComputeAllAnchors: _constant,
    ops.DetectionOutput: _detection_output,
    ops.L2Normalize: _l2_normalize,
    ops.NonMaxSuppression: _non_max_suppression,
    ops.PriorBox: _constant,
    ops.PriorBoxClustered: _constant,
    ops.RoIAlign: _roi_align,
    ops.RoIPool: lambda op, node: MaxRoiPool(pooled_shape=op.output_size, spatial_scale=op.spatial_scale)(
        *node.operands
    ),
    ops.SpaceToDepth: _space_to_depth,
    ops.Swish: _swish,
}
