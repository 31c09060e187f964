"""A detector that `graphrt convert` wrote as ONNX runs bare, and at no size but the one that it is for."""

from pathlib import Path

import numpy as np
import pytest

from graphrt import Detector, GraphError
from support.commands import graphrt

# Each pixel is a cell. Its red is the objectness and its green the one class's score, and its box is 1 x 1.
SPOTS = """
version: 1
inputs: {image: {shape: [1, 3, H, W], default: [1, 3, 4, 4]}}
constants:
  w: {value: [0, 0, 0,  0, 0, 0,  0, 0, 0,  0, 0, 0,  1, 0, 0,  0, 1, 0], dtype: float32, shape: [6, 3, 1, 1]}
nodes:
  - {op: Conv, inputs: [image, w], outputs: [map]}
  - {op: YoloxDecode, inputs: [map], outputs: [boxes, scores, counts], attrs: {strides: [1], scores: probabilities}}
  - {op: MulticlassNMS, inputs: [boxes, scores, counts], outputs: [found]}
outputs: [found]
picture: {size: [4, 4], scale: [0.00390625]}
detections: {boxes: {tensor: found}, scores: {tensor: found, column: 4}, classes: {tensor: found, column: 5}}
labels: [spot]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spots.yaml").write_text(SPOTS)


@pytest.mark.parametrize(("flags", "side"), [([], 4), (["--imgsz", 8], 8), (["--shape", "image=1x3x8x8"], 8)])
def test_it_finds_the_spot(flags, side):
    assert graphrt("convert", "spots.yaml", "c.onnx", *flags).exit_code == 0
    pixels = np.zeros((side, side, 3), np.uint8)
    pixels[2, 1] = 192
    found = Detector("c.onnx", backend="numpy")(pixels)
    assert found.xyxy.tolist() == [[0.5, 1.5, 1.5, 2.5]]
    assert (found.confidence.tolist(), found.labels) == ([0.75 * 0.75], ("spot",))


@pytest.mark.parametrize("model", [["spots.yaml", "--shape", "image=1x3x4x4"], ["codes", "--imgsz", 64]])
def test_a_grid_that_became_constants_refuses_another_size(model):
    assert graphrt("convert", *model, "-o", "c.onnx").exit_code == 0
    with pytest.raises(GraphError, match="does not take 128x128"):
        Detector("c.onnx", imgsz=128, backend="numpy")


@pytest.mark.parametrize(("default", "flags"), [(0.9, ["--conf", 0.5]), (0.5, [])])
def test_a_threshold_on_the_finished_rows_is_written_as_conf_sets_it(default, flags):
    text = SPOTS.replace("detections: {", "detections: {threshold: 0.9, ").replace("Decode,", "Decode, name: head,")
    Path("spots.yaml").write_text(f"{text}parameters: {{conf: {{default: {default}, sets: [head.score_threshold]}}}}")
    assert graphrt("convert", "spots.yaml", "c.onnx", *flags).exit_code == 0
    pixels = np.zeros((4, 4, 3), np.uint8)
    pixels[2, 1] = 192
    assert Detector("c.onnx", backend="numpy")(pixels).confidence.tolist() == [0.75 * 0.75]
