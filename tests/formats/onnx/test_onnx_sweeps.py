"""Every operator that is read, in each opset that changed it, with random attributes and inputs, against onnxruntime.

GRAPHRT_SWEEP_FACTOR multiplies the number of cases.
"""

import os

import numpy as np
import onnx
import pytest

from graphrt.formats.onnx import schema
from graphrt.formats.onnx.operators import is_supported
from support import BACKENDS
from support.onnx_cases import SWEEPS
from support.onnx_cases.drawing import Case, Draw, int64
from support.onnx_cases.judging import check

FACTOR = int(os.environ.get("GRAPHRT_SWEEP_FACTOR", 1))
SCHEMAS = [entry for entry in onnx.defs.get_all_schemas_with_history() if entry.domain == ""]
OPERATORS = sorted({entry.name for entry in SCHEMAS})


def opsets_of(operator):
    """The first that graphrt reads of each version. A last version that only withdraws the operator is none."""
    versions = sorted((entry.since_version, entry.deprecated) for entry in SCHEMAS if entry.name == operator)
    if versions[-1][1]:
        versions.pop()
    return sorted({max(since, schema.OLDEST_OPSET) for since, _ in versions if since <= schema.NEWEST_OPSET})


def test_every_supported_operator_has_a_sweep():
    supported = {operator for operator in OPERATORS if is_supported(operator)} | {"If"}
    # A sequence cannot be a graph's output, so test_onnx_loops.py tries these in chains.
    of_sequences = {operator for operator in supported if "Sequence" in operator}
    assert supported - of_sequences == SWEEPS.keys() & set(OPERATORS)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("operator", [operator for operator in OPERATORS if operator in SWEEPS])
def test_sweep(operator, backend, tmp_path):
    opsets = opsets_of(operator)
    # More attributes need more cases. Reading is the same for every backend, so Numba takes a sample.
    attribute_count = len(onnx.defs.get_schema(operator, opsets[-1]).attributes)
    count = max(len(opsets) * 2, 6 + 7 * attribute_count) if backend == "numpy" else 2 + attribute_count
    judged = 0
    for number in range(count * FACTOR):
        draw = Draw(operator, opsets[number % len(opsets)], f"{backend} {number}")
        case = SWEEPS[operator](draw)
        try:
            judged += check(case, draw, backend, tmp_path / "case.onnx")
        except BaseException as error:
            error.add_note(f"case {number}, in opset {draw.opset}: {case}")
            raise
    assert judged >= count * FACTOR / 2


ROW = np.float32([[[[0, 1, 2, 3]]]])
SQUARE = np.float32([[[[0, 1, 2], [3, 4, 5], [6, 7, 8]]]])
ONE = np.ones((1, 1), np.float32)
QUERY = np.ones((1, 1, 1, 1), np.float32)
KEYS = np.float32([1, 2]).reshape(1, 1, 2, 1)
RARE_CASES = {
    "each axis rounds by its own scale": (
        "Resize",
        10,
        Case([SQUARE, np.float32([1, 1, 2, 0.7])], expected=[SQUARE[:, :, [0, 0, 1, 1, 2, 2]][..., [0, 2]]]),
    ),
    "a window is cropped where the size stays, unlike in onnxruntime": (
        "Resize",
        13,
        Case(
            [ROW, np.float32([0, 0, 0, 0, 1, 1, 1, 0.5]), None, int64([1, 1, 1, 4])],
            {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"},
            expected=[ROW / 2],
        ),
    ),
    "a beta of 0 hides a NaN": ("Gemm", 13, Case([ONE, ONE, ONE * np.nan], {"beta": 0.0}, expected=[ONE])),
    "a mask of one key hides the others": (
        "Attention",
        24,
        Case([QUERY, KEYS, KEYS, np.array([[True]])], {"scale": 1.0}, expected=[QUERY]),
    ),
    "no axes are all of size 1": (
        "Squeeze",
        13,
        Case([ROW, int64([])], needs_fixed_sizes=True, expected=[ROW.ravel()]),
    ),
    "no sizes are equal ones": (
        "Split",
        13,
        Case([ROW, int64([])], {"axis": 3}, outputs=2, expected=np.split(ROW, 2, axis=3)),
    ),
    "more parts than outputs": (
        "Split",
        18,
        Case([ROW], {"axis": 3, "num_outputs": 4}, outputs=2, refusal="it makes 4 parts, but has 2 outputs"),
    ),
    "a tie is rounded before it is reflected": (
        "GridSample",
        20,
        Case([ROW, np.float32([[[[1.5, 0], [-1.5, 0]]]])], {"mode": "nearest", "padding_mode": "reflection"}),
    ),
    "unsigned integers do not wrap": ("ReduceLogSumExp", 13, Case([np.uint32([1, 7])], expected=[np.uint32([7])])),
    "squares do not overflow": ("ReduceL2", 13, Case([np.int32([300_000, 400_000])], expected=[np.int32([500_000])])),
    "groups that would straddle channels": (
        "GroupNormalization",
        21,
        Case(
            [np.ones((1, 3, 2), np.float32), *np.ones((2, 3), np.float32)],
            {"num_groups": 2},
            needs_fixed_sizes=True,
            refusal="'num_groups' is 2, which does not divide the 3 channels",
        ),
    ),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", RARE_CASES)
def test_what_a_short_sweep_may_miss(name, backend, tmp_path):
    operator, opset, case = RARE_CASES[name]
    if not onnx.defs.has(operator) or opset > onnx.defs.onnx_opset_version():
        pytest.skip("this version of onnx is too old")
    for seed in range(4):
        assert check(case, Draw(operator, opset, seed), backend, tmp_path / "case.onnx")
