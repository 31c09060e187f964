"""Families are told from small files whose results can be worked out by hand."""

import json
import os
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import yaml

import graphrt
from graphrt import Constant, Graph, Input, ops
from graphrt.views.schema import graph_file_schema
from support import f32
from support.commands import graphrt as command
from support.detectors import picture
from support.exports import fixed_export, save_export

WIDE = np.zeros((64, 128, 3), np.uint8)
"""A letterbox of 64 halves it, and puts it 16 rows down."""
TWO = "{0: 'cat', 1: 'dog'}"


def detect(file, pixels=WIDE, **options):
    return graphrt.Detector(file, backend="numpy", **options)(pixels)


def head(*first, count=9):
    rows = np.zeros((1, count, len(first)), np.float32)
    rows[0, 0] = first
    return rows


@pytest.mark.parametrize(
    ("output", "metadata"),
    [
        (head(30, 30, 20, 10, 0.1, 0.5).transpose(0, 2, 1), {"task": "detect"}),
        (head(30, 30, 20, 10, 0.1, 0.5, count=6).transpose(0, 2, 1), {"task": "detect", "end2end": "False"}),
        (head(30 / 64, 30 / 64, 20 / 64, 10 / 64, 0.1, 0.5).transpose(0, 2, 1), {"task": "detect"}),
        (head(30, 30, 20, 10, 0.8, 0.1, 0.625), {"stride": "32"}),
        (head(20, 25, 40, 35, 0.5, 1), {"task": "detect", "end2end": "True"}),
        (head(20, 25, 40, 35, 0.5, 1, count=6), {"task": "detect", "args": "{'nms': True}"}),
    ],
    ids=["columns", "square", "fractions", "v5", "end_to_end", "square_nms"],
)
def test_ultralytics_heads_with_two_classes_which_makes_rows_of_six(tmp_path, output, metadata):
    found = detect(fixed_export(tmp_path / "best.onnx", {"output0": output}, names=TWO, **metadata))
    assert (found.labels, found.confidence.tolist()) == (("dog",), [0.5])
    np.testing.assert_allclose(found.xyxy, [[40, 18, 80, 38]], atol=1e-4)


def test_an_open_size_is_the_recorded_one_and_pads_only_to_the_stride(tmp_path):
    output = {"output0": head(30, 30, 20, 10, 0.1, 0.5).transpose(0, 2, 1)}
    file = fixed_export(tmp_path / "m.onnx", output, "side", names=TWO, task="detect", stride="32", imgsz="[96, 96]")
    shapes = [graphrt.Detector(file, backend="numpy", imgsz=size).prepare(WIDE)["images"].shape for size in (None, 320)]
    assert shapes == [(1, 3, 64, 96), (1, 3, 160, 320)]


def test_keypoints_without_confidence(tmp_path):
    output = {"output0": head(30, 30, 20, 10, 0.5, 0.1, 10, 20, 70, 30).transpose(0, 2, 1)}
    found = detect(fixed_export(tmp_path / "m.onnx", output, names=TWO, task="pose", kpt_shape="[2, 2]"))
    assert (found.landmarks.tolist(), found.landmark_confidence) == ([[[20, 8], [128, 28]]], None)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({}, "cannot tell what kind.*\n.*graphrt init"),
        ({"task": "classify", "names": TWO}, "classify model, which finds no objects"),
        ({"task": "Detect", "names": TWO}, "the task 'Detect', and only detect, "),
        ({"task": "segment", "names": TWO}, "cannot tell what kind"),
        ({"task": "pose", "names": TWO}, "no 'kpt_shape'"),
        ({"task": "pose", "names": TWO, "kpt_shape": "[-1, -3]"}, "no 'kpt_shape'"),
        ({"task": "detect", "names": "['a']"}, r"C = 1 classes.*\[1, 9, 20\]"),
        ({"task": "detect", "names": "{0: 'a'"}, "not class names"),
    ],
)
def test_what_cannot_be_told_is_refused(tmp_path, metadata, message):
    with pytest.raises(graphrt.Error, match=f"m.onnx: .*{message}"):
        detect(fixed_export(tmp_path / "m.onnx", {"output0": np.zeros((1, 9, 20), np.float32)}, **metadata))


@pytest.mark.parametrize(("name", "advice"), [("best.pt", "yolo export"), ("saved_model.pb", "to TFLite or ONNX")])
def test_a_trainers_own_file_says_how_to_export_it(tmp_path, name, advice):
    (tmp_path / name).write_bytes(b"PK")
    with pytest.raises(graphrt.FileError, match=advice):
        detect(tmp_path / name)


def test_a_flag_of_a_detector_file_must_be_true_or_false(tmp_path):
    file = fixed_export(tmp_path / "m.onnx", {"y": head(20, 25, 40, 35, 0.2, 1)}, names=TWO, task="detect")
    command("init", file, "--output", tmp_path / "d.yaml")
    text = (tmp_path / "d.yaml").read_text().replace("\ndetections:\n", "\ndetections:\n  drop_repeats: yes\n")
    (tmp_path / "d.yaml").write_text(text)
    with pytest.raises(graphrt.GraphError, match=r"d.yaml:\d+: 'drop_repeats' is 'yes', expected true or false"):
        detect(tmp_path / "d.yaml")


def test_iou_is_said_to_have_no_effect_on_finished_rows(tmp_path, caplog):
    rows = {"y": head(20, 25, 40, 35, 0.2, 1)}
    file = fixed_export(tmp_path / "m.onnx", rows, names=TWO, task="detect", end2end="True")
    assert [len(detect(file, conf=conf)) for conf in (None, 0.1, 0)] == [0, 1, 1]
    assert "effect" not in caplog.text
    detect(file, iou=0.5)
    assert "iou has no effect" in caplog.text


def transformers_export(folder, kind, logits, **preprocessor):
    pixels = Input("pixel_values", ["batch", "channels", "height", "width"])
    mask = ops.Cast(to="float32")(Input("pixel_mask", ["batch", 64, 64], "int64"))
    one = ops.Add()(ops.ReduceMin(keepdims=False)(mask), ops.Mul()(ops.ReduceMean(keepdims=False)(pixels), 0))
    outputs = {"logits": f32([logits]), "pred_boxes": f32([[[0.5, 0.5, 0.25, 0.5]] * len(logits)])}
    (folder / "onnx").mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": kind, "id2label": {"0": "cat", "1": "dog"}}))
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return save_export(folder / "onnx/model.onnx", Graph({name: ops.Mul()(one, x) for name, x in outputs.items()}))


def test_transformers_detr_has_a_softmax_and_a_class_for_nothing(tmp_path):
    size = {"shortest_edge": 32, "longest_edge": 100}
    file = transformers_export(tmp_path, "detr", np.log([[1, 6, 1], [1, 1, 8]]), size=size)
    found = detect(file)
    assert found.labels == ("dog",)
    np.testing.assert_allclose(np.c_[found.xyxy, found.confidence], [[48, 16, 80, 48, 0.75]], rtol=1e-5)
    x = graphrt.Detector(file, backend="numpy").prepare(WIDE)["pixel_values"]
    assert x.shape == (1, 3, 32, 64)
    np.testing.assert_allclose(x[0, :, 0, 0], [-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225], rtol=1e-5)


def test_transformers_rt_detr_scores_each_class_apart(tmp_path):
    file = transformers_export(tmp_path, "rt_detr", np.log([[3, 4], [9, 0.1]]), size={"height": 32, "width": 32})
    found = detect(file)
    assert found.labels == ("cat", "dog", "cat")
    np.testing.assert_allclose(found.confidence, [0.9, 0.8, 0.75], rtol=1e-5)


def test_transformers_takes_one_mean_for_all_channels(tmp_path):
    file = transformers_export(tmp_path, "detr", [[0, 0, 0]], size=32, image_mean=0.5, image_std=0.25)
    np.testing.assert_allclose(graphrt.Detector(file, backend="numpy").prepare(WIDE)["pixel_values"], -2)


@pytest.mark.parametrize("setting", [{"do_normalize": "false"}, {"image_std": [1, 0, 1]}, {"rescale_factor": "N/A"}])
def test_a_wrong_setting_of_transformers_is_named(tmp_path, setting):
    with pytest.raises(graphrt.FileError, match=f"'{next(iter(setting))}' in its preprocessor_config.json is"):
        detect(transformers_export(tmp_path, "detr", [[0, 0, 0]], size=32, **setting))


def test_transformers_without_its_config_files_is_refused_and_init_marks_the_gaps(tmp_path):
    file = transformers_export(tmp_path, "detr", [[0, 0, 0]]).rename(tmp_path / "onnx/m.onnx")
    for config in tmp_path.glob("*.json"):
        config.unlink()
    with pytest.raises(graphrt.GraphError, match=r"transformers.*does not tell picture.size, picture.mean"):
        detect(file)
    result = command("init", file)
    assert yaml.safe_load(result.stdout)["picture"]["mean"] == "TODO"
    assert "picture.mean" in result.stderr


@pytest.mark.parametrize("shape", [[3, "H", "W"], [1, 3, "H", "W"]])
def test_torchvision_is_given_the_picture_as_it_is(tmp_path, shape):
    x = Input("image", shape)
    normalised = ops.Div()(ops.Sub()(x, f32([[[0.5]]] * 3)), f32([[[0.25]]] * 3))
    zero = ops.Mul()(ops.ReduceMean(keepdims=False)(normalised), 0)
    masks = np.full((1, 1, 64, 128), 0.4, np.float32)
    masks[..., 1:40, 2:30] = 0.6
    outputs = {"a": f32([[2, 2, 30, 40]]), "b": f32([3]), "c": f32([0.1]), "d": masks}
    tensors = {name: ops.Add()(zero, values) for name, values in outputs.items()}
    found = detect(save_export(tmp_path / "m.onnx", Graph(tensors | {"b": ops.Cast(to="int64")(tensors["b"])})))
    assert (found.xyxy.tolist(), found.labels) == ([[2, 2, 30, 40]], ("3",))
    np.testing.assert_array_equal(found.mask, masks[0] > 0.5)


def test_inits_draft_runs_once_it_is_filled_in_and_is_not_overwritten(tmp_path):
    file = fixed_export(tmp_path / "m.onnx", {"scores": head(30, 30, 20, 10, 0.5)})
    draft = tmp_path / "d.yaml"
    assert command("init", file, "--output", draft).exit_code == 0
    with pytest.raises(graphrt.GraphError, match=r"d.yaml:\d+.*TODO"):
        detect(draft)
    text = draft.read_text()
    answers = ["resize: letterbox", "channels: RGB", "mean: [0]", "scale: [1]"]
    for answer in (*answers, "contents: [box+classes]", "scores: probabilities", "layout: NHWC"):
        text = text.replace(answer.split()[0] + " TODO", answer)
    draft.write_text(text)
    assert detect(draft).xyxy.tolist() == [[40, 18, 80, 38]]
    assert (command("init", file, "--output", draft).exit_code, draft.read_text()) == (2, text)
    assert command("init", file, "--output", draft, "--force").exit_code == 0


def test_labels_stay_text_and_the_file_fits_the_schema(tmp_path):
    names = ["no", "1e3", "a: b # c", "TODO", "caf\u00e9\n"]
    outputs = {"output0": np.zeros((1, 11, 20), np.float32), "output1": np.zeros((1, 2, 4, 4), np.float32)}
    file = fixed_export(tmp_path / "m.onnx", outputs, names=repr(names), task="segment")
    assert graphrt.Detector(file, backend="numpy").labels == tuple(names)
    document = yaml.safe_load(command("init", file).stdout)
    assert document["labels"] == names
    jsonschema.validate(document, graph_file_schema())


PLUG_IN = """
def recognise(network):
    if network.metadata.get("maker") != "acme":
        return None
    rows = {"boxes": {"tensor": "rows"}, "scores": {"tensor": "rows", "column": 4}}
    return {"about": {"job": "an Acme"}, "picture": {"resize": "letterbox"}, "detections": rows}
"""


def test_a_plug_in_adds_a_family(tmp_path):
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[graphrt.recognisers]\nacme = acme:recognise\nabsent = absent:f\n")
    (tmp_path / "acme.py").write_text(PLUG_IN)
    fixed_export(tmp_path / "m.onnx", {"rows": head(20, 25, 40, 35, 0.5)}, maker="acme")
    picture(tmp_path / "a.png")
    arguments = "-m graphrt run m.onnx a.png --conf 0.3 --backend numpy --format jsonl".split()
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert [row["box"] for row in json.loads(result.stdout)["detections"]] == [[25, 11.25, 50, 23.75]]
    assert "Assuming an Acme" in result.stderr and "'absent' (absent:f) failed to load" in result.stderr


def declared_ten_by_32(tmp_path, last=ops.Relu()):  # noqa: B008
    """Each cell of 4 x 4 pixels has a box, whose score is its mean red."""
    weights = np.zeros((5, 3, 4, 4), np.float32)
    weights[4, 0] = 1 / 16 / 255
    maps = ops.Conv(strides=[4, 4])(Input("x", [10, 3, 32, 32]), weights, f32([0.5, 0.5, 0.5, 0.5, 0]))
    (tmp_path / "d.yaml").write_text("""
        version: 1
        network: {file: m.onnx}
        picture: {}
        nodes:
          - op: DistanceDecode
            inputs: [maps]
            outputs: [boxes, scores]
            attrs: {strides: [4], scores: probabilities, image_size: [32, 32]}
        outputs: [boxes, scores]
        detections: {boxes: {tensor: boxes}, scores: {tensor: scores}}
    """)
    return save_export(tmp_path / "m.onnx", Graph({"maps": last(maps)}))


def transposed_twice(x):
    swap = ops.Transpose(perm=[1, 0, 2, 3])
    return swap(swap(x))


@pytest.mark.parametrize("last", [ops.Relu(), transposed_twice], ids=["apart", "mixed"])
def test_imgsz_overrides_a_declared_size_and_batch_that_the_layers_do_not_need(tmp_path, last):
    file = declared_ten_by_32(tmp_path, last)
    pixels = WIDE.copy()
    pixels[40:44, 100:104, 0] = 255
    assert detect(tmp_path / "d.yaml", pixels, imgsz=(64, 128)).xyxy.tolist() == [[100, 40, 104, 44]]
    assert graphrt.load(file, imgsz=(64, 128)).outputs["maps"].shape == (1, 5, 16, 32)
    np.savez(tmp_path / "x.npz", x=np.zeros((1, 3, 8, 12), np.float32))
    assert "[1, 5, 2, 3]" in command("run", file, tmp_path / "x.npz", "--imgsz", "8x12", "--backend", "numpy").stdout


@pytest.mark.parametrize("imgsz", [0, -32, 6.5, "640", (1, 2, 3), True])
def test_a_bad_imgsz(imgsz):
    with pytest.raises(graphrt.Error, match="imgsz is"):
        graphrt.Detector("codes", imgsz=imgsz)


def test_imgsz_needs_a_picture(tmp_path):
    Graph({"y": ops.Add()(Input("x", [4]), Constant(1.0))}).save(tmp_path / "g.yaml")
    with pytest.raises(graphrt.GraphError, match=r"g.yaml: imgsz is a picture's size"):
        graphrt.load(tmp_path / "g.yaml", imgsz=64)
    assert "384x640" in command("inspect", "codes", "--imgsz", "64*64").stderr
