"""Every kernel meets bad data against guard pages, where a stray read or write kills the process."""

import itertools
from contextlib import suppress

import numpy as np

import graphrt
from fuzzing.guard_pages import GUARDED, REACHED
from graphrt import Constant, ops
from graphrt.testing import Sample
from graphrt.testing.stock import stock_samples
from graphrt.testing.stock.values import Values
from graphrt_numba.discovery import all_kernels
from graphrt_numba.native import walk
from graphrt_numba.simd import LANES
from support.dense_head import BINS, Network
from support.quantized import Grid

BAD_FLOATS = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 1e5, -1, 0, 1e-42]
SIZES = [1, LANES - 1, LANES, LANES + 1, 3 * LANES + 1]
VALUES = Values()
GRID = Grid(np.float32(0.05), np.uint8(120))


def simple_samples(size):
    """For kernels that no stock sample reaches."""
    integers = VALUES.pixels(3, size).astype(np.int64)
    yield Sample(ops.Transpose(), VALUES.pixels(size, 17))
    yield Sample(ops.Cast(to="int32"), integers)
    yield Sample(ops.Cast(to="float16"), VALUES.normal(size))
    yield Sample(lambda a, b: ops.Where()(ops.Less()(a, b), a, b), integers, integers[0])
    yield Sample(ops.ArgMax(axis=1), integers)
    yield Sample(ops.TopK(), VALUES.normal(2, 40 + size), [9 + size])
    yield Sample(ops.ReduceMax(), VALUES.normal(1024 + size))
    yield Sample(ops.Softmax(), VALUES.normal(3, size))
    yield Sample(ops.Min(), VALUES.normal(3, size), VALUES.normal(size))
    yield Sample(ops.RoIAlign(output_size=[2, 3]), VALUES.normal(2, 8 * LANES + size, 5, 7), VALUES.rois(3) // 8)


def depthwise(x, side, stride=1):
    op = ops.Conv(group=x.shape[1], pads=[side // 2] * 4, strides=[stride] * 2)
    return op(x, VALUES.weights(x.shape[1], 1, side, side))


def depthwise_layers():
    """The width of the output chooses the tile, and a multiple of 128 channels the kernel that stages its rows."""
    for channels, width, stride in itertools.product([LANES + 1, 128], [4, 7, 8, 10], [1, 2]):
        x = VALUES.normal(1, channels, 3, width * stride)
        yield Sample(lambda x, stride: [depthwise(x, side, stride) for side in (3, 5, 7)], x, stride)


def float_layers(size):
    def attention(q, k, v):
        return ops.MatMul()(ops.Softmax()(ops.MatMul()(q, ops.Transpose(perm=[0, 2, 1])(k))), v)

    def conv(x, filters, side):
        return ops.Conv(pads=[side // 2] * 4)(x, VALUES.weights(filters, x.shape[1], side, side))

    def joined(x):
        halves = ops.Split(axis=1, num_outputs=2)(conv(x, 2 * size + 2, 1))
        return conv(ops.Concat(axis=1)(halves[1], conv(x, size, 1), halves[0]), size, 3)

    x = VALUES.normal(1, LANES + size, 9, 13)
    yield Sample(attention, *(VALUES.normal(2, rows, size) for rows in (2 * LANES + size, size, size)))
    yield Sample(lambda x: conv(depthwise(x, 3), size, 1), VALUES.normal(1, LANES + size, 40, 13))
    yield Sample(lambda x: conv(x, LANES + size, 3), VALUES.normal(1, 24, 17, 19))
    yield Sample(lambda x: conv(conv(x, LANES, 1), 2, 3), x)
    yield Sample(joined, x)


def integer_layers(size):
    def conv(x, side, group=1):
        whole = Constant(VALUES.pixels(max(size, group), x.shape[1] // group, side, side))
        # With this zero point the weights do not fit an int8, and so every CPU uses Winograd.
        weights = ops.DequantizeLinear()(whole, 0.001, Constant(100, "uint8"))
        return ops.Conv(group=group, pads=[side // 2] * 4)(x, weights)

    def layers(x, other):
        x = GRID.round_trip(x)
        results = [conv(x, 1), conv(x, 3), ops.Add()(x, other), ops.Tanh()(x)]
        results += [conv(x, side, group=size + 24) for side in (3, 5, 7)]
        results += [ops.MaxPool(kernel_shape=[2, 2])(x), ops.AveragePool(kernel_shape=[2, 2])(x)]
        return [GRID.quantize(y) for y in results]

    def on_a_computed_grid(x, scale):
        return conv(ops.DequantizeLinear()(x, scale), 1)

    def rounding(x):
        by_channel = GRID._replace(scale=VALUES.positive(size + 24))
        return conv(GRID.dequantize(by_channel.quantize(x)), 1)

    x = VALUES.normal(1, size + 24, 7, 5)
    yield Sample(layers, x, x)
    yield Sample(on_a_computed_grid, VALUES.pixels(*x.shape), np.array(0.5, np.float32))
    yield Sample(rounding, x)


def spoiled(array, rng):
    """With a quarter of its values bad."""
    if array.dtype == bool:
        return ~array
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            bad = np.array(BAD_FLOATS).astype(array.dtype)
    else:
        limits = np.iinfo(array.dtype)
        bad = np.array([limits.min, limits.max, limits.max // 2 + 1, 0], array.dtype)
    return np.where(rng.integers(4, size=array.shape) == 0, rng.choice(bad, array.shape), array)


def run_on_bad_data(graph, inputs, rng):
    """One input at a time, so that the refusal of one hides no other."""
    model = graphrt.compile(graph, GUARDED, threads=2)
    for name, array in inputs.items():
        with suppress(graphrt.InputError):
            model.run(inputs | {name: spoiled(array, rng)})


def run_on_no_rows(sample):
    for empty in sample.emptied():
        with suppress(graphrt.GraphError, graphrt.InputError):
            graphrt.compile(empty.graph(), GUARDED, threads=2).run(empty.inputs)


def test_every_kernel_survives_bad_data_and_empty_tensors():
    rng = np.random.default_rng(0)
    samples = [*stock_samples(), *depthwise_layers()]
    for size in SIZES:
        samples += [*simple_samples(size), *float_layers(size), *integer_layers(size)]
    head = Network()

    REACHED.clear()
    for sample in samples:
        run_on_bad_data(sample.graph(), sample.inputs, rng)
    run_on_bad_data(head.export(head.columns(head.branches(4 * BINS))), head.inputs(0.02), rng)
    kernels = {kernel.function for kernel in all_kernels() if kernel not in (walk.lead, walk.serve)}
    missed = kernels - {variant.function for variant in REACHED}
    assert not missed, "these kernels need a sample here"

    for sample in samples:
        run_on_no_rows(sample)
