"""Random nodes that choose among boxes. Each strategy gives an op and then its inputs."""

import functools

import numpy as np
from hypothesis import strategies as st

from graphrt import ops
from support import f32
from support.strategies import boxes_of, generators, normal, score_kinds, scores_of, sizes, spoiled

flags = st.booleans()
top_ks = st.sampled_from([-1, -1, 0, 1, 7, 50, 400])
proposal_limits = {
    "pre_nms_topn": st.sampled_from([1, 9, 200, 6000]),
    "post_nms_topn": st.sampled_from([1, 8, 17, 300]),
    "iou_threshold": st.sampled_from([0.1, 0.5, 0.7, 1.0]),
    "min_size": st.sampled_from([0, 2, 16, 60]),
}


def maps(rng, kind, images, anchors, height, width):
    deltas = normal(rng, images, 4 * anchors, height, width, scale=rng.choice([0.1, 0.5, 3]))
    return scores_of(rng, kind, images, anchors, height, width), spoiled(rng, deltas) if kind == "broken" else deltas


def im_info(rng, images, height, width, columns):
    rows = [[16 * height + rng.choice([0, 0.5, 0.7]), 16 * width - 0.5, *rng.uniform(0.5, 2, 2)] for _ in range(images)]
    return f32(rows)[:, :columns][[slice(None), slice(1), 0][rng.integers(3)]]


def _cases(*arguments):
    """Turns a function into a strategy that draws its arguments from these."""

    def decorate(make):
        return functools.partial(st.builds, make, *arguments)

    return decorate


@_cases(
    st.builds(
        ops.Proposal,
        dialect=st.sampled_from(["openvino", "caffe"]),
        ratios=st.sampled_from([[1], [0.5, 2.7]]),
        scales=st.sampled_from([[1], [2, 5, 9]]),
        box_size_scale=st.sampled_from([1, 5]),
        clip_before_nms=flags,
        clip_after_nms=flags,
        normalize=flags,
        framework=st.sampled_from(["", "tensorflow"]),
        **proposal_limits,
    ),
    *(generators, score_kinds, st.integers(1, 3), sizes, sizes, st.integers(3, 4)),
)
def proposals(op, rng, kind, images, height, width, columns):
    scores, deltas = maps(rng, kind, images, len(op.ratios) * len(op.scales), height, width)
    both = np.concatenate([np.full_like(scores, np.nan), scores], axis=1)
    return op, both, deltas, im_info(rng, images, height, width, columns)


@_cases(
    st.builds(
        ops.GenerateProposals,
        dialect=st.sampled_from(["caffe2", "acl", "paddle", "openvino"]),
        spatial_scale=st.sampled_from([0.0625, 0.07]),
        pixel_offset=flags,
        eta=st.sampled_from([1, 0.9]),
        layout=st.sampled_from(["NCHW", "NHWC"]),
        **proposal_limits,
    ),
    *(generators, score_kinds, st.integers(1, 3), st.integers(1, 5), sizes, sizes, st.integers(2, 4), flags),
)
def generated_proposals(op, rng, kind, images, count, height, width, columns, every_anchor):
    scores, deltas = maps(rng, kind, images, count, height, width)
    if op.layout == "NHWC":
        scores, deltas = scores.transpose(0, 2, 3, 1), deltas.transpose(0, 2, 3, 1)
    anchors = boxes_of(rng, *((height, width, count) if every_anchor else (count,)))
    variances = [None, f32([0.1, 0.2, 1, 2]), rng.random((height * width * count, 4), np.float32)][rng.integers(3)]
    return op, scores, deltas, anchors, im_info(rng, images, height, width, columns), variances


@_cases(
    st.builds(
        ops.DetectionOutput,
        dialect=st.sampled_from(["caffe", "openvino"]),
        num_classes=st.sampled_from([1, 2, 3, 9, 21]),
        share_location=flags,
        code_type=st.sampled_from(["center_size", "corner"]),
        variance_encoded_in_target=flags,
        score_threshold=st.sampled_from([-9, 0, 0.5]),
        iou_threshold=st.sampled_from([0, 0.25, 0.8, 1]),
        eta=st.sampled_from([1, 0.9]),
        nms_top_k=top_ks,
        keep_top_k=top_ks,
        clip_before_nms=flags,
        clip_after_nms=flags,
        decrease_label_id=flags,
        normalized=flags,
        image_size=st.just([90, 110]),
        sort_by=st.sampled_from(["class", "score"]),
    ),
    *(generators, score_kinds, st.integers(0, 3), sizes | st.sampled_from([0, 300])),
)
def detection_outputs(op, rng, kind, images, count):
    if not op.decrease_label_id:
        op = op.replace(background_label=rng.integers(-1, op.num_classes))
    sets = rng.choice([1, images])
    loc = normal(rng, images, count * 4 * (1 if op.share_location else op.num_classes), scale=0.3)
    boxes = boxes_of(rng, sets, count, extent=1 if op.normalized else 100)
    priors = np.stack([boxes, rng.random(boxes.shape, np.float32)], axis=1).reshape(sets, 2, 4 * count)
    conf = scores_of(rng, kind, images, count * op.num_classes)
    return op, spoiled(rng, loc) if kind == "broken" else loc, conf, priors


@_cases(
    generators, score_kinds, st.integers(0, 2), st.integers(0, 3), sizes | st.sampled_from([0, 400]), st.integers(0, 3)
)
def suppressions(rng, kind, images, classes, count, form):
    most, iou = rng.choice([-1, 0, 1, 9, 2**63 - 1, 2**63 - 1]), rng.choice([0, 0.25, 0.5, 1])
    limits = {"max_output_boxes_per_class": most, "iou_threshold": iou, "score_threshold": rng.choice([None, 0, 0.5])}
    boxes, scores = boxes_of(rng, images, count), scores_of(rng, kind, images, classes, count)
    if form >= 2:
        boxes[..., 2:] -= boxes[..., :2]
    if form == 3:
        boxes = np.concatenate([boxes, f32(rng.choice([0, np.pi / 2, 0.3, -2], (images, count, 1)))], axis=-1)
    boxes = spoiled(rng, boxes) if kind == "broken" else boxes
    if form == 0:
        return ops.NonMaxSuppression(), boxes, scores, np.int64([most]), f32(iou), f32([rng.choice([0.2, np.nan])])
    if form == 3:
        return ops.NMSRotated(clockwise=count % 2, **limits), boxes, scores
    return ops.NonMaxSuppression(center_point_box=form == 2, **limits), boxes, scores


@_cases(
    st.builds(
        ops.MulticlassNMS,
        method=st.sampled_from(["hard", "soft_linear", "soft_gaussian", "matrix_linear", "matrix_gaussian"]),
        score_threshold=st.sampled_from([-9, 0, 0.3]),
        iou_threshold=st.sampled_from([0, 0.25, 0.8]),
        eta=st.sampled_from([1, 0.9]),
        nms_top_k=top_ks,
        keep_top_k=top_ks,
        background_label=st.sampled_from([-1, 0]),
        pixel_offset=flags,
        class_agnostic=flags,
        min_size=st.sampled_from([None, 0, 10]),
        sigma=st.sampled_from([0.5, 0.01]),
        post_threshold=st.sampled_from([0, 0.3]),
        sort_by=st.sampled_from(["class", "score"]),
    ),
    *(generators, score_kinds, st.lists(sizes | st.just(0), max_size=3), st.sampled_from([1, 2, 5]), flags, flags),
)
def multiclass_suppressions(op, rng, kind, counts, classes, shares_boxes, is_dense):
    rows = (len(counts), max(counts, default=0)) if is_dense else (sum(counts),)
    sets = 1 if shares_boxes else classes
    boxes = boxes_of(rng, *rows, sets).reshape(*rows, 4 * sets)
    boxes = spoiled(rng, boxes) if kind == "broken" else boxes
    op = op.replace(method="weighted") if op.score_threshold >= 0 and rng.random() < 0.25 else op
    landmarks = normal(rng, *rows, 2 * rng.integers(7)) if rng.random() < 0.5 else None
    return op, boxes, scores_of(rng, kind, *rows, classes), None if is_dense else np.int32(counts), landmarks


@_cases(generators, score_kinds, st.integers(1, 4), st.integers(1, 3), top_ks, flags)
def collections(rng, kind, levels, images, keep_top_k, per_image):
    inputs = []
    for counts in rng.choice([0, 3, 200], (levels, images)):
        rois = np.column_stack([f32(np.repeat(range(images), counts)), boxes_of(rng, sum(counts))])
        inputs += [rois, scores_of(rng, kind, len(rois)), np.int32(counts)]
    return ops.CollectProposals(keep_top_k=keep_top_k, per_image=per_image), *inputs
