"""Pictures, heads, priors, box arithmetic and roi pooling on OpenCL, against the NumPy backend."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt
from graphrt import ops
from graphrt.backend.registry import find_backend
from graphrt.ops.heads import HEADS
from support import f32, graph_of, run_op
from support.heads import heads
from support.opencl import needs_opencl
from support.strategies import boxes_of, generators, normal, sizes, spoiled

pytestmark = needs_opencl


def assert_agrees(op, *arrays, tolerance=0.0):
    ours, reference = (run_op(backend, op, *arrays, optimize=False) for backend in ("opencl", "numpy"))
    for got, expected in zip(ours, reference) if isinstance(ours, list) else [(ours, reference)]:
        np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


@given(generators, st.integers(0, 2), st.tuples(sizes, sizes), st.tuples(sizes, sizes))
def test_prepare_picture_gives_the_same_values(rng, images, old_size, size):
    op = ops.PreparePicture(
        size=size,
        resize=one_of(rng, "stretch", "letterbox", "letterbox_top_left", "shorter_side"),
        interpolation=one_of(rng, "nearest", "linear", "cubic", "area", "lanczos", "pillow_linear", "pillow_lanczos"),
        pad_value=114,
        channels=one_of(rng, "RGB", "BGR", "grey"),
        layout=one_of(rng, "NCHW", "NHWC"),
        dtype=one_of(rng, "float32", "uint8"),
    )
    if op.dtype == "float32":
        channels = 1 if op.channels == "grey" else one_of(rng, 1, 3)
        op = op.replace(mean=rng.uniform(0, 200, channels), scale=rng.uniform(0.01, 1, channels))
    assert_agrees(op, rng.integers(0, 256, (images, *old_size, 3), np.uint8))


def test_every_head_has_a_function():
    assert set(HEADS) <= set(find_backend("opencl").functions)


@given(heads())
def test_decoders(head):
    op, tensors = head
    assert_agrees(op, *tensors, tolerance=1e-5)


@pytest.mark.parametrize(("images", "rows"), [(0, 5), (2, 0), (1, 32), (70, 31), (3, 4096), (2, 70_001)])
@pytest.mark.parametrize("share", [0, 0.01, 1])
def test_candidates_keep_their_order_across_chunks_and_images(images, rows, share):
    x = np.zeros((images, rows, 5), np.float32)
    x[..., 0] = np.arange(images * rows).reshape(images, rows)
    passes = np.random.default_rng(0).random((images, rows)) < share
    x[..., 4] = passes
    op = ops.PlainDecode(scores="probabilities", contents=["box+classes"], box_format="xyxy", layout="NHWC")
    boxes, _, counts, _ = run_op("opencl", op, x)
    np.testing.assert_array_equal(boxes[:, 0], np.flatnonzero(passes))
    np.testing.assert_array_equal(counts, passes.sum(axis=1))


@pytest.mark.parametrize("threshold", [0, 1e-6, 0.25, 0.5, 0.999])
def test_logits_beside_the_threshold_pass_as_on_numpy(threshold):
    edge = np.float32(np.log(threshold / (1 - threshold)) if threshold else -80)
    x = np.zeros((1, 401, 5), np.float32)
    x[0, :, 4] = edge + np.arange(-200, 201) * np.spacing(np.abs(edge) + 1)
    assert_agrees(
        ops.PlainDecode(scores="logits", score_threshold=threshold, contents=["box+classes"], layout="NHWC"), x
    )


@given(generators, sizes, sizes)
def test_priors(rng, height, width):
    step = one_of(rng, 0, 7.5)
    grid = {"clip": rng.integers(2), "step_w": step, "step_h": 2 * step, "offset": 0.3, "variances": [1, 2, 3, 4]}
    boxes = one_of(rng, {"fixed_sizes": [9, 32], "densities": [2, 1]}, {"min_sizes": [10], "max_sizes": [25]})
    dialect = one_of(rng, "acl", "caffe", "openvino", "paddle")
    maps = np.zeros((1, 1, height, width), np.uint8), np.zeros((1, 3, 75, 90), np.float32)
    assert_agrees(ops.PriorBox(dialect=dialect, aspect_ratios=[2], **boxes, **grid), *maps, tolerance=1e-6)
    assert_agrees(ops.PriorBoxClustered(widths=[5, 40], heights=[9, 3], **grid), *maps, tolerance=1e-6)
    anchors = spoiled(rng, boxes_of(rng, width))
    assert_agrees(ops.ComputeAllAnchors(feat_width=3, feat_height=height, spatial_scale=0.3), anchors)


@given(generators, st.lists(st.sampled_from([0, 0, 1, 9, 70]), min_size=1, max_size=4))
def test_box_clip(rng, counts):
    rows = sum(counts)
    boxes = spoiled(rng, boxes_of(rng, rows, 3) - 20)
    rois = np.column_stack([f32(rng.integers(0, len(counts), rows)), boxes[:, 0]])
    dialect = one_of(rng, "paddle", "torchvision")
    info = f32([[rng.integers(60, 120) / 2, 63.5, one_of(rng, 1, 0.7, 1.6)] for _ in counts])
    info = info[:, : 3 if dialect == "paddle" else one_of(rng, 2, 3)]
    info = one_of(rng, info, info, info[:1], info[0])
    layout = one_of(rng, boxes, boxes.reshape(rows, 12), boxes[:, 0], rois)
    assert_agrees(ops.BoxClip(dialect=dialect), layout, info, np.int32(counts))


def test_a_bad_run_leaves_no_trace_in_the_next():
    boxes = f32([[0, 0, 500, 500]])
    graph, feeds = graph_of(ops.BoxClip(), boxes, f32([100, 200, 1]))
    model = graphrt.compile(graph, "opencl", fallback=False)
    with pytest.raises(graphrt.InputError, match="im_info of image 0"):
        model.run(feeds | {"x1": f32([100, 0, 1])})
    assert model.run(feeds)["y0"].tolist() == [[0, 0, 199, 99]]


@given(generators, sizes | st.just(0), st.integers(1, 9), st.sampled_from([(), (1,), (3,)]))
def test_box_decode(rng, count, sets, batch):
    dialect = one_of(rng, "torchvision", "paddle", "acl")
    flags = {name: rng.integers(2) for name in ("apply_scale", "pixel_offset", "correct_coords")}
    image_size = [70.4, 91] if dialect == "acl" or rng.integers(2) else None
    op = ops.BoxDecode(dialect=dialect, image_size=image_size, scale=one_of(rng, 1, 1.6), **flags)
    boxes = np.column_stack([normal(rng, count), boxes_of(rng, count)])[:, rng.integers(2) :]
    deltas = spoiled(rng, normal(rng, *batch, count, 4 * sets, scale=2))
    if rng.integers(2):
        assert_agrees(op, boxes, deltas, rng.random((count, 4), np.float32), tolerance=1e-4)
    else:
        assert_agrees(op.replace(weights=[9, 8, 5, 4]), boxes, deltas, tolerance=1e-4)


@pytest.mark.parametrize("kind", ["mean", "max", "whole_cells", "position_sensitive", "pyramid"])
@given(generators, sizes, sizes, sizes, st.integers(0, 5), st.sampled_from([20, 40, 100, 1e4, 1e7]))
def test_roi_pooling(kind, rng, channels, height, width, count, extent):
    size = rng.integers(1, 5, 2)
    scale = one_of(rng, 0.25, 0.3, 1)
    sampling = {"output_size": size, "sampling_ratio": one_of(rng, 0, 0, 1, 2, 7), "aligned": rng.integers(2)}
    pyramid = {"scales": [0.5, 0.25, 0.125], "canonical_scale": 40, "pixel_offset": rng.integers(2)}
    op = {
        "mean": ops.RoIAlign(spatial_scale=scale, **sampling),
        "max": ops.RoIAlign(spatial_scale=scale, mode="max", **sampling),
        "whole_cells": ops.RoIPool(spatial_scale=scale, output_size=size),
        "position_sensitive": ops.PSROIPooling(spatial_scale=scale, group_size=size[0]),
        "pyramid": ops.MultiScaleRoIAlign(**pyramid, **sampling),
    }[kind]
    if kind == "position_sensitive":
        channels *= size[0] ** 2
    levels = range(3 if kind == "pyramid" else 1)
    maps = [normal(rng, 2, channels, 1 + (height >> level), 1 + (width >> level)) for level in levels]
    maps[0] = spoiled(rng, maps[0], values=[np.nan, np.inf, -np.inf], share=one_of(rng, 0, 0.01))
    boxes = boxes_of(rng, count, extent=extent) - f32(extent / 4)
    is_flipped = rng.random((count, 1)) < 0.2
    rois = np.column_stack([f32(rng.integers(2, size=count)), np.where(is_flipped, boxes[:, ::-1], boxes)])
    assert_agrees(op, *maps, rois, tolerance=2e-5)


def test_a_roi_is_checked_with_the_scale_of_its_own_level():
    op = ops.MultiScaleRoIAlign(output_size=[1, 1], scales=[1, 0.5])
    maps = np.ones((1, 1, 4, 4), np.float32), np.ones((1, 1, 2, 2), np.float32)
    far = 1.5 * 2**24
    assert_agrees(op, *maps, f32([[0, 0, 0, far, far]]), tolerance=1e-6)
    with pytest.raises(graphrt.InputError, match="roi row 0 is"):
        run_op("opencl", op, *maps, f32([[0, far, 0, far, 1]]))
