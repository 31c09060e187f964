"""Operators on tensors give what NumPy's give on arrays, or a clear error."""

import operator
import pickle
import subprocess
import sys
from collections.abc import Iterable

import numpy as np
import pytest

import graphrt
from graphrt import Constant, Graph, GraphError, Input, Tensor, ops
from support import BACKENDS, ROOT, f32
from support.expressions import assert_as_numpy, runners

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge]


def edge_values(dtype):
    if np.dtype(dtype).kind == "f":
        return np.array([-np.inf, -7.5, -4, -1, -0.1, 0, 1e-30, 0.1, 1, 2, 3, 2.5e7, 3e38, np.inf, np.nan], dtype)
    if dtype == "bool":
        return np.array([True])
    limits = np.iinfo(dtype)
    return np.array([v for v in (limits.min, -7, -6, -2, 1, 2, 3, 7, limits.max) if v and v >= limits.min], dtype)


def every_operator(a, b):
    return [apply(a, b) for apply in ARITHMETIC + COMPARISONS]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *((dtype, dtype) for dtype in ("float32", "float64", "int8", "uint8", "int32", "int64", "uint64")),
        ("uint8", "int8"),
        ("int32", "int64"),
        ("uint8", "float32"),
        ("float32", "int64"),
        ("float32", "float64"),
        ("float32", "bool"),
    ],
)
def test_two_tensors_have_numpys_values_and_dtype(left, right):
    assert_as_numpy(every_operator, edge_values(left)[:, None], edge_values(right))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("way", ["numba", "saved", "onnx"])
def test_other_ways_to_run_them(way, dtype, tmp_path):
    values = edge_values(dtype)
    assert_as_numpy(every_operator, values[:, None], values, run=runners(tmp_path)[way])


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int64"])
@pytest.mark.parametrize("number", [3, 0.1, np.float32(2.5), np.uint8(7), np.array([[2], [5]], np.int16)], ids=repr)
def test_a_number_or_an_array_on_either_side(dtype, number):
    assert_as_numpy(lambda x: every_operator(x, number) + every_operator(number, x), edge_values(dtype))


@pytest.mark.parametrize("way", [*BACKENDS, "saved", "onnx"])
def test_the_remaining_operators(way, tmp_path):
    matrix = f32([[1, 2], [3, -4], [0, 5]])

    def expressions(x, whole, small):
        low, high = x < 0, x > 1
        return [
            *(-x, +x, abs(x), x**2, 2**x, x @ matrix, matrix @ x, x @ x[0], sum([x, x, x])),
            *(-whole, abs(whole), whole**3, whole**small, whole // -2, -7 % whole, -small, small / 256),
            *(low & high, low | high, low ^ high, ~low, np.True_ ^ low, [True, False, True] & high, low < high),
        ]

    arrays = f32([[-2, 0, 1], [2, 3, -1]]), np.array([-3, 2, 5]), np.uint8([0, 1, 3])
    assert_as_numpy(expressions, *arrays, run=runners(tmp_path)[way])


@pytest.mark.parametrize(
    "factor", [np.float64(2), np.array([2.0]), np.array([2]), [2], (2.0,), Constant([2])], ids=repr
)
def test_constants_do_not_widen_float32(factor):
    x = Input("x", [1])
    outputs = graphrt.compile(Graph({"right": x * factor, "left": factor * x}), "numpy").run({"x": [3]})
    for output in outputs.values():
        np.testing.assert_array_equal(output, f32([6]), strict=True)


def test_a_plain_operator_is_one_ordinary_node():
    x, count = Input("x", ["N", 4]), Input("count", [], "int32")
    assert Graph({"y": x * 256}) == Graph({"y": ops.Mul()(x, 256)})
    assert Graph({"y": Constant(2) - count}) == Graph({"y": ops.Sub()(2, count)})


X, BYTES, WHOLE = Input("x", ["N", 4]), Input("bytes", [4], "uint8"), Input("whole", [4], "int64")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: BYTES + 256, "256 does not fit uint8"),
        (lambda: -1 * BYTES, "-1 does not fit uint8"),
        (lambda: BYTES + Constant([1, 300]), "a value does not fit uint8"),
        (lambda: WHOLE + 2**63, "does not fit int64"),
        (lambda: X * 1e39, "does not fit float32"),
        (lambda: X * 10**5000, "does not fit float32"),
        (lambda: X * np.array([1e39]), "does not fit float32"),
        (lambda: WHOLE + Input("u", [4], "uint64"), "no dtype holds both int64 and uint64"),
        (lambda: WHOLE**-1, "exponent must be"),
        (lambda: 2**WHOLE, "exponent must be"),
        (lambda: X + [1, 2, 3], "do not broadcast"),
        (lambda: np.ones((3, 3)) @ WHOLE, "cannot multiply"),
        (lambda: X + None, "got None"),
        (lambda: X * "2", "got '2'"),
        (lambda: X * 1j, "got 1j"),
        (lambda: [X] + X, "expected a tensor, a number or an array"),
        (lambda: X + [[1], [2, 3]], r"got \[\[1\], \[2, 3\]\]"),
        (lambda: X / X.shape[0], r"size N is not known.*ops\.Shape"),
        (lambda: X.shape[0] * X, "size N is not known"),
        (lambda: X.shape[0] - X, "size N is not known"),
        (lambda: X.shape[0] // X, "size N is not known"),
        (lambda: WHOLE & 1, "takes booleans, got int64"),
        (lambda: X > 0 & X < 1, "need parentheses"),
        (lambda: ~WHOLE, "expected bool"),
        (lambda: (X > 0) - (X > 1), "expected numbers"),
        (lambda: (WHOLE == 0) & (X > 0), r"ops\.Equal"),
        (lambda: X * (WHOLE != 0), r"ops\.Equal"),
        (lambda: 1 if X > 0 else 2, "no value until"),
        (lambda: 0 < X < 1, "no value until"),
        (lambda: not ((X > 0) & (X < 1))[0, 0], "no value until"),
        (lambda: max(X, 0), r"ops\.Max"),
    ],
)
def test_a_mistake_is_named_with_its_line(mistake, message):
    with pytest.raises(GraphError, match=message) as caught:
        mistake()
    assert caught.value.place.startswith(f"{__file__}:{mistake.__code__.co_firstlineno}")


def test_an_error_in_a_run_names_the_line():
    def divide():
        return 7 // WHOLE

    with pytest.raises(graphrt.InputError, match=f"py:{divide.__code__.co_firstlineno + 1}: .*divided by zero"):
        graphrt.compile(Graph({"y": divide()}), "numpy").run({"whole": [1, 0, 1, 1]})


def test_a_condition_is_true_for_ops_and_once_in_a_graph():
    class _Masked(graphrt.Op):
        def infer(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
            return Tensor(mask.shape if mask else ())

    mask = X > 0
    assert _Masked()(X, mask).shape == X.shape
    with pytest.raises(GraphError, match="no value until"):
        bool(mask)
    graph = Graph({"y": X[mask], "other": ~mask})
    assert all(graph.tensors.values())
    assert pickle.loads(pickle.dumps(graph)) == graph


def test_what_tensors_did_without_operators_stays():
    assert X and X * 2 and ops.Greater()(X, X)
    assert (X == X, X == +X, X != 0, {X: 1}[X], X in [WHOLE, X]) == (True, False, True, 1, True)
    assert not isinstance(X, Iterable)
    for use in (list, len, reversed, lambda x: 1 in x, np.exp, np.mean, lambda x: np.dot(x, [1, 2])):
        with pytest.raises(TypeError):
            use(X)
    assert np.array([X, WHOLE]).tolist() == [X, WHOLE]
    assert np.shape(WHOLE) == (4,)
    with pytest.raises(GraphError, match="a constant holds numbers"):
        Constant([WHOLE, WHOLE])


def test_another_class_keeps_its_own_operator():
    class Layer:
        def __ror__(self, x):
            return ops.Relu()(x)

    assert (X | Layer()).node.op == ops.Relu()


TYPED_PROGRAM = """
from typing import assert_type
import numpy as np
from graphrt import Input, Tensor
x = Input("x", [4, 4])
array = np.ones(4, np.float32)
assert_type(-abs(x * 256 + 0.5) ** 2 // x % [1, 2] @ array, Tensor)
assert_type(1 - x, Tensor)
assert_type(array / x, Tensor)
assert_type(np.float32(2) * x, Tensor)
assert_type(~(0 < x) & (x <= 1) | (x > x) ^ (array >= x), Tensor)
assert_type(x[0][1:, ..., None][[0, 1]][x > 0][np.arange(2)][: x[0]], Tensor)
x + None  # type: ignore[arg-type]
x[0.5]  # type: ignore[index]
"""


def test_mypy_sees_tensors(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(TYPED_PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    report = subprocess.run([*command, tmp_path / "use.py"], cwd=ROOT, capture_output=True, text=True)
    assert report.returncode == 0, report.stdout
