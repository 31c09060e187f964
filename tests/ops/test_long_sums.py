"""A million float32 values, added one by one, lose about 1% of their sum. No node may add them so."""

import numpy as np
import pytest

from graphrt import ops
from support import BACKENDS, run_op
from support.opencl import OPENCL

LENGTH = 1_000_000
TENTH = np.float32(0.1)

CASES = {
    "sum of a row": (lambda x: ops.ReduceSum()(x, [1]), [1, LENGTH], 0.1 * LENGTH),
    "mean of columns": (lambda x: ops.ReduceMean()(x, [0]), [LENGTH, 2], 0.1),
    "mean of a map": (ops.GlobalAveragePool(), [1, 2, 1000, 1000], 0.1),
    "mean of a line": (ops.GlobalAveragePool(), [1, 2, LENGTH], 0.1),
    "length of a row": (ops.L2Normalize(axes=[1]), [1, LENGTH], LENGTH**-0.5),
    "length of columns": (ops.L2Normalize(axes=[0]), [LENGTH, 2], LENGTH**-0.5),
}


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
@pytest.mark.parametrize("name", CASES)
def test_of_equal_values(name, backend):
    op, shape, expected = CASES[name]
    y = run_op(backend, op, np.full(shape, TENTH))
    np.testing.assert_allclose(y, expected, rtol=2e-4)


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("op", [ops.Softmax, ops.LogSoftmax])
def test_in_a_softmax(op, axis, backend):
    """All but the first have a tenth of its weight."""
    x = np.full((LENGTH, 2), np.log(TENTH))
    x[0] = 0
    y = run_op(backend, op(axis=axis), np.moveaxis(x, 0, axis).copy())
    first = y[0, 0] if op is ops.Softmax else np.exp(y[0, 0])
    assert first == pytest.approx(1 / (0.9 + 0.1 * LENGTH), rel=2e-4)


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
def test_in_an_instance_norm(backend):
    """Half of the values lie a tenth above their mean, and half a tenth below."""
    x = np.tile(np.float32([0.2, 0.4]), LENGTH // 2).reshape(1, 1, 1000, 1000)
    y = run_op(backend, ops.InstanceNormalization(epsilon=0), x, np.float32([1]), np.float32([0]))
    np.testing.assert_allclose(y[0, 0, 0, :2], [-1, 1], rtol=2e-4)
