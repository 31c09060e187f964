"""Seeded inputs for single detection nodes, shaped like what trained networks give."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import graphrt
from graphrt import ops


class Workload(NamedTuple):
    op: graphrt.Op
    inputs: dict[str, np.ndarray]

    def model(self) -> graphrt.Model:
        """On one thread, giving the node's first output."""
        result = self.op(*(graphrt.Input(name, array.shape) for name, array in self.inputs.items()))
        graph = graphrt.Graph({"y": result[0] if isinstance(result, tuple) else result})
        return graphrt.compile(graph, threads=1, fallback=False)


def _floats(**arrays: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def _distinct(rng: np.random.Generator, order: np.ndarray, steepness: float) -> np.ndarray:
    """Scores in the order of `order`, most of them low. No two tie, because peers break ties their own way."""
    ranks = np.argsort(np.argsort(order + 1e-9 * rng.random(order.shape), axis=None)).reshape(order.shape)
    return ((ranks + 1) / (order.size + 1)) ** steepness


def _clustered(rng: np.random.Generator, count: int, objects: int, extent: float) -> np.ndarray:
    centres, sizes = rng.uniform(0.1, 0.9, (objects, 2)) * extent, rng.uniform(0.04, 0.3, (objects, 2)) * extent
    owner = rng.integers(objects, size=count)
    centre = centres[owner] + rng.normal(0, 0.08, (count, 2)) * sizes[owner]
    half = sizes[owner] * np.exp(rng.normal(0, 0.12, (count, 2))) / 2
    return np.hstack([centre - half, centre + half])


def trained_proposal(models: Path) -> Workload:
    inner = np.load(models / "person_rfcn_int8/reference.npz")
    op = ops.Proposal(ratios=[2.669], scales=[4, 6, 9, 16, 24, 32], post_nms_topn=200, iou_threshold=0.6)
    scores, deltas, im_info = (
        inner[f"inner/{name}"] for name in ("rpn_cls_prob_reshape", "rpn_bbox_pred", "im_info/Reshape")
    )
    return Workload(op, _floats(scores=scores, deltas=deltas, im_info=im_info))


def proposal(times: int = 1) -> Workload:
    rng, height, width = np.random.default_rng(0), round(38 * times**0.5), round(50 * times**0.5)
    objects = _distinct(rng, rng.random((1, 9, height, width)), 4)
    scores, deltas = np.concatenate([1 - objects, objects], axis=1), rng.normal(0, 0.15, (1, 36, height, width))
    op = ops.Proposal(pre_nms_topn=6000 * times, post_nms_topn=300 * times)
    return Workload(op, _floats(scores=scores, deltas=deltas, im_info=np.array([16 * height, 16 * width, 1])))


def as_generate_proposals(workload: Workload) -> Workload:
    """The same maps, with every anchor given, as OpenVINO takes them."""
    op, (scores, deltas, im_info) = workload.op, workload.inputs.values()
    halves = np.array([(8 * scale / ratio**0.5, 8 * scale * ratio**0.5) for ratio in op.ratios for scale in op.scales])
    centres = np.moveaxis(np.indices(scores.shape[2:])[::-1], 0, -1)[:, :, None] * 16 + 8
    anchors = np.concatenate([centres - halves, centres + halves], axis=-1)
    limits = {name: getattr(op, name) for name in ("pre_nms_topn", "post_nms_topn", "iou_threshold", "min_size")}
    inputs = _floats(scores=scores[:, len(halves) :], deltas=deltas, anchors=anchors, im_info=im_info[None])
    return Workload(ops.GenerateProposals(dialect="openvino", **limits), inputs)


def detection_output(times: int = 1) -> Workload:
    """SSD300's settings. The background takes most of each prior; a tenth of the rest passes the threshold."""
    rng, count = np.random.default_rng(0), 8732 * times
    priors = np.stack([_clustered(rng, count, count // 40, 1), np.tile([0.1, 0.1, 0.2, 0.2], (count, 1))])
    conf = _distinct(rng, rng.random((count, 21)), 44)
    conf[:, 0] = 1 - conf[:, 1:].max(axis=1)
    op = ops.DetectionOutput(num_classes=21, score_threshold=0.01, iou_threshold=0.45, nms_top_k=400, keep_top_k=200)
    loc = rng.normal(0, 1, (1, 4 * count))
    return Workload(op, _floats(loc=loc, conf=conf.reshape(1, -1), priors=priors.reshape(1, 2, -1)))


def non_max_suppression(times: int = 1, score_threshold: float = 0.01) -> Workload:
    """Boxes crowd around 50 objects. A tenth of the scores are above 0.01, 0.8% above 0.7, and 0.1% above 0.95."""
    rng, count = np.random.default_rng(0), 8400 * times
    scores = _distinct(rng, rng.random((1, 80, count)), 44)
    op = ops.NonMaxSuppression(max_output_boxes_per_class=300, iou_threshold=0.5, score_threshold=score_threshold)
    return Workload(op, _floats(boxes=_clustered(rng, count, 50, 640)[None], scores=scores))


def multiclass_nms(method: str, times: int = 1) -> Workload:
    boxes, scores = non_max_suppression(times).inputs.values()
    op = ops.MulticlassNMS(method=method, score_threshold=0.01, nms_top_k=1000, keep_top_k=100)
    return Workload(op, _floats(boxes=boxes, scores=scores.transpose(0, 2, 1)))


def roi_align(times: int = 1) -> Workload:
    rng, count = np.random.default_rng(0), 300 * times
    rois = np.insert(_clustered(rng, count, count, 800).clip(0, 800), 0, 0, axis=1)
    op = ops.RoIAlign(output_size=[7, 7], spatial_scale=1 / 16, sampling_ratio=2, aligned=True)
    return Workload(op, _floats(features=rng.normal(size=(1, 256, 50, 50)), rois=rois))
