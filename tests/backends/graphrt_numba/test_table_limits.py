"""Packed weights, tables and calls count as constants, since they can be many times the size of a graph's tensors."""

import numpy as np
import pytest

import graphrt
from graphrt import Constant, Graph, Input, ops


def ones(*shape):
    return np.ones(shape, np.float32)


def dequantized(x):
    return ops.DequantizeLinear()(x, 0.5)


def deep(x, layers):
    for _ in range(layers):
        x = ops.Tanh()(ops.Conv()(x, ones(2, 2, 1, 1)))
    return x


# Each graph's own constants are within the limit.
TOO_MUCH = {
    "panels that are mostly zeros": lambda: ops.MatMul()(Input("x", [1, 100_000]), ones(100_000, 1)),
    "the same of integers": lambda: ops.MatMul()(
        dequantized(Input("x", [1, 190_000], "uint8")), dequantized(Constant(ones(190_000, 1), "int8"))
    ),
    "Winograd's weights": lambda: ops.Conv(pads=[1] * 4)(Input("x", [1, 96, 12, 12]), ones(96, 96, 3, 3)),
    "one layer's origins": lambda: deep(Input("x", [1, 2, 400, 400]), layers=1),
    "all layers' origins": lambda: deep(Input("x", [1, 2, 100, 100]), layers=20),
    "a call for each matrix": lambda: ops.MatMul()(Input("a", [10**7, 1, 2]), Input("b", [10**7, 2, 1])),
}


@pytest.mark.parametrize("build", TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused(build, monkeypatch):
    monkeypatch.setenv("GRAPHRT_MAX_CONSTANT_BYTES", "8e5")
    with pytest.raises(graphrt.GraphError, match=r"\((Conv|MatMul)\): .* GRAPHRT_MAX_CONSTANT_BYTES raises it"):
        graphrt.compile(Graph({"y": build()}), "numba")
