"""ONNX leaves overflow open. Its reference wraps around, as NumPy does, and every backend follows that."""

import numpy as np
import pytest

from graphrt import ops
from support import BACKENDS, run_op


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("op", "dtype", "values", "expected"),
    [
        (ops.ReduceProd, "int32", [70_000, 70_000, 3], 14_700_000_000 - 3 * 2**32),
        (ops.ReduceSum, "int32", [2**31 - 1, 2**31 - 1, 5], 3),
        (ops.ReduceSum, "int64", [2**63 - 3, 1, 0], 2**63 - 2),  # A sum in float64 would round this.
    ],
)
def test_integers_are_exact_and_wrap_around(op, dtype, values, expected, backend):
    assert run_op(backend, op(), np.array(values, dtype)).tolist() == [expected]
