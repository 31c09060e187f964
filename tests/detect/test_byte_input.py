"""A quantised detector's input is made as bytes."""

import pickle

import numpy as np
import pytest

import graphrt
from support import BACKENDS

# The score is the brightest red, on the grid.
DETECTOR = """
version: 1
inputs: {{image: {{shape: [1, 3, 40, 40], dtype: {dtype}}}}}
constants: {{box: [[10, 10, 30, 20]], scale: 0.01, zero: {{value: -28, dtype: int8}}}}
nodes:
  {quantize}
  - {{op: DequantizeLinear, inputs: [{levels}, scale, zero], outputs: [floats]}}
  - {{op: GlobalMaxPool, inputs: [floats], outputs: [colour]}}
outputs: [colour]
picture: {{resize: letterbox, mean: [100, 0, 0], scale: [0.004]}}
detections: {{boxes: {{tensor: box}}, scores: {{tensor: colour}}}}
"""
QUANTIZE = "- {op: QuantizeLinear, inputs: [image, scale, zero], outputs: [levels]}"
PICTURE = np.full((30, 50, 3), [203, 100, 50], np.uint8)
SCORE = 0.41  # (203 - 100) * 0.004 is 41.2 steps.


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_float_input_that_is_quantised_at_once(backend, tmp_path):
    (tmp_path / "d.yaml").write_text(DETECTOR.format(dtype="float32", quantize=QUANTIZE, levels="levels"))
    detector = graphrt.Detector(tmp_path / "d.yaml", backend=backend, fallback=False)
    assert detector(PICTURE).confidence == pytest.approx([SCORE])
    assert pickle.loads(pickle.dumps(detector))(PICTURE).confidence == pytest.approx([SCORE])
    # Programs that run the model themselves still give it floats.
    inputs = detector.prepare(PICTURE)
    assert inputs["image"].dtype == detector.model.graph.inputs["image"].dtype == np.float32
    assert detector.model.run(inputs)["colour"].flat[0] == pytest.approx(SCORE)
    if backend == "numba":
        preparing, network = detector._preparing_for_network, detector._network.model
        steps = [*preparing.plan({"pixels": [1, *PICTURE.shape]}).steps, *network.plan().steps]
        assert [step.op for step in steps] == ["PreparePicture", "Transpose", "GlobalMaxPool", "DequantizeLinear"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_int8_input_is_put_on_the_grid_that_the_graph_reads_it_by(backend, tmp_path):
    (tmp_path / "d.yaml").write_text(DETECTOR.format(dtype="int8", quantize="", levels="image"))
    detector = graphrt.Detector(tmp_path / "d.yaml", backend=backend)
    assert detector(PICTURE).confidence == pytest.approx([SCORE])
    image = detector.prepare(PICTURE)["image"]
    assert image[0, :, 20, 20].tolist() == [41 - 28, 40 - 28, 20 - 28]
    assert image[0, :, 0, 0].tolist() == [-40 - 28, -28, -28]  # The black bar.
