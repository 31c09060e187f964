"""The vector kernels against the reference, one layer at a time and in random graphs."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import graphrt
from graphrt import Input, ops
from graphrt.backend.layout import ELEMENTWISE
from support.layers import flags, random_layer, windows
from support.strategies import assert_backends_agree, generators, normal, sizes, spoiled

shapes = st.lists(sizes | st.just(0), min_size=1, max_size=3)


@given(windows(), generators, st.integers(0, 2), sizes, sizes, st.sampled_from([1, 1, 2, 3, 0]), flags, flags)
def test_conv(window, rng, images, depth, filters, groups, has_bias, optimize):
    attributes, spatial = window
    if groups == 0:
        groups, depth, filters = depth, 1, 1
    weights = normal(rng, groups * filters, depth, *attributes["kernel_shape"], scale=depth**-0.5)
    x, bias = normal(rng, images, groups * depth, *spatial), normal(rng, len(weights)) if has_bias else None
    assert_backends_agree(ops.Conv(group=groups, **attributes), x, weights, bias, tolerance=1e-4, optimize=optimize)


@given(windows(), generators, sizes, flags, flags, flags)
def test_pooling(window, rng, channels, ceil_mode, counts_padding, optimize):
    attributes, spatial = window
    x = spoiled(rng, normal(rng, 2, channels, *spatial), values=(np.nan, np.inf), share=0.002)
    average = ops.AveragePool(ceil_mode=ceil_mode, count_include_pad=counts_padding, **attributes)
    for op in (ops.MaxPool(ceil_mode=ceil_mode, **attributes), average, ops.GlobalAveragePool(), ops.GlobalMaxPool()):
        assert_backends_agree(op, x, tolerance=1e-5, optimize=optimize)


@given(st.sampled_from([ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Max, ops.Min]), shapes, generators)
def test_broadcasting(op, shape, rng):
    def operand():
        return spoiled(
            rng, normal(rng, *[rng.choice([1, size, size]) for size in shape[rng.integers(len(shape) + 1) :]])
        )

    assert_backends_agree(op(), *(operand() for _ in range(rng.integers(1, 5) if op in (ops.Max, ops.Min) else 2)))


@given(shapes, generators)
def test_activations_and_normalisation(shape, rng):
    x, axis = spoiled(rng, normal(rng, *shape, scale=rng.choice([1, 40])), share=0.005), rng.integers(len(shape))
    for op in (
        ops.Relu(),
        ops.LeakyRelu(alpha=0.1),
        ops.Sigmoid(),
        ops.Softmax(axis=axis),
        ops.L2Normalize(axes=[axis]),
    ):
        assert_backends_agree(op, x, tolerance=2e-6)
    if len(shape) > 1:
        statistics = [rng.uniform(0.5, 2, shape[1]).astype(np.float32) for _ in range(4)]
        assert_backends_agree(ops.BatchNormalization(), x, *statistics, tolerance=1e-5)


@given(st.lists(sizes | st.just(0), max_size=4), generators, st.sampled_from(["float32", "int32", "int64"]))
def test_moving_data(shape, rng, dtype):
    assume(np.prod(shape) < 1e5)
    x = rng.integers(-(2**31), 2**31, shape).astype(dtype)
    assert_backends_agree(ops.Transpose(perm=rng.permutation(len(shape))), x, optimize=False)
    assert_backends_agree(ops.Flatten(axis=0), x, optimize=False)
    if shape:
        axis = rng.integers(len(shape))
        assert_backends_agree(ops.Concat(axis=axis), x, np.repeat(x, 2, axis), x)


@given(
    generators,
    sizes | st.just(0),
    sizes | st.just(0),
    sizes,
    flags,
    flags,
    st.sampled_from([1, 0.5]),
    st.integers(0, 4),
)
def test_gemm(rng, rows, depth, columns, trans_a, trans_b, factor, bias):
    a, b = normal(rng, rows, depth), normal(rng, depth, columns)
    c = [None, normal(rng, columns), normal(rng, rows, 1), normal(rng, rows, columns), normal(rng, 1)[0]][bias]
    op = ops.Gemm(transA=trans_a, transB=trans_b, alpha=factor, beta=factor)
    assert_backends_agree(op, a.T if trans_a else a, b.T if trans_b else b, c, tolerance=2e-5)


@given(windows(), generators, sizes, sizes, st.integers(1, 3), flags)
def test_conv_transpose(window, rng, depth, filters, groups, optimize):
    attributes, spatial = window
    extra = [rng.integers(stride) for stride in attributes["strides"]]
    weights = normal(rng, groups * depth, filters, *attributes["kernel_shape"], scale=depth**-0.5)
    op, x = (
        ops.ConvTranspose(group=groups, output_padding=extra, **attributes),
        normal(rng, 2, groups * depth, *spatial),
    )
    assert_backends_agree(op, x, weights, normal(rng, groups * filters), tolerance=1e-4, optimize=optimize)


@given(
    generators, sizes, sizes | st.just(0), sizes, st.sampled_from([((), ()), ((2,), ()), ((2, 1), (3,)), ((1,), (2,))])
)
def test_mat_mul(rng, rows, depth, columns, batches):
    a, b = normal(rng, *batches[0], rows, depth), normal(rng, *batches[1], depth, columns)
    for left, right in [(a, b), (normal(rng, depth), b), (a, normal(rng, depth))]:
        assert_backends_agree(ops.MatMul(), left, right, tolerance=2e-5)


@pytest.mark.parametrize(
    "kind", [kind for kind in ELEMENTWISE if len(kind.input_parameters()) == 1], ids=lambda k: k.__name__
)
def test_functions_of_one_tensor(kind):
    x = np.float32([*np.linspace(-30, 30, 4001), 1e-6, -1e-6, -0.0, 200, -200, np.inf, np.nan])
    assert_backends_agree(kind(), x, tolerance=2e-6)


def with_constants(op, x, *values):
    """The op with all inputs but the first fixed, as in an imported model."""
    return (lambda tensor: op(tensor, *values)), x


@given(generators, sizes, sizes, sizes)
def test_slicing_padding_and_resampling(rng, channels, height, width):
    x, axis = normal(rng, 2, channels, height, width), rng.integers(-4, 4)
    k = rng.integers(width + 1)
    resize = ops.Resize(mode=rng.choice(["nearest", "linear", "cubic"]), antialias=rng.integers(2))
    sample = ops.GridSample(mode=rng.choice(["linear", "nearest"]), padding_mode=rng.choice(["zeros", "border"]))
    for op, *values in [
        (ops.Slice(), rng.integers(-9, 9, 2), rng.integers(-40, 40, 2), [3, 1], rng.choice([-2, -1, 1, 2], 2)),
        (ops.Pad(), [0, 1, -1, 2, 0, -1, 3, 0], 1.5),
        (ops.Pad(mode=rng.choice(["edge", "reflect", "wrap"])), rng.integers(0, 3, 8)),
        (ops.Split(axis=axis, num_outputs=3),),
        (ops.Tile(), rng.integers(0, 3, 4)),
        (ops.Expand(), [2, 1, 1, 1, 1]),
        (ops.Gather(axis=axis), rng.integers(-x.shape[axis], x.shape[axis], (2, 3)).astype(rng.choice(["i4", "i8"]))),
        (resize, None, None, [2, channels, *rng.integers(1, 30, 2)]),
        (sample, normal(rng, 2, 3, 5, 2)),
        (ops.TopK(), [k]),
        (rng.choice([ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin])(), [[1], [2, 3], [-1]][k % 3]),
        (ops.LogSoftmax(axis=axis),),
        (ops.LayerNormalization(axis=-2, epsilon=0.1), normal(rng, width), normal(rng, height, 1)),
        (ops.InstanceNormalization(epsilon=0.1), normal(rng, channels), normal(rng, channels)),
        (ops.LRN(size=k + 1, alpha=0.3),),
    ]:
        assert_backends_agree(*with_constants(op, x, *values), tolerance=1e-4)
    ties = spoiled(rng, np.round(x), share=0.2)
    assert_backends_agree(*with_constants(ops.TopK(), ties, [k]))
    assert_backends_agree(rng.choice([ops.ArgMax, ops.ArgMin])(axis=axis, select_last_index=k % 2), ties)


@given(generators, st.integers(1, 14), st.integers(1, 2), st.sampled_from([1, 3, 8, 9]), sizes)
def test_random_graphs(rng, length, images, channels, width):
    tensors = [Input("x", [images, channels, 7, width])]
    for _ in range(length):
        tensors.append(random_layer(rng, tensors[-rng.integers(1, min(3, len(tensors)) + 1)], tensors))
    graph = graphrt.Graph({"last": tensors[-1], "any": tensors[rng.integers(len(tensors))]})
    x = normal(rng, *tensors[0].shape)
    given_x = x.copy()

    def run(backend, **options):
        return graphrt.compile(graph, backend, fallback=False, **options).run({"x": x})

    reference = run("numpy", optimize=False, reuse_memory=False)
    for backend in ("numba", "numpy"):
        outputs = run(backend, threads=1)
        same_bits = [
            run(backend, **option) for option in ({"reuse_memory": False}, {"debug_memory": True}, {"threads": 3})
        ]
        for name, output in outputs.items():
            np.testing.assert_allclose(output, reference[name], 2e-4, 2e-4, strict=True)
            assert all(other[name].tobytes() == output.tobytes() for other in same_bits)
    np.testing.assert_array_equal(x, given_x)
