"""The two-stage example, on maps with objects planted in them."""

import numpy as np
import pytest

import graphrt
from support import BACKENDS
from support.opencl import OPENCL

# (image, level, row, column, class, evidence). Each fills the anchor of its cell.
OBJECTS = [(0, 3, 6, 9, 1, 1.0), (0, 4, 10, 10, 2, 0.75), (2, 3, 20, 4, 2, 1.0)]


def planted():
    inputs = {"im_info": np.full((3, 2), 256, np.float32)}
    for level, side in ((3, 32), (4, 16)):
        inputs |= {
            f"{name}{level}": np.zeros((3, depth, side, side), np.float32)
            for name, depth in (("features", 2), ("scores", 1), ("deltas", 4))
        }
    for image, level, row, column, label, evidence in OBJECTS:
        inputs[f"scores{level}"][image, 0, row, column] = 1
        inputs[f"features{level}"][image, label - 1, row - 2 : row + 3, column - 2 : column + 3] = evidence
    return inputs


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"debug_memory": True}], ids=str)
def test_a_batch_equals_three_single_runs(backend, options):
    model = graphrt.compile(graphrt.load("two_stage"), backend, fallback=False, **options)
    inputs = planted()
    batch = model.run(inputs)
    assert batch["counts"].tolist() == [2, 0, 1]
    score, weaker = np.exp([12, 9]) / (np.exp([12, 9]) + np.exp(8) + 1)
    expected = [[60, 36, 92, 68, score, 1], [136, 136, 200, 200, weaker, 2], [20, 148, 52, 180, score, 2]]
    np.testing.assert_allclose(batch["detections"], expected, atol=1e-4)
    singles = [model.run({name: array[[image]] for name, array in inputs.items()})["detections"] for image in range(3)]
    np.testing.assert_allclose(batch["detections"], np.concatenate(singles), atol=1e-6 * (backend != "numba"))
