"""Convolution, pooling, matrix products and arithmetic on OpenCL, against the reference."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt
from graphrt import Constant, Graph, Input, ops
from graphrt.backend.params.elementwise import ACTIVATION_OPS, FORMULA_OPS
from graphrt.backend.registry import find_backend
from support import graph_of, run_op
from support.layers import flags, random_layer, windows
from support.opencl import needs_opencl
from support.strategies import generators, normal, sizes, spoiled

pytestmark = needs_opencl

fewer = settings(max_examples=max(1, settings().max_examples // 3))
or_empty = sizes | st.just(0)
# Each width of vector costs a build. These take the widest, and none at all.
channel_counts = st.sampled_from([1, 3, 8, 9, 24])


def assert_agrees(op, *arrays, tolerance=0.0, **options):
    ours = run_op("opencl", op, *arrays, **options)
    np.testing.assert_allclose(ours, run_op("numpy", op, *arrays), tolerance, tolerance, strict=True)


def assert_layer_agrees(op, x, *parameters, are_constant, **options):
    if are_constant:
        constants = [None if array is None else Constant(array) for array in parameters]
        assert_agrees(lambda tensor: op(tensor, *constants), x, tolerance=1e-4, **options)
    else:
        assert_agrees(op, x, *parameters, tolerance=1e-4, **options)


def steps_of(graph):
    steps = graphrt.compile(graph, "opencl", fallback=False).plan().steps
    return [step.op for step in steps if step.op not in ("Upload", "Download")]


@fewer
@given(windows(), generators, st.integers(0, 2), sizes, sizes, st.integers(1, 3), flags, flags, flags)
def test_conv(window, rng, images, depth, filters, groups, has_bias, are_constant, optimize):
    attributes, spatial = window
    if depth == filters == 1:
        groups = 1  # Not depthwise.
    weights = normal(rng, groups * filters, depth, *attributes["kernel_shape"], scale=depth**-0.5)
    x = spoiled(rng, normal(rng, images, groups * depth, *spatial), values=[np.nan], share=0.0002)
    bias = normal(rng, len(weights)) if has_bias else None
    op = ops.Conv(group=groups, **attributes)
    assert_layer_agrees(op, x, weights, bias, are_constant=are_constant, optimize=optimize)


@fewer
@given(windows(), generators, channel_counts | st.just(4), flags, flags, flags)
def test_depthwise_conv(window, rng, channels, has_bias, are_constant, optimize):
    attributes, spatial = window
    weights = normal(rng, channels, 1, *attributes["kernel_shape"])
    x = spoiled(rng, normal(rng, 2, channels, *spatial), values=[np.nan], share=0.002)
    bias = normal(rng, channels) if has_bias else None
    op = ops.Conv(group=channels, **attributes)
    assert_layer_agrees(op, x, weights, bias, are_constant=are_constant, optimize=optimize)


@fewer
@given(windows(), generators, sizes, sizes, st.integers(1, 3), flags, flags)
def test_conv_transpose(window, rng, depth, filters, groups, are_constant, optimize):
    attributes, spatial = window
    extra = [rng.integers(stride) for stride in attributes["strides"]]
    op = ops.ConvTranspose(group=groups, output_padding=extra, **attributes)
    weights = normal(rng, groups * depth, filters, *attributes["kernel_shape"], scale=depth**-0.5)
    x = normal(rng, 2, groups * depth, *spatial)
    assert_layer_agrees(op, x, weights, normal(rng, groups * filters), are_constant=are_constant, optimize=optimize)


@pytest.mark.parametrize("filters", [3, 13])
def test_the_tiles_of_a_gpu(filters):
    rng = np.random.default_rng(0)
    op = ops.Conv(pads=[1, 0, 2, 1], strides=[2, 1], group=2)
    arrays = normal(rng, 2, 22, 7, 9), normal(rng, 2 * filters, 11, 3, 2), normal(rng, 2 * filters)
    with mock.patch.object(find_backend("opencl").memory, "is_cpu", False):
        assert_layer_agrees(op, *arrays, are_constant=True)


@fewer
@given(windows(), generators, channel_counts, flags, flags, flags)
def test_pooling(window, rng, channels, ceil_mode, counts_padding, optimize):
    attributes, spatial = window
    x = spoiled(rng, normal(rng, 2, channels, *spatial), values=(np.nan, np.inf), share=0.002)
    average = ops.AveragePool(ceil_mode=ceil_mode, count_include_pad=counts_padding, **attributes)
    for op in (ops.MaxPool(ceil_mode=ceil_mode, **attributes), average, ops.GlobalAveragePool(), ops.GlobalMaxPool()):
        assert_agrees(op, x, tolerance=1e-5, optimize=optimize)


@pytest.mark.parametrize("kind", [ops.MaxPool, ops.AveragePool])
def test_a_work_group_shares_a_large_window(kind):
    x = normal(np.random.default_rng(0), 2, 16, 30, 25)
    x[1, 3, 20, 20] = np.nan
    op = kind(kernel_shape=[17, 19], strides=[6, 5], pads=[3, 2, 1, 4], ceil_mode=True)
    assert_agrees(op, x, tolerance=1e-5)
    steps = graphrt.compile(graph_of(op, x)[0], "opencl").plan().steps
    assert [step.function.kernel for step in steps if step.op == op.op_name] == ["pool_together"]


@fewer
@given(generators, or_empty, or_empty, sizes, flags, flags, st.sampled_from([1, 0.5]), st.integers(0, 4), flags)
def test_gemm(rng, rows, depth, columns, trans_a, trans_b, factor, bias, are_constant):
    a = normal(rng, rows, depth)
    b = normal(rng, depth, columns)
    c = [None, normal(rng, columns), normal(rng, rows, 1), normal(rng, rows, columns), normal(rng, 1)[0]][bias]
    gemm = ops.Gemm(transA=trans_a, transB=trans_b, alpha=factor, beta=rng.choice([1, 2]))
    for op in (gemm, lambda *inputs: ops.LeakyRelu(alpha=0.3)(gemm(*inputs))):
        assert_layer_agrees(op, a.T if trans_a else a, b.T if trans_b else b, c, are_constant=are_constant)


BATCHES = [((), ()), ((2,), ()), ((2, 3), (2, 3)), ((1,), (2,)), ((1, 3), (3,)), ((0,), (0,))]


@fewer
@given(generators, sizes, or_empty, sizes, st.sampled_from(BATCHES), flags)
def test_mat_mul(rng, rows, depth, columns, batches, are_constant):
    a = normal(rng, *batches[0], rows, depth)
    b = normal(rng, *batches[1], depth, columns)
    for left, right in [(a, b), (normal(rng, depth), b), (a, normal(rng, depth))]:
        assert_layer_agrees(ops.MatMul(), left, right, are_constant=are_constant)


EXACT = [ops.Add(), ops.Sub(), ops.Mul(), ops.Max(), ops.Min(), ops.Sum(), ops.Mod(), ops.Mod(fmod=True)]


@given(st.sampled_from([*EXACT, ops.Div(), ops.Pow()]), st.lists(or_empty, max_size=3), generators)
def test_broadcasting(op, shape, rng):
    def operand():
        broadcast = [rng.choice([1, size, size]) for size in shape[rng.integers(len(shape) + 1) :]]
        return spoiled(rng, normal(rng, *broadcast))

    count = rng.integers(1, 5) if isinstance(op, ops.Max | ops.Min | ops.Sum) else 2
    assert_agrees(op, *(operand() for _ in range(count)), tolerance=0 if op in EXACT else 2e-6)


@pytest.mark.parametrize(
    "op", [*(kind() for kind in ACTIVATION_OPS + FORMULA_OPS), ops.Gelu(approximate="tanh")], ids=repr
)
def test_functions_of_one_tensor(op):
    x = np.float32([*np.linspace(-30, 30, 4001), 1e-6, -1e-6, -0.0, 200, -200, np.inf, -np.inf, np.nan])
    assert_agrees(op, x, tolerance=2e-6)


@pytest.mark.parametrize("are_constant", [False, True])
def test_ops_with_parameters(are_constant):
    rng = np.random.default_rng(0)
    x = spoiled(rng, normal(rng, 2, 3, 11))
    for low, high in [(-0.5, 1), (None, 0.5), (0.5, None), (1, -1), (np.nan, 1)]:
        bounds = [None if bound is None else np.float32([bound]) for bound in (low, high)]
        assert_layer_agrees(ops.Clip(), x, *bounds, are_constant=are_constant)
    assert_layer_agrees(ops.PRelu(), x, normal(rng, 3, 1), are_constant=are_constant)
    statistics = rng.uniform(0.5, 2, (4, 3)).astype(np.float32)
    assert_layer_agrees(ops.BatchNormalization(epsilon=0.1), x, *statistics, are_constant=are_constant)
    assert_agrees(lambda tensor: ops.Pow()(tensor, Constant(3, "int64")), x, tolerance=2e-6)


@pytest.mark.parametrize(
    ("op", "arrays", "reason"),
    [
        (ops.Conv(), [np.ones((1, 1, 2, 2, 2), "f4")] * 2, "one or two axes"),
        (ops.MaxPool(kernel_shape=[1, 1]), [np.ones((1, 1, 2, 2), "u1")], "not uint8"),
        (ops.Add(), [np.ones(2, "i4")] * 2, "not int32"),
        (ops.Add(), [np.ones((1,) * 9, "f4")] * 2, "at most 8 axes"),
        (ops.Pow(), [np.ones(2, "f4"), np.ones(2, "i8")], "float32 exponent"),
        (ops.MatMul(), [np.ones((2, 1, 1, 1), "f4"), np.ones((3, 1, 1), "f4")], "only a single matrix"),
    ],
)
def test_refusals(op, arrays, reason):
    with pytest.raises(graphrt.BackendError, match=reason):
        run_op("opencl", op, *arrays)


def residual_block(rng, x, groups=1):
    weights = normal(rng, 8, 8 // groups, 3, 3, scale=0.2)
    return ops.Swish()(ops.Add()(ops.Conv(pads=[1] * 4, group=groups)(x, weights, normal(rng, 8)), x))


def test_epilogues_are_fused():
    rng = np.random.default_rng(0)
    x = Input("x", [1, 8, 5, 6])
    graph = Graph({"y": residual_block(rng, residual_block(rng, ops.MaxPool(kernel_shape=[2, 2])(x)), groups=8)})
    assert steps_of(graph) == ["Transpose", "MaxPool", "Conv", "Conv", "Transpose"]
    feeds = {"x": normal(rng, *x.shape)}
    ours = graphrt.compile(graph, "opencl", debug_memory=True).run(feeds)["y"]
    np.testing.assert_allclose(ours, graphrt.compile(graph, "numpy").run(feeds)["y"], 1e-5, 1e-5)

    dense = ops.Relu()(ops.Gemm()(Input("a", [2, 3]), normal(rng, 3, 5)))
    assert steps_of(Graph({"y": dense})) == ["Gemm"]


@fewer
@given(generators, st.integers(1, 10), st.integers(1, 2), st.sampled_from([1, 3, 8, 9]), sizes)
def test_random_graphs(rng, length, images, channels, width):
    tensors = [Input("x", [images, channels, 7, width])]
    for _ in range(length):
        tensors.append(random_layer(rng, tensors[-rng.integers(1, min(3, len(tensors)) + 1)], tensors))
    graph = Graph({"last": tensors[-1], "any": tensors[rng.integers(len(tensors))]})
    feeds = {"x": normal(rng, *tensors[0].shape)}
    reference = graphrt.compile(graph, "numpy", optimize=False).run(feeds)
    outputs = graphrt.compile(graph, "opencl", fallback=False, debug_memory=True).run(feeds)
    for name, output in outputs.items():
        np.testing.assert_allclose(output, reference[name], 2e-4, 2e-4, strict=True)
