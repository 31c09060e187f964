"""The lazy kernels give the reference's results; wherever boxes are chosen, bit for bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrt import ops
from support import f32
from support.selections import (
    collections,
    detection_outputs,
    generated_proposals,
    im_info,
    multiclass_suppressions,
    proposals,
    suppressions,
)
from support.strategies import assert_backends_agree, boxes_of, generators, normal, sizes, spoiled

flags = st.booleans()


@given(proposals())
def test_proposal(case):
    assert_backends_agree(*case)


@given(generated_proposals())
def test_generate_proposals(case):
    assert_backends_agree(*case)


@given(st.sampled_from(["paddle", "torchvision"]), generators, st.lists(st.integers(0, 9), min_size=1, max_size=3))
def test_box_clip(dialect, rng, counts):
    rows, info = sum(counts), im_info(rng, len(counts), 3, 4, 3)
    boxes = spoiled(rng, boxes_of(rng, rows, 3) - 20)
    rois = np.column_stack([f32(rng.integers(0, len(counts), rows)), boxes[:, 0]])
    for layout in (boxes, boxes.reshape(rows, 12), boxes[:, 0], rois):
        assert_backends_agree(ops.BoxClip(dialect=dialect), layout, info, np.int32(counts))


@given(detection_outputs())
def test_detection_output(case):
    assert_backends_agree(*case)


@given(st.sampled_from(["acl", "caffe", "openvino", "paddle"]), sizes, sizes, flags, flags, st.sampled_from([0, 7.5]))
def test_priors(dialect, height, width, clip, is_fixed, step):
    boxes = {"fixed_sizes": [9, 32], "densities": [2, 1]} if is_fixed else {"min_sizes": [10], "max_sizes": [25]}
    op = ops.PriorBox(dialect=dialect, aspect_ratios=[2], clip=clip, step_w=step, step_h=step, offset=0.3, **boxes)
    maps = np.zeros((1, 1, height, width), np.uint8), np.zeros((1, 3, 75, 90), np.float32)
    assert_backends_agree(op, *maps, optimize=False)
    anchors = np.arange(4 * width, dtype=np.float32).reshape(-1, 4)
    assert_backends_agree(ops.ComputeAllAnchors(feat_width=3, feat_height=height, spatial_scale=0.3), anchors)


@given(
    st.builds(
        ops.BoxDecode,
        dialect=st.sampled_from(["torchvision", "paddle"]),
        image_size=st.sampled_from([None, [70.4, 91]]),
        scale=st.sampled_from([1, 1.6]),
        apply_scale=flags,
        pixel_offset=flags,
        correct_coords=flags,
    ),
    *(generators, sizes | st.just(0), st.integers(1, 9), st.sampled_from([(), (1,), (3,)]), flags),
)
def test_box_decode(op, rng, count, sets, batch, has_variances):
    boxes = np.column_stack([normal(rng, count), boxes_of(rng, count)])[:, rng.integers(2) :]
    deltas = spoiled(rng, normal(rng, *batch, count, 4 * sets), values=(np.nan, 0))
    variances = rng.random((count, 4), np.float32) if has_variances else None
    assert_backends_agree(
        op if has_variances else op.replace(weights=[9, 8, 5, 4]), boxes, deltas, variances, tolerance=2e-4
    )


@given(suppressions())
def test_non_max_suppression(case):
    assert_backends_agree(*case)


@pytest.mark.parametrize("threshold", [0.1, 0.95, 0.999])
def test_suppression_over_many_sweeps_and_batches(threshold):
    rng = np.random.default_rng(0)
    boxes, scores = spoiled(rng, boxes_of(rng, 1, 4500)), rng.random((1, 3, 4500), np.float32)
    limits = {"iou_threshold": 0.3, "score_threshold": threshold}
    assert_backends_agree(ops.NonMaxSuppression(max_output_boxes_per_class=150, **limits), boxes, scores)
    op = ops.MulticlassNMS(background_label=1, keep_top_k=150, **limits)
    assert_backends_agree(op, boxes, scores.transpose(0, 2, 1))


@settings(max_examples=3 * settings.default.max_examples)
@given(multiclass_suppressions())
def test_multiclass_nms(case):
    assert_backends_agree(*case)


@given(collections())
def test_collect_proposals(case):
    assert_backends_agree(*case)


@given(generators, st.integers(0, 4), sizes, sizes, sizes, st.integers(0, 5), st.sampled_from([30, 100, 1e4, 1e7]))
def test_roi_pooling(rng, kind, channels, height, width, count, extent):
    size, scale = rng.integers(1, 5, 2), rng.choice([0.25, 0.3, 1])
    sampling = {"output_size": size, "sampling_ratio": rng.choice([0, 0, 1, 3]), "aligned": rng.integers(2)}
    op = [
        ops.RoIAlign(spatial_scale=scale, **sampling),
        ops.RoIAlign(spatial_scale=scale, mode="max", **sampling),
        ops.RoIPool(spatial_scale=scale, output_size=size),
        ops.PSROIPooling(spatial_scale=scale, group_size=size[0]),
        ops.MultiScaleRoIAlign(scales=[0.5, 0.25, 0.125], canonical_scale=40, pixel_offset=count % 2, **sampling),
    ][kind]
    channels *= size[0] ** 2 if kind == 3 else 1
    maps = [normal(rng, 2, channels, -(-height >> level), -(-width >> level)) for level in range(3 if kind == 4 else 1)]
    maps[0] = spoiled(rng, maps[0], values=[np.nan], share=0.001)
    rois = np.column_stack([f32(rng.integers(2, size=count)), boxes_of(rng, count, extent=extent) - f32(extent / 4)])
    assert_backends_agree(op, *maps, rois, tolerance=2e-5)
