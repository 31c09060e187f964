"""Proposals and suppression on OpenCL keep the NumPy backend's boxes, bit for bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt
from graphrt import ops
from graphrt.backend.registry import find_backend
from support import f32, graph_of, run_op, selections
from support.graphs import APART
from support.opencl import needs_opencl
from support.strategies import boxes_of, normal, scores_of

pytestmark = needs_opencl


def assert_agrees(op, *arrays):
    ours, reference = (run_op(backend, op, *arrays) for backend in ("opencl", "numpy"))
    for got, expected in zip(ours, reference, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def as_hard(case):
    op, *arrays = case
    return op.replace(method="hard"), *arrays


CASES = {
    "Proposal": selections.proposals(),
    "GenerateProposals": selections.generated_proposals(),
    "CollectProposals": selections.collections(),
    "DetectionOutput": selections.detection_outputs(),
    "MulticlassNMS": selections.multiclass_suppressions().map(as_hard),
    "NonMaxSuppression": selections.suppressions().filter(lambda case: not isinstance(case[0], ops.NMSRotated)),
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings.default.max_examples // 2)
@given(data=st.data())
def test_random_nodes(name, data):
    assert_agrees(*data.draw(CASES[name]))


@pytest.mark.parametrize("kind", ["logits", "ties"])
@pytest.mark.parametrize("top_k", [-1, 700])
def test_lists_that_are_longer_than_there_are_work_items(kind, top_k):
    rng = np.random.default_rng(0)
    op = ops.MulticlassNMS(score_threshold=-9, nms_top_k=top_k, keep_top_k=40, sort_by="class")
    assert_agrees(op, boxes_of(rng, 2, 5000), scores_of(rng, kind, 2, 5000, 3))


def test_more_lists_than_a_work_group_has_items():
    rng = np.random.default_rng(0)
    op = ops.NonMaxSuppression(max_output_boxes_per_class=3, iou_threshold=0.2, score_threshold=0.7)
    assert_agrees(op, boxes_of(rng, 70, 6), scores_of(rng, "uniform", 70, 3, 6))
    counts = np.int32(rng.integers(0, 4, 150))
    assert_agrees(ops.MulticlassNMS(), boxes_of(rng, sum(counts)), scores_of(rng, "ties", sum(counts), 2), counts)


@pytest.mark.parametrize("eta", [1, 0.995])
@pytest.mark.parametrize(("is_cpu", "largest_group"), [(False, 256), (False, 64), (True, 8)])
def test_work_groups_of_other_devices(monkeypatch, is_cpu, largest_group, eta):
    device = find_backend("opencl").memory
    monkeypatch.setattr(device, "is_cpu", is_cpu)
    monkeypatch.setattr(device, "largest_group", min(largest_group, device.largest_group))
    rng = np.random.default_rng(0)
    op = ops.MulticlassNMS(iou_threshold=0.8, eta=eta)
    assert_agrees(op, boxes_of(rng, 1, 600), scores_of(rng, "uniform", 1, 600, 1))


def test_a_suppressed_box_suppresses_nothing_in_its_own_tile_or_the_next():
    # Each box overlaps only its neighbours enough, so every other one stays.
    boxes = f32([[[step, 0, step + 4, 1] for step in range(99)]])
    scores = -np.arange(99, dtype=np.float32).reshape(1, 1, 99)
    op = ops.NonMaxSuppression(max_output_boxes_per_class=99, iou_threshold=0.5)
    assert run_op("opencl", op, boxes, scores)[0][:, 2].tolist() == list(range(0, 99, 2))


def test_each_run_takes_its_own_limits_and_a_bad_one_leaves_no_trace():
    boxes = f32([[[0, 0, 10, 10], [0, 0, 10, 6], [20, 0, 30, 10]]])
    graph, feeds = graph_of(ops.NonMaxSuppression(), boxes, f32([[[3, 2, 1]]]), np.int64([0]), f32([0]), f32([0]))
    model = graphrt.compile(graph, "opencl", fallback=False)

    def selected(most, iou, least):
        limits = {"x2": np.int64([most]), "x3": f32([iou]), "x4": f32([least])}
        return model.run(feeds | limits)["y0"][:, 2].tolist()

    assert selected(2**40, 0.7, 0) == [0, 1, 2]
    with pytest.raises(graphrt.InputError, match="iou_threshold is 2"):
        selected(9, 2, 0)
    assert selected(9, 0.5, 0) == [0, 2]
    assert selected(9, 0.7, 1) == [0, 1]
    assert selected(1, 0.7, 0) == [0]
    assert selected(-(2**40) + 1, 0.7, 0) == []


@pytest.mark.parametrize("most", [-1, 0, 2, 2**63 - 1])
def test_a_limit_that_is_a_constant(most):
    boxes = graphrt.Input("boxes", (1, 4, 4))
    selected, _ = ops.NonMaxSuppression()(boxes, f32([[[1, 2, 3, 4]]]), np.int64([most]))
    model = graphrt.compile(graphrt.Graph({"selected": selected}), "opencl", fallback=False)
    assert model.run({"boxes": APART[None]})["selected"][:, 2].tolist() == [3, 2, 1, 0][: max(most, 0)]


def test_an_image_size_that_is_an_attribute():
    rng = np.random.default_rng(0)
    op = ops.GenerateProposals(image_size=[90.5, 120], image_scale=1.5)
    assert_agrees(op, scores_of(rng, "uniform", 2, 3, 5, 7), normal(rng, 2, 12, 5, 7), boxes_of(rng, 3))


def test_counts_that_wrap_round_to_the_rows_are_bad():
    with pytest.raises(graphrt.InputError, match="add up to the 4 rows"):
        run_op("opencl", ops.MulticlassNMS(), APART, np.ones((4, 1), "f4"), np.int32([2**31 - 1, 2**31 - 1, 6]))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, 2], "counts of level 1 is .* add up to the 4 rows"),
        ([5, -1], "counts of level 1 is .* add up to the 4 rows"),
        ([3, 1], "roi row 3 of level 1 names image 0, but counts says 1"),
    ],
)
def test_a_bad_level_among_good_ones_is_named(counts, message):
    rows = np.zeros((4, 5), "f4"), np.ones(4, "f4")
    good = *rows, np.int32([4, 0])
    with pytest.raises(graphrt.InputError, match=message):
        run_op("opencl", ops.CollectProposals(keep_top_k=1), *good, *rows, np.int32(counts), *good)


@pytest.mark.parametrize("method", ["weighted", "soft_linear", "soft_gaussian", "matrix_linear", "matrix_gaussian"])
def test_other_methods_are_refused(method):
    with pytest.raises(graphrt.Error, match=f"only the method 'hard', not '{method}'"):
        run_op("opencl", ops.MulticlassNMS(method=method), APART[None], np.ones((1, 4, 1), "f4"))
