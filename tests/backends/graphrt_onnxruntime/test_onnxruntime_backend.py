"""The onnxruntime backend, and the regions that it is given."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

import graphrt
from graphrt import Graph, Input, ops
from graphrt.backend import Backend, Factory, NumpyFunction, Region, merge_regions
from support import SHARED, needs_shared, published
from support.strategies import generators, normal


@needs_shared
@pytest.mark.parametrize("name", ["wechat_qr_ssd", "yuface_ssd_v1", "yolo_fastest_1_1", "yolox_nano"])
def test_a_network_is_one_session_and_matches_its_reference(name):
    path, card, feeds, reference = published(name)
    model = graphrt.compile(graphrt.load(path), "onnxruntime,numba", fallback=False)
    assert [step.backend for step in model.plan().steps] == ["onnxruntime", *["numba"] * ("ssd" in name)]
    for tensor, array in (model.run(feeds) | (model.run(feeds, list(card["inner"])) if card["inner"] else {})).items():
        expected = reference[f"{'output' if tensor in card['outputs'] else 'inner'}/{tensor}"]
        if tensor.startswith("yolo_"):  # OpenCV zeroes the low class scores,
            array[:, 5:] *= array[:, 5:] > 0.2
        elif tensor.startswith("detection_"):  # and pads its detections.
            expected = expected[expected[..., 2] > 0]
        np.testing.assert_allclose(array, expected, 2e-3, 2e-3, err_msg=tensor, strict=True)
    found = graphrt.Detector(name, path.parent, backend="onnxruntime,numba")(SHARED / card["picture"]["file"])
    np.testing.assert_allclose(found.xyxy, [row["box"] for row in card["detections"]], atol=0.6)


def test_both_stages_of_a_detector_are_sessions():
    detector, picture = (
        graphrt.Detector("codes", backend="onnxruntime,numba"),
        next(graphrt.Detector("codes").stream("sample:qr_scene.png")),
    )
    assert [step.backend for step in detector.model.plan().steps].count("onnxruntime") == 2
    np.testing.assert_allclose(detector(picture.source).xyxy, picture.xyxy, atol=0.01)


def test_a_region_without_rows():
    picked = ops.Gather()(Input("x", [4, 2, 3, 3]), ops.Reshape()(ops.NonZero()(Input("keep", [4])), [-1]))
    y = ops.ReduceMax()(ops.MaxPool(kernel_shape=[2, 2])(picked), [1])
    model = graphrt.compile(Graph({"y": y}), "onnxruntime")
    for keep in ([0, 0, 0, 0], [0, 1, 1, 0]):
        assert model.run({"x": np.ones((4, 2, 3, 3)), "keep": keep})["y"].shape == (sum(keep), 1, 2, 2)


def test_a_resize_crops_an_axis_whose_size_stays():
    op = ops.Resize(mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    y = op(Input("x", [1, 1, 1, 4]), [0, 0, 0, 0, 1, 1, 1, 0.5], None, [1, 1, 1, 4])
    result = graphrt.compile(Graph({"y": y}), "onnxruntime").run({"x": np.arange(4.0).reshape(1, 1, 1, 4)})
    np.testing.assert_allclose(result["y"].ravel(), [0, 0.5, 1, 1.5])


@given(generators)
def test_regions_are_convex_and_as_few_as_can_be(rng):
    class Whole(Region, private=True):
        pass

    def configure(node, context):
        graph = node.op.graph
        inner = graphrt.compile(graph, "numpy")
        return NumpyFunction(
            lambda _, *arrays: list(inner.run(dict(zip(graph.inputs, arrays))).values()), None, node, context
        )

    functions = {ops.Add: Factory(None), Whole: Factory(configure)}
    backend = Backend("whole", functions, passes=[lambda graph, is_mine: merge_regions(graph, is_mine, Whole)])
    tensors, paths = [Input("x", [3])], [{""}]
    for _ in range(12):
        a, b, is_mine = *rng.integers(len(tensors), size=2), rng.random() < 0.6
        tensors.append((ops.Add() if is_mine else ops.Sub())(tensors[a], tensors[b]))
        paths.append({path + ("m" if is_mine else " ") for path in paths[a] | paths[b]})
    graph, x = Graph({f"y{at}": tensors[at] for at in (12, 11, 6)}), {"x": normal(rng, 3)}
    model = graphrt.compile(graph, backend)
    fewest = max(len(path.split()) for at in (12, 11, 6) for path in paths[at])
    assert [step.backend for step in model.plan().steps].count("whole") == fewest
    np.testing.assert_equal(model.run(x), graphrt.compile(graph, "numpy").run(x))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("onnxruntime:warp", "no execution provider 'warp'; it has .*cpu"),
        ("onnxruntime:cpu:x", "such as cuda:device_id=1"),
        ("numba:x", "takes no option"),
    ],
)
def test_a_wrong_provider_is_refused(name, message):
    with pytest.raises(graphrt.BackendError, match=message):
        graphrt.compile(Graph({"y": Input("x", [1])}), name)


@pytest.mark.parametrize(("chosen", "expected"), [(None, "1 off"), ("0", "0")])
def test_telemetry_is_off_unless_chosen(monkeypatch, tmp_path, chosen, expected):
    """With a stand-in, so that the real one never has it on."""
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nprint(os.environ['ORT_DISABLE_TELEMETRY'])\ndef disable_telemetry_events(): print('off')\n"
        "def get_available_providers(): return ['CPUExecutionProvider']"
    )
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", chosen) if chosen else monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    printed = subprocess.check_output([sys.executable, "-c", "import graphrt_onnxruntime"], cwd=tmp_path, text=True)
    assert printed.split() == expected.split()


@pytest.mark.parametrize(
    ("op", "more", "expected"),
    [
        (ops.MaxPool(kernel_shape=[1], strides=[3], auto_pad="SAME_UPPER"), [], [-1]),
        (ops.Pad(mode="reflect"), [[0, 0, 0, 0, 0, 3]], [-1, 2, -1, 2, -1]),
        (ops.Mod(), [3.0], [2, 2]),
    ],
)
def test_what_it_cannot_run_falls_back(op, more, expected):
    model = graphrt.compile(Graph({"y": op(Input("x", [1, 1, 2]), *more)}), "onnxruntime")
    assert model.run({"x": [[[-1, 2]]]})["y"].tolist() == [[expected]]
