"""A detector that is written as one graph file finds just what its source does, from any folder."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

import graphrt
from graphrt import Detector, Input, ops
from graphrt.detect.saving import write_detector
from graphrt.detect.yaml_description import describe
from graphrt.formats import zoo
from graphrt.formats.compacting import compacted
from graphrt.formats.yaml_reader import GraphFile
from graphrt.formats.yaml_writer import write_compactly
from seeded_weights import seeded_weights
from support import ROOT, SHARED, f32, needs_shared
from support.commands import graphrt as command
from support.detectors import FIXED, PICTURE
from support.onnx_files import open_session, write_onnx

FIELDS = "xyxy", "confidence", "class_id", "labels", "landmarks", "landmark_confidence", "xyxyxyxy", "mask"
NOISE = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)

# Each cell of a 1 x 1 convolution's map is a row of a head.
WRAPPER = """
version: 1
about: {job: spots, licence: "MIT: see LICENSE", year: 2020}
network: {file: net.onnx}
picture: {size: &size [4, 4], scale: [0.004]}
parameters:
  conf: {default: 0.3, sets: [decode.score_threshold]}
  gain: {sets: [gain]}
nodes:
  - op: YoloxDecode
    name: decode
    inputs: [map]
    outputs: [boxes, scores, counts]
    attrs: {scores: logits, strides: [1], image_size: *size}
  - {op: MulticlassNMS, inputs: [boxes, scores, counts], outputs: [found]}
outputs: [found]
detections: {boxes: {tensor: found}, scores: {tensor: found, column: 4}, classes: {tensor: found, column: 5}}
"""


def write(model, path, weights=None, size=None, **changes):
    file = GraphFile(zoo.locate(model), weights, size, for_pictures=True)
    write_detector(file, replace(describe(file, None, has_backbone=False), **changes), path)
    return path


def assert_alike(written, model, weights=None, picture=NOISE, **options):
    ours = Detector(written, backend="numpy", **options)(picture)
    theirs = Detector(model, weights, backend="numpy", **options)(picture)
    assert len(theirs)
    for field in FIELDS:
        np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field), err_msg=field)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    body = "a = Conv (x, w) b = Mul (a, gain) map = Mul (b, one) unread = Det (x)"
    weights = {"w": f32(np.arange(21).reshape(7, 3, 1, 1) % 5 - 1) / 4, "gain": f32(1), "one": f32(1)}
    write_onnx(folder / "net.onnx", "(float[1, 3, 4, 4] x) => (float map, float unread)", body, **weights)
    (folder / "spots.yaml").write_text(WRAPPER)
    return folder / "spots.yaml"


@pytest.mark.parametrize("options", [{}, {"conf": 0.01}, {"parameters": {"gain": 2}}, {"imgsz": (2, 6)}], ids=str)
def test_parameters_and_sizes_act_as_on_the_source(source, tmp_path, options):
    assert_alike(write(source, tmp_path / "new/small.yaml"), source, **options)


def test_it_needs_no_other_file_and_is_the_same_each_time(source, tmp_path):
    first, second = (write(source, tmp_path / folder / "small.yaml", size=[8, 6]).parent for folder in "ab")
    expected = Detector(source, imgsz=(8, 6), backend="numpy")(NOISE)
    shutil.rmtree(source.parent)
    assert sorted(file.name for file in first.iterdir()) == ["small.safetensors", "small.yaml"]
    assert all(file.read_bytes() == (second / file.name).read_bytes() for file in first.iterdir())
    moved = first.rename(tmp_path / "moved") / "small.yaml"
    assert str(tmp_path) not in moved.read_text()
    assert GraphFile(moved, None).document["about"] == {"job": "spots", "licence": "MIT: see LICENSE", "year": 2020}
    np.testing.assert_array_equal(Detector(moved, backend="numpy")(NOISE).xyxy, expected.xyxy)


def test_labels_stay_text(source, tmp_path):
    labels = (
        "no",
        "1.0",
        "007",
        "1e3",
        "null",
        "",
        " a ",
        "a, b: [c] #d",
        "=",
        "<<",
        "猫 🐈",
        "a\x85b\u2028c\r\n",
        "\0",
    )
    assert Detector(write(source, tmp_path / "d.yaml", labels=labels * 9), backend="numpy").labels == labels * 9


def test_filled_inputs_and_results_that_are_constants(tmp_path):
    (tmp_path / "fixed.yaml").write_text(FIXED)
    written = write(tmp_path / "fixed.yaml", tmp_path / "d.yaml")
    assert_alike(written, tmp_path / "fixed.yaml", picture=PICTURE)
    assert Detector(written, backend="numpy").prepare(PICTURE)["im_info"].tolist() == [[40, 200, f32(0.2)]]


def test_constants_are_shared_and_narrowed_without_loss(source, tmp_path):
    x = Input("x", [1, 3, 4, 4])
    exact = f32(np.arange(48).reshape(3, 4, 4)) / 8
    inexact = exact + f32(0.1)
    found = ops.Mul()(ops.Add()(ops.Add()(x, exact), inexact), exact.copy())
    graph = graphrt.Graph({"found": ops.Reshape()(found, [8, 6])})
    written = write(source, tmp_path / "d.yaml", graph=graph, parameters={})
    assert sorted(array.dtype.name for array in load_file(tmp_path / "d.safetensors").values()) == [
        "float16",
        "float32",
    ]
    loaded = [node.operands[1].value for node in graphrt.load(written).nodes[:3]]
    np.testing.assert_array_equal(loaded, f32([exact, inexact, exact]), strict=True)
    assert sum(line.startswith("- {op: ") and line.endswith("}") for line in written.read_text().splitlines()) == 4


@pytest.mark.parametrize("size", [2, 40])
def test_a_compact_graph_loads_back_equal(size, tmp_path):
    graph = compacted(graphrt.Graph({"y": ops.Add()(Input("x", [size]), np.arange(size, dtype=np.float32))}))
    write_compactly(graph, tmp_path / "g.yaml", {})
    assert graphrt.load(tmp_path / "g.yaml") == graph


def test_a_graph_without_a_parameters_node_is_refused(source, tmp_path):
    graph = graphrt.Graph({"found": ops.Reshape()(Input("x", [1, 3, 4, 4]), [8, 6])})
    with pytest.raises(graphrt.GraphError, match=r"'conf' sets decode\.score_threshold, which the graph no longer has"):
        write(source, tmp_path / "d.yaml", graph=graph)


def test_no_file_of_the_source_or_of_a_stranger_is_replaced(source, tmp_path):
    first = write(source, tmp_path / "first.yaml")
    save_file({"w": f32([1])}, tmp_path / "model.safetensors")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    for model, target in ((source, source), (first, tmp_path / "first.yml"), (source, tmp_path / "model.yaml")):
        with pytest.raises(graphrt.FileError, match="choose another name"):
            write(model, target)
    assert "choose another name" in command("convert", source, source.with_name("net.onnx")).stderr
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before
    first.unlink()
    assert write(source, first).read_bytes() == before[first]  # Its own old weights are no stranger's.


def test_the_weights_of_a_renamed_file_or_of_a_namesake_are_not_replaced(tmp_path):
    write("codes", tmp_path / "small.yaml")
    write("codes", tmp_path / "small.yaml").rename(tmp_path / "kept.yaml")
    (tmp_path / "model.yaml").write_text("epochs: 3")
    save_file({"w": f32([1])}, tmp_path / "model.safetensors")
    for name in ("small.yaml", "small.yml", "model.yaml"):
        with pytest.raises(graphrt.FileError, match="choose another name"):
            write("codes", tmp_path / name)


def test_a_failed_write_leaves_the_old_files(source, tmp_path, monkeypatch):
    path = write(source, tmp_path / "out/d.yaml")
    before = {file: file.read_bytes() for file in path.parent.iterdir()}

    def fill_the_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("safetensors.numpy.save", fill_the_disk)
    with pytest.raises(graphrt.FileError, match="No space left"):
        write(source, path, labels=("other",))
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_an_open_size_stays_open_and_the_chosen_one_is_its_default(tmp_path):
    picture = graphrt.load(write("codes", tmp_path / "d.yaml", size=[64, 96])).inputs["picture"]
    assert (repr(picture), picture.default) == ("float32[N, 1, H, W]", (1, 1, 64, 96))


@pytest.fixture
def open_source(source):
    body = "a = Conv (x, w) b = Mul (a, gain) map = Reshape (b, rows)"
    weights = {"w": f32(np.arange(21).reshape(7, 3, 1, 1) % 5 - 1) / 4, "gain": f32(1), "rows": np.array([1, 7, -1])}
    write_onnx(source.with_name("net.onnx"), "(float[1, 3, H, W] x) => (float map)", body, **weights)
    return source


def test_imgsz_overrides_that_default_where_a_head_is_told_the_size(open_source, tmp_path):
    written = write(open_source, tmp_path / "d.yaml")
    assert_alike(written, open_source, imgsz=(2, 6))
    assert graphrt.load(written, imgsz=(2, 6)).inputs["x"].default == (1, 3, 2, 6)


def test_that_default_is_a_size_that_pictures_are_given(tmp_path):
    text = zoo.locate("codes").read_text().replace("letterbox_top_left", "shorter_side\n  multiple: 32")
    (tmp_path / "source.yaml").write_text(text)
    written = write(tmp_path / "source.yaml", tmp_path / "d.yaml", size=[70, 100])
    assert graphrt.load(written).inputs["picture"].default == (1, 1, 64, 96)


def test_a_built_network(tmp_path):
    description = json.loads(np.load(ROOT / "tests/data/small_detr.npz")["description"].item())
    save_file(seeded_weights(description["shapes"]), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(description["config"] | {"id2label": dict(enumerate("abc"))}))
    assert_alike(write("detr_resnet50", tmp_path / "d.yaml", tmp_path), "detr_resnet50", tmp_path, conf=0, imgsz=64)


@needs_shared
@pytest.mark.parametrize("export", ["segment", "pose", "obb", "nms_inside"])
def test_a_bare_export(export, tmp_path):
    model = SHARED / "exports" / export / "model.onnx"
    written = write(model, tmp_path / "d.yaml")
    assert "AGPL" in GraphFile(written, None).document["about"]["licence"]
    assert ("output1" in graphrt.load(written).outputs) == (export == "segment")  # A converted file needs the maps.
    assert_alike(written, model, conf=0.001, iou=0.4, max_det=7)


def test_a_two_stage_detector_is_converted_whole(tmp_path):
    written = write("codes", tmp_path / "d.yaml", size=[192, 192])
    assert command("convert", written, tmp_path / "d.onnx").exit_code == 0
    onnx.checker.check_model(tmp_path / "d.onnx", full_check=True)
    notes = {entry.key: entry.value for entry in onnx.load(tmp_path / "d.onnx").metadata_props}
    assert (notes["names"], notes["license"]) == ("['qr_code', 'barcode']", "Apache-2.0")
    assert json.loads(notes["picture"])["size"] == [192, 192]
    detector = Detector("codes", imgsz=192, backend="numpy")
    inputs = detector.prepare(zoo.locate_sample("sample:qr_scene.png"))
    expected = detector.model.run(inputs)["found"]
    assert len(expected)
    np.testing.assert_allclose(open_session(tmp_path / "d.onnx", "ORT_ENABLE_ALL").run(None, inputs)[0], expected, 1e-4)
