"""Each fusion happens, and gives what the unoptimised reference gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt
from fuzzing.guard_pages import GUARDED
from graphrt import Constant, Graph, Input, ops
from support import run_op
from support.strategies import generators, normal

RNG = np.random.default_rng(0)


def conv(x, filters, kernel=1, groups=1, rng=RNG, **attributes):
    depth = x.shape[1] // groups
    weights = normal(rng, filters, depth, kernel, kernel, scale=depth**-0.5 / kernel)
    return ops.Conv(group=groups, **{"pads": [kernel // 2] * 4} | attributes)(x, weights, normal(rng, filters))


def optimised_steps(x, y, tolerance=1e-4):
    """The steps between the outer Transposes, once the result has been checked on one thread and on three."""
    graph, inputs = Graph({"y": y}), {"x": normal(RNG, *x.shape, scale=2)}
    expected = graphrt.compile(graph, "numpy", optimize=False).run(inputs)["y"]
    model = graphrt.compile(graph, fallback=False, debug_memory=True, threads=1)
    result = model.run(inputs)["y"]
    np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)
    np.testing.assert_array_equal(graphrt.compile(graph, threads=3).run(inputs)["y"], result)
    np.testing.assert_array_equal(graphrt.compile(graph, GUARDED, threads=1).run(inputs)["y"], result)
    return model.plan().steps[1:-1]


def relu6_of_plus_3(x):
    return ops.Clip()(ops.Add()(x, 3), 0, 6)


SCALES = np.linspace(-2, 1.7, 16).reshape(16, 1, 1)


def by_channel(x):
    return ops.Add()(ops.Mul()(x, SCALES), SCALES[::-1] + 1)


def shuffled(x):
    n, c, h, w = x.shape
    return ops.Reshape()(ops.Transpose(perm=[0, 2, 1, 3, 4])(ops.Reshape()(x, [n, 2, -1, h, w])), [n, c, h, w])


AFTER_A_CONVOLUTION = {
    "SiLU": (lambda y: ops.Mul()(ops.Sigmoid()(y), y), []),
    "hard swish by product": (lambda y: ops.Div()(ops.Mul()(y, relu6_of_plus_3(y)), 6), []),
    "hard swish by gate": (lambda y: ops.Mul()(y, ops.Mul()(relu6_of_plus_3(y), 1 / 6)), []),
    "hard swish by op": (lambda y: ops.Mul()(y, ops.HardSigmoid(alpha=1 / 6)(y)), []),
    "another hard sigmoid": (lambda y: ops.Mul()(y, ops.HardSigmoid()(y)), ["HardSigmoid", "Mul"]),
    "a seventh": (lambda y: ops.Div()(relu6_of_plus_3(y), 7), []),
    "six over it": (lambda y: ops.Div()(6, ops.Add()(relu6_of_plus_3(y), 1)), ["Div"]),
    "scale and shift": (lambda y: ops.Sub()(ops.Mul()(-1.5, ops.Add()(ops.Relu()(y), 2)), 0.25), []),
    "scale of zero": (lambda y: ops.Mul()(ops.Relu()(y), 0), ["Mul"]),
    "scale for each channel": (lambda y: ops.Mul()(ops.Relu()(y), SCALES), ["Mul"]),
    "norm before a 1x1": (lambda y: conv(by_channel(ops.Relu()(y)), 12, groups=2), ["Conv"]),
    "norm before padding": (lambda y: conv(by_channel(ops.Relu()(y)), 8, 3), ["Mul", "Add", "Conv"]),
    "scale before padding": (lambda y: conv(ops.Mul()(ops.Relu()(y), SCALES), 16, 3, groups=16), ["Conv"]),
    "activation after a shift": (lambda y: ops.Relu()(ops.Sub()(ops.Relu()(y), 1)), ["Relu"]),
    "scale after a last residual": (lambda y: ops.Mul()(ops.Add()(ops.Relu()(conv(y, 16)), y), 2), ["Conv", "Mul"]),
    "batch norm and ReLU6": (lambda y: ops.Clip()(ops.BatchNormalization()(y, *np.full((4, 16), 0.5)), 0, 6), []),
    "zero padding": (lambda y: conv(ops.Pad()(y, [0, 0, 0, 1, 0, 0, 2, 0]), 8, 3), ["Conv"]),
    "other padding": (lambda y: conv(ops.Pad()(y, [0, 0, 0, 1, 0, 0, 2, 0], 1), 8, 3), ["Pad", "Conv"]),
    "shuffle": (shuffled, ["Gather"]),
    "split": (lambda y: ops.Concat(axis=1)(*ops.Split(axis=1, num_outputs=2)(y)[::-1]), ["Split", "Concat"]),
    "two slices": (lambda y: ops.Slice()(ops.Slice()(y, [1], [99], [2], [2]), [0], [9], [-3], [1]), ["Slice"]),
    "two slices that list whole axes": (
        lambda y: ops.Slice()(ops.Slice()(y, [1, 0], [99, 99], [2, 3], [2, 1]), [0, 1], [99, 99], [2, 3], [1, 2]),
        ["Slice"],
    ),
    "resize": (lambda y: ops.Resize(mode="linear")(y, None, Constant([1.0, 1, 2, 1.5])), ["Resize"]),
    "large pooling": (ops.MaxPool(kernel_shape=[5, 7], pads=[2, 3, 1, 3]), ["MaxPool", "MaxPool"]),
    "squeeze and excite": (lambda y: ops.Mul()(y, ops.ReduceMean()(y, [-1, 2])), ["GlobalAveragePool", "Mul"]),
}


@pytest.mark.parametrize("name", AFTER_A_CONVOLUTION)
def test_what_follows_a_convolution(name):
    build, remaining = AFTER_A_CONVOLUTION[name]
    x = Input("x", [2, 17, 9, 11])
    assert [step.op for step in optimised_steps(x, build(conv(x, 16)))] == ["Conv", *remaining]


@settings(max_examples=settings.default.max_examples // 4)
@given(
    generators,
    st.sampled_from([12, 15, 16, 17, 40, 130]),
    st.sampled_from([12, 19, 32, 130]),
    st.integers(15, 45),
    st.integers(1, 2),
)
def test_winograd(rng, channels, filters, width, images):
    x = Input("x", [images, 17, 22, width])
    y = conv(conv(x, channels, rng=rng), filters, 3, rng=rng, pads=rng.integers(0, 3, 4))
    y = ops.Relu()(ops.Add()(y, Constant(normal(rng, *y.shape))))
    _, step = optimised_steps(x, y)
    assert "winograd" in step.function.kernel


WINOGRAD_LAYERS = {
    # The input's shape, the filters, the stride and the pads.
    "the narrowest": ([1, 8, 21, 50], 8, 1, [1, 1, 1, 1]),
    "threads share the filters": ([1, 19, 10, 11], 150, 1, [1, 1, 1, 1]),
    "squares wholly in the padding": ([2, 9, 5, 2], 13, 1, [7, 9, 8, 13]),
    "stride 2": ([2, 16, 40, 64], 32, 2, [1, 1, 1, 1]),
    "stride 2, padded after": ([1, 21, 38, 46], 27, 2, [0, 0, 1, 1]),
    "stride 2, with inputs left over": ([3, 17, 48, 40], 50, 2, [0, 0, 0, 0]),
    "stride 2, far padded": ([1, 130, 27, 19], 70, 2, [2, 11, 11, 2]),
}


@pytest.mark.parametrize("name", WINOGRAD_LAYERS)
@pytest.mark.parametrize("adds_last", [False, True])
def test_winograd_at_the_edges_of_maps_and_vectors(name, adds_last):
    (images, channels, *size), filters, stride, pads = WINOGRAD_LAYERS[name]
    x = Input("x", [images, 17, *size])
    y = conv(conv(x, channels), filters, 3, strides=[stride] * 2, pads=pads)
    residual = Constant(normal(RNG, *y.shape))
    y = ops.Add()(ops.Swish()(y), residual) if adds_last else ops.Swish()(ops.Add()(y, residual))
    _, step = optimised_steps(x, y)
    assert "winograd" in step.function.kernel


@pytest.mark.parametrize(("size", "pad_before"), [(38, 0), (37, 1)])
def test_winograd_spreads_no_nan_from_inputs_that_no_window_reaches(size, pad_before):
    x = Input("x", [2, 19, size, size])
    graph = Graph({"y": conv(x, 32, 3, strides=[2, 2], pads=[pad_before, pad_before, 0, 0])})
    values = normal(RNG, *x.shape)
    values[:, :, -1] = values[:, :, :, -1] = np.nan
    model = graphrt.compile(graph, GUARDED)
    expected = graphrt.compile(graph, "numpy", optimize=False).run({"x": values})["y"]
    np.testing.assert_allclose(model.run({"x": values})["y"], expected, 1e-4, 1e-4, equal_nan=False)
    assert "winograd" in graphrt.compile(graph).plan().steps[1].function.kernel


WHOLE_ONLY = 1.5 * 2**23
"""Adding this to a float32 rounds it to a whole number."""


def rounded(x):
    return ops.Sub()(ops.Add()(x, WHOLE_ONLY), WHOLE_ONLY)


EXTREME_AFFINES = {
    # The layers, and the scale and the mean of their input.
    "a large mean": (lambda x: conv(ops.Sub()(x, 1e6), 8), 1, 1e6),
    "rounding before": (lambda x: conv(rounded(x), 8), 1, 0),
    "rounding after": (lambda x: rounded(ops.Relu()(conv(x, 8))), 1, 0),
    "large weights": (lambda x: ops.Conv()(ops.Mul()(x, 1e5), np.full((8, 17, 1, 1), 1e35)), 1e-8, 1e-6),
    "infinite weights": (lambda x: ops.Conv()(ops.Mul()(x, 2), np.full((8, 17, 1, 1), np.inf)), 1, 10),
}


@pytest.mark.parametrize("name", EXTREME_AFFINES)
def test_a_scale_or_shift_stays_where_folding_would_lose_the_result(name):
    layers, scale, mean = EXTREME_AFFINES[name]
    graph = Graph({"y": layers(Input("x", [1, 17, 3, 4]))})
    inputs = {"x": normal(RNG, 1, 17, 3, 4, scale=scale) + np.float32(mean)}
    expected = graphrt.compile(graph, "numpy", optimize=False).run(inputs)["y"]
    np.testing.assert_allclose(graphrt.compile(graph).run(inputs)["y"], expected, 1e-4, 1e-4, equal_nan=False)


@pytest.mark.parametrize("filters", [1, 3, 5, 9, 13, 24, 40, 56])
@pytest.mark.parametrize("activation", [ops.Relu(), ops.Swish()])
def test_rows_narrower_than_a_tile_leave_a_residual_in_place_whole(filters, activation):
    x = Input("x", [1, 17, 23, 29])
    y = activation(ops.Add()(conv(x, filters), conv(x, filters)))
    assert [step.op for step in optimised_steps(x, conv(y, 16))] == ["Conv"] * 3


@pytest.mark.parametrize(("channels", "kernel"), [(3, 1), (13, 1), (40, 1), (9, 3), (16, 3), (35, 3)])
@pytest.mark.parametrize("activation", [ops.Relu(), ops.Swish(), ops.HardSwish()])
def test_a_scale_a_shift_and_a_residual_after_the_activation(channels, kernel, activation):
    x = Input("x", [2, 17, 23, 29])
    first = conv(x, channels)
    y = activation(conv(first, channels, kernel, pads=[kernel // 2] * 4))
    y = ops.Add()(first, ops.Add()(ops.Mul()(y, 0.75), -0.5))
    assert [step.op for step in optimised_steps(x, conv(y, 16))] == ["Conv"] * 3


@pytest.mark.parametrize("filters", [1, 3, 8, 21])
@pytest.mark.parametrize("window", [(2, 2), (1, 3), (4, 2)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_transposed_convolution_with_no_overlap_copies_nothing(filters, window, has_bias):
    x = Input("x", [2, 17, 9, 29])
    bias = normal(RNG, filters) if has_bias else None
    y = ops.ConvTranspose(strides=window)(conv(x, 7), normal(RNG, 7, filters, *window), bias)
    _, step, _ = optimised_steps(x, conv(ops.Swish()(y), 16))
    assert step.function.kernel == "convolve"


@pytest.mark.parametrize(
    ("corners", "is_merged"), [("00 10 01 11", True), ("11 01 00 10", True), ("00 10 01 01", False)]
)
def test_a_focus_layer_becomes_one_convolution(corners, is_merged):
    x = Input("x", [2, 3, 14, 18])
    parts = [ops.Slice()(x, list(map(int, corner)), [99, 99], [2, 3], [2, 2]) for corner in corners.split()]
    steps = optimised_steps(x, conv(ops.Concat(axis=1)(*parts), 10, 3, pads=[1, 0, 2, 1], strides=[1, 2]))
    assert (steps == ()) == is_merged


@pytest.mark.parametrize(
    ("size", "pads", "is_narrowed"),
    [
        ((40, 52), [2, 2, 2, 2], True),
        ((40, 52), [0, 4, 2, 0], True),
        ((41, 52), [2] * 4, False),
        ((40, 52), [1] * 4, False),
    ],
)
def test_a_wide_first_layer_at_stride_two_uses_winograd(size, pads, is_narrowed):
    x = Input("x", [2, 3, *size])
    steps = optimised_steps(x, ops.Swish()(conv(x, 20, 6, pads=pads, strides=[2, 2])))
    assert any("winograd" in step.function.kernel for step in steps) == is_narrowed


def test_flattened_heads_are_joined_without_transposing():
    x = Input("x", [1, 17, 8, 10])
    heads = [ops.Reshape()(conv(x, 9, strides=[stride] * 2), [1, 9, -1]) for stride in (1, 2)]
    y = ops.Neg()(ops.Transpose(perm=[0, 2, 1])(ops.Concat(axis=2)(*heads)))
    assert [step.op for step in optimised_steps(x, y)] == ["Conv", "Conv"]


def test_denormals_are_flushed_inside_convolutions_only():
    tiny = np.full((1, 16, 50, 50), 1e-40, np.float32)
    assert not run_op("numba", ops.Conv(), tiny, np.ones((16, 16, 1, 1), np.float32)).any()
    assert run_op("numba", ops.Add(), tiny, tiny).all()
    assert (tiny + tiny).all()
