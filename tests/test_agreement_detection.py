"""The lazy kernels give the reference's results, bit for bit."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrt import ops
from strategies import assert_backends_agree, boxes_of, generators, normal, score_kinds, scores_of, sizes, spoiled
from support import f32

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


@given(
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
def test_proposal(op, rng, kind, images, height, width, columns):
    scores, deltas = maps(rng, kind, images, len(op.ratios) * len(op.scales), height, width)
    both = np.concatenate([np.full_like(scores, np.nan), scores], axis=1)
    assert_backends_agree(op, both, deltas, im_info(rng, images, height, width, columns))


@given(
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
def test_generate_proposals(op, rng, kind, images, count, height, width, columns, every_anchor):
    scores, deltas = maps(rng, kind, images, count, height, width)
    if op.layout == "NHWC":
        scores, deltas = scores.transpose(0, 2, 3, 1), deltas.transpose(0, 2, 3, 1)
    anchors = boxes_of(rng, *((height, width, count) if every_anchor else (count,)))
    variances = [None, f32([0.1, 0.2, 1, 2]), rng.random((height * width * count, 4), np.float32)][rng.integers(3)]
    assert_backends_agree(op, scores, deltas, anchors, im_info(rng, images, height, width, columns), variances)


@given(st.sampled_from(["paddle", "torchvision"]), generators, st.lists(st.integers(0, 9), min_size=1, max_size=3))
def test_box_clip(dialect, rng, counts):
    rows, info = sum(counts), im_info(rng, len(counts), 3, 4, 3)
    boxes = spoiled(rng, boxes_of(rng, rows, 3) - 20)
    rois = np.column_stack([f32(rng.integers(0, len(counts), rows)), boxes[:, 0]])
    for layout in (boxes, boxes.reshape(rows, 12), boxes[:, 0], rois):
        assert_backends_agree(ops.BoxClip(dialect=dialect), layout, info, np.int32(counts))


@given(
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
def test_detection_output(op, rng, kind, images, count):
    if not op.decrease_label_id:
        op = op.replace(background_label=rng.integers(-1, op.num_classes))
    sets = rng.choice([1, images])
    loc = normal(rng, images, count * 4 * (1 if op.share_location else op.num_classes), scale=0.3)
    boxes = boxes_of(rng, sets, count, extent=1 if op.normalized else 100)
    priors = np.stack([boxes, rng.random(boxes.shape, np.float32)], axis=1).reshape(sets, 2, 4 * count)
    conf = scores_of(rng, kind, images, count * op.num_classes)
    assert_backends_agree(op, spoiled(rng, loc) if kind == "broken" else loc, conf, priors)


@given(st.sampled_from(["acl", "caffe", "openvino", "paddle"]), sizes, sizes, flags, flags, st.sampled_from([0, 7.5]))
def test_priors(dialect, height, width, clip, is_fixed, step):
    boxes = {"fixed_sizes": [9, 32], "densities": [2, 1]} if is_fixed else {"min_sizes": [10], "max_sizes": [25]}
    op = ops.PriorBox(dialect=dialect, aspect_ratios=[2], clip=clip, step_w=step, step_h=step, offset=0.3, **boxes)
    maps = np.zeros((1, 1, height, width), np.uint8), np.zeros((1, 3, 75, 90), np.float32)
    assert_backends_agree(op, *maps, optimize=False)
    anchors = np.arange(4 * width, dtype=np.float32).reshape(-1, 4)
    assert_backends_agree(ops.ComputeAllAnchors(feat_width=3, feat_height=height, spatial_scale=0.3), anchors)
