"""Whole detectors on the device, alone and beside another backend."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt
from graphrt import Constant, Graph, Input, ops
from graphrt.detect.pictures import read_picture
from graphrt.formats import zoo
from support import SHARED, iou, needs_shared, published
from support.commands import graphrt as command
from support.opencl import needs_opencl

pytestmark = needs_opencl
NAMES = ["wechat_qr_ssd", "yuface_ssd_v1", "yolox_nano", "yolo_fastest_1_1"]


@needs_shared
@pytest.mark.parametrize("name", NAMES)
def test_a_network_matches_its_reference(name):
    path, _, feeds, reference = published(name)
    model = graphrt.compile(graphrt.load(path), "opencl", fallback=False)
    for tensor, array in model.run(feeds).items():
        expected = reference[f"output/{tensor}"]
        if "ssd" in name:
            rows = expected.reshape(-1, 7)
            expected = rows[rows[:, 2] > 0]
        if tensor.startswith("yolo_"):  # OpenCV zeroes the low class scores.
            array[:, 5:] *= array[:, 5:] > 0.2
        np.testing.assert_allclose(array, expected, 2e-3, 2e-3, err_msg=tensor, strict=True)


@needs_shared
@pytest.mark.parametrize("name", NAMES)
def test_a_detector_gives_its_cards_detections_wholly_on_the_device(name):
    card = published(name)[1]
    detector = graphrt.Detector(name, SHARED / "models" / name, backend="opencl", fallback=False)
    found = detector(SHARED / card["picture"]["file"])
    assert found.class_id.tolist() == [row["class_id"] for row in card["detections"]]
    assert iou([row["box"] for row in card["detections"]], found.xyxy).diagonal().min() > 0.99

    plan = detector.model.plan()
    kinds = [step.op for step in plan.steps]
    assert {step.backend for step in plan.steps} == {"opencl"}
    assert (kinds.count("Upload"), kinds.count("Download")) == (len(plan.graph.inputs), len(plan.graph.outputs))
    assert not {"Relu", "LeakyRelu", "Swish"} & set(kinds)
    arena, peak, _ = plan.spaces["opencl"]
    assert arena <= 1.1 * peak


def test_the_commands():
    on_device = "--backend", "opencl", "--no-fallback"
    assert "3 found" in command("run", "codes", "sample:qr_scene.png", *on_device).stdout
    report = json.loads(command("inspect", "codes", "--json", *on_device).stdout)
    ends = [(step["op"], step["backend"]) for step in (report["steps"][0], report["steps"][-1])]
    assert ends == [("Upload", "opencl"), ("Download", "opencl")]
    assert list(report["spaces"]["opencl"]) == list(report["memory"])
    assert report["spaces"]["opencl"]["arena_bytes"] > report["memory"]["arena_bytes"]
    assert "On the device of opencl: Arena" in command("inspect", "codes", *on_device).stdout
    assert "Nothing is prepared" in command("warmup", "--backend", "opencl").stderr
    transfers = len(report["inputs"]) + len(report["outputs"])
    assert f"opencl: {transfers} transfer(s)" in command("profile", "codes", "--runs", 1, *on_device).stdout


@pytest.mark.parametrize("order", ["opencl,numba", "opencl"])
def test_a_refused_node_in_the_middle_goes_to_the_next_backend(order):
    rng = np.random.default_rng(0)

    def convolved(x):
        return ops.Relu()(ops.Conv(pads=[1] * 4)(x, Constant(rng.standard_normal((8, 8, 3, 3)))))

    first = convolved(Input("x", [1, 8, 9, 7]))
    graph = Graph({"y": ops.Add()(convolved(ops.CumSum()(first, 2)), first)})
    model = graphrt.compile(graph, order)
    on_host = [(step.op, step.backend) for step in model.plan().steps if step.backend != "opencl"]
    assert on_host == [("CumSum", "numba" if "numba" in order else "numpy")]
    feeds = {"x": rng.standard_normal((1, 8, 9, 7), np.float32)}
    np.testing.assert_allclose(model.run(feeds)["y"], graphrt.compile(graph, "numpy").run(feeds)["y"], 1e-4, 1e-3)


def test_threads_share_a_detector():
    pixels = read_picture(zoo.locate_sample("sample:qr_scene.png"))
    pictures = [pixels[: 200 + 40 * n] for n in range(6)]
    expected = [graphrt.Detector("codes")(picture).xyxy for picture in pictures]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(graphrt.Detector("codes", backend="opencl", fallback=False), pictures * 3))
    for found, boxes in zip(results, expected * 3):
        np.testing.assert_allclose(found.xyxy, boxes, atol=0.01)
