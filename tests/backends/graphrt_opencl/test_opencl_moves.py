"""The OpenCL layers that move, rescale, reduce and cast, against the NumPy backend."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt
from graphrt import Constant, Input, ops
from graphrt.backend.registry import find_backend
from support import graph_of, run_op
from support.opencl import needs_opencl
from support.strategies import generators, normal, sizes, spoiled

pytestmark = needs_opencl

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REDUCTIONS = [
    ops.ReduceL1,
    ops.ReduceL2,
    ops.ReduceLogSum,
    ops.ReduceLogSumExp,
    ops.ReduceMax,
    ops.ReduceMean,
    ops.ReduceMin,
    ops.ReduceProd,
    ops.ReduceSum,
    ops.ReduceSumSquare,
]

flags = st.booleans()
# One of each size that is common.
dtypes = st.sampled_from(["float32", "float32", "int64", "uint8"])
# A column of 256 elements or more is shared by a team.
shapes = st.lists(sizes | st.sampled_from([0, 256, 300]), min_size=1, max_size=4).filter(
    lambda shape: np.prod(np.maximum(shape, 1)) < 50_000
)
# Each example here runs several ops.
fewer = settings(max_examples=settings().max_examples // 4 + 1)


def any_bits(rng, dtype, *shape):
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def with_constants(op, *constants):
    """The op with all inputs but the first fixed, as in an imported model."""
    return lambda x: op(x, *constants)


def assert_agrees(op, *arrays, tolerance=0.0):
    ours, reference = (run_op(backend, op, *arrays, optimize=False) for backend in ("opencl", "numpy"))
    for got, expected in zip(ours, reference, strict=True) if isinstance(ours, list) else [(ours, reference)]:
        if tolerance:
            np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.fixture(scope="module", params=[True, False], ids=["cpu blocks", "gpu blocks"])
def either_blocks(request):
    """A GPU gets other blocks than a CPU, and both must be tried on whichever this is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(find_backend("opencl").memory, "is_cpu", request.param)
        yield


@pytest.mark.usefixtures("either_blocks")
@fewer
@given(generators, dtypes, shapes)
def test_copies(rng, dtype, shape):
    x = any_bits(rng, dtype, *shape)
    rank = len(shape)
    axis = rng.integers(-rank, rank)
    steps = rng.choice([-2, -1, 1, 1, 3, 2**62], rank)
    pads = [rng.integers(-(size // 2), 4) for size in shape * 2]
    for op, *constants in [
        (ops.Flatten(),),
        (ops.Transpose(perm=rng.permutation(rank)),),
        (ops.Split(axis=axis, num_outputs=3),),
        (ops.Slice(), rng.integers(0, 3, rank) * np.sign(steps), 999 * np.sign(steps), None, steps),
        (ops.Pad(), pads, Constant(7, dtype) if rng.integers(2) else None),
        (ops.Tile(), rng.integers(1, 3, rank)),
        (ops.Expand(), [2, *(5 if size == 1 else 1 for size in shape)]),
        (ops.Shape(start=1),),
    ]:
        assert_agrees(with_constants(op, *constants), x)
    assert_agrees(ops.Concat(axis=axis), x, np.repeat(x, 2, axis), x)


@pytest.mark.usefixtures("either_blocks")
@fewer
@given(generators, dtypes, sizes, sizes, st.sampled_from(["DCR", "CRD"]))
def test_maps_of_any_dtype(rng, dtype, height, width, mode):
    x = any_bits(rng, dtype, 2, 4, 2 * height, 2 * width)
    axis = rng.integers(-4, 4)
    indices = rng.integers(-x.shape[axis], x.shape[axis], (2, rng.integers(4))).astype(rng.choice(["int32", "int64"]))
    for op, *constants in [
        (ops.DepthToSpace(blocksize=2, mode=mode),),
        (ops.SpaceToDepth(blocksize=2, mode=mode),),
        (ops.Pad(mode=rng.choice(["edge", "reflect", "wrap"])), rng.integers(0, 3, 8)),
        (ops.Resize(), None, np.float32(rng.choice([1, 2, 0.6], 4))),
        (ops.Gather(axis=axis), indices),
    ]:
        assert_agrees(with_constants(op, *constants), x)
    assert_agrees(ops.Gather(axis=axis), x, indices)


@pytest.mark.usefixtures("either_blocks")
@fewer
@given(generators, sizes, sizes, sizes, st.sampled_from(["linear", "cubic"]), flags)
def test_interpolation(rng, channels, height, width, mode, antialias):
    x = spoiled(rng, normal(rng, 2, channels, height, width), values=(np.nan, np.inf), share=0.001)
    new_sizes = [size if rng.integers(2) else rng.integers(1, 40) for size in x.shape]
    resize = ops.Resize(mode=mode, antialias=antialias)
    assert_agrees(with_constants(resize, None, None, new_sizes), x, tolerance=1e-5)


def test_the_most_axes():
    x = np.arange(2**10, dtype=np.float32).reshape([2] * 10)
    assert_agrees(ops.Transpose(), x)
    assert_agrees(with_constants(ops.Tile(), [2] * 5), x.reshape([4] * 5))


def test_scalars():
    assert_agrees(ops.Identity(), np.float32(3))
    assert_agrees(ops.Gather(), np.float32([4, 5, 6]), np.int64(-1))
    assert_agrees(ops.ReduceL1(), np.float32(-3))
    assert_agrees(ops.ConstantOfShape(), np.int64([2, 3]), np.int64([5]))


@pytest.mark.parametrize("bad", [4, -5, 2**32, -(2**63)])
def test_an_index_out_of_range_is_named(bad):
    x = np.zeros((3, 4), np.float32)
    indices = np.array([0] * 99 + [bad])
    gather = ops.Gather(axis=1)
    for op, *arrays in [(gather, x, indices), (gather, x[:0], indices), (with_constants(gather, indices), x)]:
        with pytest.raises(graphrt.InputError, match=f"index {bad} is out of range for an axis of size 4"):
            run_op("opencl", op, *arrays)


@fewer
@given(generators, shapes, st.sampled_from([1, 40]))
def test_normalisation(rng, shape, scale):
    x = spoiled(rng, normal(rng, *shape, scale=scale), share=0.001)
    axis = rng.integers(-len(shape), len(shape))
    adjacent = range(axis % len(shape), len(shape))[:2]
    for op in (ops.Softmax(axis=axis), ops.LogSoftmax(axis=axis), ops.L2Normalize(axes=adjacent, epsilon=0.1)):
        assert_agrees(op, x, tolerance=1e-5)
    if len(shape) > 1:
        assert_agrees(ops.LRN(size=rng.integers(1, 9), alpha=0.3, beta=0.6, bias=2), x, tolerance=1e-5)
    if len(shape) > 2:
        assert_agrees(ops.InstanceNormalization(epsilon=scale), x, *normal(rng, 2, shape[1]), tolerance=1e-4)


@fewer
@given(generators, shapes, flags, flags)
def test_reductions(rng, shape, keepdims, is_noop):
    x = spoiled(rng, rng.uniform(0.95, 1.05, shape), values=(np.nan, np.inf, -np.inf, 0, -0.5), share=0.001)
    axes = Constant(np.flatnonzero(rng.random(len(shape)) < 0.5), "int64")
    for kind in REDUCTIONS:
        assert_agrees(with_constants(kind(keepdims=keepdims, noop_with_empty_axes=is_noop), axes), x, tolerance=1e-4)


def test_a_long_sum_keeps_its_precision():
    mean = run_op("opencl", ops.ReduceMean(keepdims=False), np.full(4_000_000, 0.1, np.float32))
    assert mean == pytest.approx(0.1, rel=1e-5)


@fewer
@given(generators, shapes.filter(all), flags, st.sampled_from([0, 0.002, 0.2]))
def test_searches(rng, shape, wants_last, share):
    ties = spoiled(rng, np.round(normal(rng, *shape)), share=share)
    for axis in range(-len(shape), 0):
        assert_agrees(ops.ArgMax(axis=axis, select_last_index=wants_last), ties)
        assert_agrees(ops.ArgMin(axis=axis, select_last_index=wants_last, keepdims=False), ties)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_casts_of_integers(dtype):
    x = any_bits(np.random.default_rng(0), "uint64", 70).astype(dtype)
    x[:3] = 0, 1, 100
    for to in ("float32", "float16", "bool", *INTEGERS):
        assert_agrees(ops.Cast(to=to), x)


def test_casts_of_floats():
    for to in ("bool", *INTEGERS):
        assert_agrees(ops.Cast(to=to), np.float32([0, -0.0, -0.9, 0.9, 1.5, 2.5, 127.9]))
    for to in INTEGERS:
        limits = np.iinfo(to)
        assert_agrees(ops.Cast(to=to), np.float32([limits.min, limits.max * 0.75]))
    beyond = run_op("opencl", ops.Cast(to="int32"), np.float32([np.nan, np.inf, -3e9]))
    assert beyond.tolist() == [-(2**31)] * 3


def test_rounding_to_float16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    exact = np.sort(halves[np.isfinite(halves)].astype(np.float32))
    ties = (exact[1:] + exact[:-1]) / 2
    extremes = np.float32([65519.99, 65520, -65520, 3e38, 1e-40, np.inf, np.nan])
    assert_agrees(ops.Cast(to="float16"), np.concatenate([exact, ties, np.nextafter(ties, 0), extremes]))


@fewer
@given(generators, shapes.filter(all), st.sampled_from(INTEGERS[:2] + INTEGERS[4:6]), flags, flags)
def test_quantisation(rng, shape, dtype, is_per_axis, has_zero_point):
    axis = rng.integers(-len(shape), len(shape))
    grid_shape = [shape[axis]] if is_per_axis else []
    scale = np.float32(rng.choice([0.013, 0.25, -1], grid_shape))
    zero_point = any_bits(rng, dtype, *grid_shape) if has_zero_point else None
    x = spoiled(rng, np.round(normal(rng, *shape, scale=40)) / 8, values=(np.inf, -np.inf, 1e30))
    assert_agrees(ops.QuantizeLinear(axis=axis), x, scale, zero_point)
    assert_agrees(ops.DequantizeLinear(axis=axis), any_bits(rng, dtype, *shape), scale, zero_point)
    assert_agrees(ops.DequantizeLinear(axis=axis), any_bits(rng, "int32", *shape), scale)


def test_rows_whose_count_depends_on_the_data():
    rows = Input("rows", [40, 6])
    kept = ops.Slice()(rows, [0], Input("end", [1], "int64"), [0])
    swapped = ops.Concat(axis=1)(*reversed(ops.Split(axis=1, num_outputs=2)(ops.Softmax()(kept))))
    graph = graphrt.Graph({"swapped": ops.Transpose()(swapped), "best": ops.ArgMax(axis=1)(kept)})
    ours, reference = (graphrt.compile(graph, name, fallback=False, debug_memory=True) for name in ("opencl", "numpy"))
    for count in (7, 0, 40, 7):
        feeds = {"rows": normal(np.random.default_rng(count), 40, 6), "end": np.array([count])}
        for got, expected in zip(ours.run(feeds).values(), reference.run(feeds).values()):
            np.testing.assert_allclose(got, expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("op", "x", "reason"),
    [
        (ops.Transpose(), np.zeros([1] * 11, np.float32), "takes at most 10 axes, not 11"),
        (ops.Cast(to="float64"), np.zeros(3, np.float32), "has no float64"),
        (ops.ReduceSum(), np.zeros(3, np.int32), "computes in float32, not int32"),
        (ops.L2Normalize(axes=[0, 2]), np.zeros((2, 2, 2), np.float32), "normalises over adjacent axes"),
        (
            with_constants(ops.Resize(coordinate_transformation_mode="tf_crop_and_resize"), [0.0, 2.0], [2.0]),
            np.zeros(3, np.float32),
            "does not extrapolate",
        ),
    ],
)
def test_refusals(op, x, reason):
    graph, _ = graph_of(op, x)
    assert find_backend("opencl").offer(graph.nodes[0]) == reason
