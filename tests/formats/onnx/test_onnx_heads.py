"""Heads, suppression and proposals written as ONNX: onnxruntime must find what the NumPy backend does."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import graphrt
from graphrt import Input, ops
from support import f32, graph_of
from support.heads import heads
from support.onnx_files import assert_same, open_session
from support.selections import generated_proposals, multiclass_suppressions
from support.strategies import boxes_of, generators, normal

FEWER = settings(max_examples=settings().max_examples // 3)  # Each example opens a session.


def assert_written_alike(graph, *feeds):
    data = graph.to_onnx()
    onnx.checker.check_model(data, full_check=True)
    session = open_session(data, "ORT_ENABLE_ALL")
    for inputs in feeds:
        expected = graphrt.compile(graph, "numpy").run(inputs)
        assert_same(dict(zip(graph.outputs, session.run(None, inputs))), expected, 1e-4)


def finite(arrays):
    return [np.nan_to_num(x, posinf=1, neginf=0).clip(-500, 500) if is_float(x) else x for x in arrays]


def is_float(array):
    return array is not None and array.dtype == np.float32


@FEWER
@given(heads())
def test_any_head(case):
    op, tensors = case
    # onnxruntime's sigmoid is exactly 0 or 1 sooner than ours.
    assert_written_alike(*graph_of(op, *(x.clip(-9, 9) if is_float(x) else x for x in finite(tensors))))


@FEWER
@given(multiclass_suppressions(), st.sampled_from(["hard", "weighted"]))
def test_any_hard_or_weighted_suppression(case, method):
    op, *arrays = case
    op = op.replace(method=method, eta=1, score_threshold=max(op.score_threshold, 0))
    # With a pixel offset, ONNX lets boxes overlap a little that are less than a pixel apart.
    assume(not op.pixel_offset or op.iou_threshold > 0)
    assume(arrays[1].size)
    assert_written_alike(*graph_of(op, *finite(arrays)))


@FEWER
@given(generated_proposals())
def test_any_proposals(case):
    op, scores, *arrays = case
    assume(op.dialect != "acl" and op.min_size > 0)
    assert_written_alike(*graph_of(op.replace(eta=1), *finite([scores, *arrays])))


@FEWER
@given(generators, st.sampled_from([0, 0.1, 0.7, 1]), st.booleans(), st.sampled_from([-1, 5]), st.sampled_from([-1, 9]))
def test_any_rotated_suppression(rng, iou, agnostic, nms_top_k, keep_top_k):
    limits = {"nms_top_k": nms_top_k, "keep_top_k": keep_top_k, "score_threshold": 0.5}
    op = ops.GaussianNMS(iou_threshold=iou, class_agnostic=agnostic, **limits)
    scores = rng.random((2, 30, 3), np.float32)
    boxes = boxes_of(rng, 2, 30) + f32([0, 0, 7, 7])  # Between boxes without area, rounding decides.
    assert_written_alike(*graph_of(op, boxes, scores, None, normal(rng, 2, 30, 2)))


def test_batch_size_and_classes_stay_open():
    rng = np.random.default_rng(0)
    maps = [Input(f"map{level}", ["N", 14, f"H{level}", f"W{level}"]) for level in range(2)]
    yolo = ops.YoloDecode(scores="logits", strides=[8, 16], anchors=range(10, 90, 10))(*maps)
    plain = ops.PlainDecode(scores="probabilities", contents=["box+classes+extras"], extras=2)(Input("x", [*"NKM"]))
    nms = ops.MulticlassNMS(keep_top_k=7)
    graph = graphrt.Graph({"yolo": nms(*yolo).detections, "plain": nms(*plain).detections})

    def inputs(images, side, classes, shift=0):
        feeds = {f"map{level}": normal(rng, images, 14, side >> level, 6 >> level) + shift for level in range(2)}
        return feeds | {"x": rng.random((images, 6 + classes, side), np.float32) + shift}

    assert_written_alike(graph, inputs(1, 4, 1), inputs(3, 10, 5), inputs(2, 4, 2, shift=-20))


@pytest.mark.parametrize(("attributes", "cause"), [({"method": "soft_linear"}, "soft_linear"), ({"eta": 0.9}, "eta")])
def test_what_onnx_cannot_follow_is_refused_with_a_cut(attributes, cause):
    boxes, scores, counts, _ = ops.PlainDecode(scores="probabilities")(Input("x", [1, 7, 9]))
    found = ops.MulticlassNMS(**attributes)(boxes.named("b"), scores.named("s"), counts.named("c"))
    with pytest.raises(graphrt.GraphError, match=f"{cause}.* --cut-outputs b,s,c$"):
        graphrt.Graph({"found": found.detections}).to_onnx()


@pytest.mark.parametrize("axis", [1, -1])
def test_a_scale_for_each_channel_survives_onnxruntimes_fusions_and_is_read_back(axis, tmp_path):
    rng = np.random.default_rng(0)
    x = Input("x", [1, 4, 4, 4])
    scales = f32([0.02, 0.03, 0.05, 0.07])
    for _ in range(2):
        levels = ops.QuantizeLinear(axis=axis)(x, scales, np.full(4, 100, np.uint8))
        rounded = ops.DequantizeLinear()(levels, f32(1), np.uint8(100))
        weights = ops.DequantizeLinear(axis=0)(rng.integers(-63, 64, (4, 4, 1, 1), np.int8), scales / 64)
        x = ops.Conv()(rounded, weights, normal(rng, 4))
    graph = graphrt.Graph({"y": x})
    assert_written_alike(graph, {"x": normal(rng, 1, 4, 4, 4)})

    def pattern(graph):
        def values(node):
            return [(x.dtype, x.value.tolist()) for x in node.operands if x.value is not None]

        return [(node.op.op_name, getattr(node.op, "axis", 0) % 4, values(node)) for node in graph.nodes]

    graph.save(tmp_path / "m.onnx")
    assert pattern(graphrt.load(tmp_path / "m.onnx")) == pattern(graph)
