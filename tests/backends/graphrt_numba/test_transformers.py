"""A transformer's layers, and the small steps between them. Each pass fires, declines, and agrees with NumPy."""

import numpy as np
import pytest

import graphrt
from fuzzing.guard_pages import GUARDED
from graphrt import Graph, Input, InputError, ops
from support.strategies import normal

RNG = np.random.default_rng(0)
SWAP = ops.Transpose(perm=[0, 1, 3, 2])


def steps_if_right(build, *given, hidden=("Transpose",)):
    """`build` makes the outputs from one input for each array or shape."""
    inputs = {f"x{at}": x if isinstance(x, np.ndarray) else normal(RNG, *x) for at, x in enumerate(given)}
    tensors = [Input(name, x.shape, x.dtype) for name, x in inputs.items()]
    built = build(*tensors)
    outputs = built if isinstance(built, tuple) else [built]
    graph = Graph({f"y{at}": y for at, y in enumerate(outputs)}, inputs=tensors)
    expected = graphrt.compile(graph, "numpy", optimize=False).run(inputs)
    model = graphrt.compile(graph, fallback=False, debug_memory=True, threads=1)
    results = model.run(inputs)
    others = [graphrt.compile(graph, threads=3).run(inputs), graphrt.compile(graph, GUARDED, threads=1).run(inputs)]
    for name, result in results.items():
        np.testing.assert_allclose(result, expected[name], 2e-5, 2e-5, strict=True)
        for other in others:
            np.testing.assert_array_equal(other[name], result)
    return [step.op for step in model.plan().steps if step.op not in hidden]


def constant(*shape):
    return normal(RNG, *shape, scale=0.3)


AFTER_A_PRODUCT = {
    "bias and activation": (lambda y, other: ops.Swish()(ops.Add()(constant(20), y)), []),
    "bias and residual": (lambda y, other: ops.Relu()(ops.Add()(other, ops.Add()(y, constant(1, 20)))), []),
    "a term after the activation": (lambda y, other: ops.Add()(ops.Relu()(y), constant(20)), ["Add"]),
    "one term for each row": (lambda y, other: ops.Add()(y, constant(20, 1)), ["Add"]),
    "a term of higher rank": (lambda y, other: ops.Add()(y, constant(1, 1, 1, 20)), ["Add"]),
    "a second reader": (lambda y, other: (ops.Relu()(y), y), ["Relu"]),
    "itself": (lambda y, other: ops.Add()(y, y), ["Add"]),
}


@pytest.mark.parametrize(("follow", "left"), AFTER_A_PRODUCT.values(), ids=AFTER_A_PRODUCT)
def test_linear(follow, left):
    steps = steps_if_right(lambda x, other: follow(ops.MatMul()(x, constant(9, 20)), other), (2, 20, 9), (2, 20, 20))
    assert steps == ["MatMul", *left]


def test_linear_of_no_depth():
    assert steps_if_right(lambda x: ops.Add()(ops.MatMul()(x, constant(0, 20)), constant(20)), (3, 0)) == ["MatMul"]


def attention(q, k, v):
    scores = ops.Div()(ops.MatMul()(ops.Mul()(0.5, q), SWAP(ops.Mul()(k, 1.5))), 3.0)
    return ops.MatMul()(ops.Softmax()(scores), v)


@pytest.mark.parametrize(("queries", "keys", "depth", "features"), [(48, 16, 8, 8), (101, 37, 5, 7), (25, 1, 1, 1)])
def test_attention(queries, keys, depth, features):
    shapes = (2, 3, queries, depth), (2, 3, keys, depth), (2, 3, keys, features)
    assert steps_if_right(attention, *shapes) == ["Attention"]


def test_attention_with_the_values_first():
    def build(q, k, v):
        return ops.MatMul()(v, SWAP(ops.Softmax(axis=3)(ops.MatMul()(SWAP(q), k))))

    assert steps_if_right(build, (1, 2, 4, 30), (1, 2, 4, 30), (1, 2, 6, 30)) == ["Attention"]


def test_attention_spreads_nan_and_infinity_as_the_reference():
    q, k, v = (normal(RNG, 1, 4, 30, 4) for _ in range(3))
    q[0, 0, 3, 1] = k[0, 1, 29, 0] = v[0, 2, 5, 3] = np.nan
    k[0, 3, 7, 2] = np.inf
    assert steps_if_right(attention, q, k, v) == ["Attention"]


def test_attention_to_the_largest_floats():
    """Each result is a mean of the values, and so no larger than they are."""
    q, k = (normal(RNG, 1, 2, 30, 4) for _ in range(2))
    v = RNG.uniform(2e38, 3e38, q.shape).astype(np.float32)
    assert steps_if_right(attention, q, k, v) == ["Attention"]


NOT_ATTENTION = {
    "along the queries": lambda scores, v: ops.MatMul()(ops.Softmax(axis=2)(scores), v),
    "a mask": lambda scores, v: ops.MatMul()(ops.Softmax()(ops.Add()(scores, constant(30, 30))), v),
    "shared values": lambda scores, v: ops.MatMul()(ops.Softmax()(scores), constant(1, 1, 30, 4)),
    "wanted weights": lambda scores, v: (weights := ops.Softmax()(scores), ops.MatMul()(weights, v)),
}


@pytest.mark.parametrize("finish", NOT_ATTENTION.values(), ids=NOT_ATTENTION)
def test_not_attention(finish):
    assert "Softmax" in steps_if_right(lambda q, v: finish(ops.MatMul()(q, SWAP(q)), v), (1, 2, 30, 4), (1, 2, 30, 4))


def side_by_side(*samples):
    return ops.Concat(axis=-1)(*samples)


def stacked(*samples):
    return ops.Reshape()(ops.Concat(axis=-2)(*(ops.Unsqueeze()(x, [3]) for x in samples)), [0, 0, 0, -1])


def interleaved(*samples):
    return ops.Reshape()(ops.Concat(axis=4)(*(ops.Unsqueeze()(x, [4]) for x in samples)), [0, 0, 0, -1])


@pytest.mark.parametrize(
    ("join", "second", "weight_channels", "is_fused"),
    [
        (side_by_side, ops.GridSample(), 1, True),
        (stacked, ops.GridSample(), 1, True),
        (interleaved, ops.GridSample(), 1, False),
        (side_by_side, ops.GridSample(align_corners=True), 1, False),
        (side_by_side, ops.GridSample(), 19, False),
    ],
)
def test_deformable_attention(join, second, weight_channels, is_fused):
    def build(large, small, grid, other_grid, weights):
        samples = join(ops.GridSample()(large, grid), second(small, other_grid))
        return ops.ReduceSum(keepdims=False)(ops.Mul()(weights, samples), [-1])

    grid = normal(RNG, 2, 21, 3, 2)
    grid[0, :3, 0, 0] = 1e30, -1, 1
    steps = steps_if_right(build, (2, 19, 6, 7), (2, 19, 1, 3), grid, grid.shape, (2, weight_channels, 21, 6))
    assert (steps == ["DeformableAttention"]) == is_fused


def test_deformable_attention_still_refuses_a_grid_with_too_few_queries():
    x, grid = Input("x", [1, 8, 6, 7]), Input("grid", [1, 21, 3, 2])
    chosen = ops.Gather(axis=1)(grid, ops.Reshape()(ops.NonZero()(Input("mask", [21])), [-1]))
    samples = side_by_side(ops.GridSample()(x, grid), ops.GridSample()(x, chosen))
    model = graphrt.compile(Graph({"y": ops.ReduceSum()(ops.Mul()(samples, constant(1, 1, 21, 6)), [-1])}))
    with pytest.raises(graphrt.Error, match="shape"):
        model.run({"x": constant(*x.shape), "grid": constant(*grid.shape), "mask": np.float32(np.arange(21) < 2)})


@pytest.mark.parametrize(("columns", "gather"), [(5, "GatherND"), (4, "GatherElements")])
def test_gather_of_rows(columns, gather):
    def build(x, indices):
        return ops.GatherElements(axis=1)(x, ops.Tile()(indices, [1, 1, columns]))

    assert steps_if_right(build, (2, 9, 5), RNG.integers(-9, 9, (2, 4, 1)))[-1] == gather


def moved(x, shape, perm, between=lambda x: x):
    return ops.Transpose(perm=perm)(between(ops.Reshape()(ops.Transpose(perm=[0, 2, 1])(x), shape)))


TWO_TRANSPOSES = {
    "a split axis": (lambda x: moved(x, [2, 4, 6, 35], [0, 3, 2, 1], ops.Relu()), ["Relu", "Transpose"]),
    "merged axes": (lambda x: moved(x, [48, 35], [1, 0]), ["Transpose"]),
    "there and back": (lambda x: moved(x, [2, 4, 6, 35], [0, 3, 1, 2], ops.Softmax(axis=2)), ["Softmax"]),
    "a long stride": (lambda x: moved(x, [2, 24, 5, 7], [0, 2, 3, 1], ops.Softmax(axis=2)), ["Softmax"]),
    "no common cut": (lambda x: moved(x, [2, 35, 24], [0, 2, 1]), ["Transpose", "Transpose"]),
    "over two pieces": (lambda x: moved(x, [2, 840], [1, 0], ops.Softmax()), ["Transpose", "Softmax", "Transpose"]),
}


@pytest.mark.parametrize(("build", "expected"), TWO_TRANSPOSES.values(), ids=TWO_TRANSPOSES)
def test_two_transposes(build, expected):
    assert steps_if_right(build, (2, 35, 24), hidden=()) == expected


@pytest.mark.parametrize("k", [1, 4, 8])
def test_top_few_with_ties_and_nans(k):
    x = RNG.choice(np.float32([-np.inf, -1, 0, 2, np.inf, np.nan, np.nan]), (37, 9))
    steps_if_right(lambda x: tuple(ops.TopK()(x, [k])), x)


@pytest.mark.parametrize("shape", [(6, 1), (10, 1, 1, 2), (10, 8, 6, 1), (2,), ()])
def test_arithmetic_on_short_rows(shape):
    steps_if_right(ops.Sub(), shape, (10, 8, 6, 2))


def test_a_refusal_among_small_steps_frees_the_workers():
    y = ops.Gather()(ops.Exp()(Input("x", [300, 300])), Input("at", [1], "int64"))
    model = graphrt.compile(Graph({"y": ops.Sin()(ops.Neg()(y))}), threads=3)
    for _ in range(50):
        with pytest.raises(InputError):
            model.run({"x": np.zeros((300, 300)), "at": [300]})
