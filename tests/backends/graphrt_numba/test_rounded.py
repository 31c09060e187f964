"""Convolutions that round their own input, as `graphrt quantize` writes them.

All scales are powers of two, so float32 is exact throughout, halves are common, and NumPy's results must be matched.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt
from fuzzing.guard_pages import GUARDED
from graphrt import Constant, Graph, Input, ops
from graphrt_numba.integer_simd import HAS_EXACT_QUADS, HAS_SATURATING_QUADS, Dot
from graphrt_numba.quantized.methods import choose_rounded_dot


class Layers:
    def __init__(self, seed=0, dtype="uint8"):
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype

    def powers(self, count, low, high):
        return 2.0 ** np.resize(self.rng.permutation(np.arange(low, high)), count)

    def levels(self, x, has_one_zero_point):
        channels = x.shape[1]
        zero_points = self.rng.integers(60, 190, channels) + np.iinfo(self.dtype).min
        own = np.full(channels, zero_points[0]) if has_one_zero_point else zero_points
        rounded = ops.QuantizeLinear()(x, self.powers(channels, -2, 2), Constant(own, self.dtype))
        return ops.DequantizeLinear()(rounded, 0.5, Constant(zero_points[0], self.dtype))

    def weights(self, *shape, largest=32):
        whole = Constant(self.rng.integers(-largest, largest + 1, shape), "int8")
        return ops.DequantizeLinear(axis=0)(whole, self.powers(shape[0], -8, -6))

    def conv(self, x, filters, side=1, largest=32, **attributes):
        op = ops.Conv(**{"pads": [side // 2] * 4} | attributes)
        weights = self.weights(filters, x.shape[1], side, side, largest=largest)
        return op(self.levels(x, any(op.pads)), weights, self.rng.integers(-9, 9, filters) / 4)

    def depthwise(self, x):
        channels = x.shape[1]
        return ops.Conv(group=channels, pads=[1] * 4)(x, self.rng.integers(-1, 2, (channels, 1, 3, 3)) / 2)

    def values(self, x):
        return (self.rng.integers(-400, 400, x.sizes) / 8).astype(np.float32)


def kernels_of(graph, inputs):
    """Once the results have been checked."""
    expected = graphrt.compile(graph, "numpy", optimize=False).run(inputs)
    model = graphrt.compile(graph, fallback=False, debug_memory=True, threads=1)
    for its_model in (model, graphrt.compile(graph, threads=3), graphrt.compile(graph, GUARDED, threads=1)):
        for name, result in its_model.run(inputs).items():
            np.testing.assert_array_equal(result, expected[name], strict=True)
    kernels = [step.function.kernel for step in model.plan().steps if step.function]
    return [kernel for kernel in kernels if kernel != "copy"]


def check(build, *shapes, **options):
    layers = Layers(**options)
    inputs = [Input(f"x{at}", shape) for at, shape in enumerate(shapes)]
    graph = Graph({"y": build(layers, *inputs)})
    return kernels_of(graph, {x.name: layers.values(x) for x in inputs})


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    dtype=st.sampled_from(["uint8", "int8"]),
    shape=st.tuples(st.integers(1, 2), st.integers(2, 40), st.integers(3, 12), st.integers(3, 12)),
    filters=st.integers(1, 70),
    window=st.sampled_from([(1, 1), (1, 1), (1, 2), (2, 1), (3, 2)]),
    largest=st.sampled_from([32, 64, 127]),
    ending=st.sampled_from(["", "relu", "add relu", "relu add", "clip"]),
)
def test_one_layer(seed, dtype, shape, filters, window, largest, ending):
    side, stride = window

    def build(layers, x):
        y = layers.conv(x, filters, side, largest, strides=[stride] * 2)
        steps = {"relu": ops.Relu(), "add": lambda y: ops.Add()(y, layers.values(y))}
        for step in ending.split():
            y = ops.Clip()(y, -1.0, 6.0) if step == "clip" else steps[step](y)
        return y

    (kernel,) = check(build, shape, seed=seed, dtype=dtype)
    assert kernel.endswith("convolve_rounded")


def test_values_far_beyond_the_grid_saturate():
    layers = Layers()
    x = Input("x", [1, 9, 4, 4])
    sizes = np.array([1e3, 4e4, 3e6, 1.3e7, 2e7, 3e9, 3e38, np.inf], np.float32)
    values = np.resize(np.concatenate([sizes, -sizes, [0]]), x.sizes).astype(np.float32)
    assert kernels_of(Graph({"y": layers.conv(x, 16)}), {"x": values}) == ["convolve_rounded"]


@pytest.mark.parametrize("weight", [32, -32, 33, -33, 64, -64, 65, -128])
def test_the_largest_sums_do_not_saturate(weight):
    x = Input("x", [1, 16, 2, 2])
    weights = ops.DequantizeLinear()(Constant(np.full((8, 16, 1, 1), weight), "int8"), 1.0)
    levels = ops.DequantizeLinear()(ops.QuantizeLinear()(x, np.resize([1.0, 2.0], 16)), 1.0)
    y = graphrt.compile(Graph({"y": ops.Conv()(levels, weights)})).run({"x": np.full(x.sizes, 999.0)})["y"]
    assert (y == 16 * 255 * weight).all()


@pytest.mark.skipif(HAS_EXACT_QUADS or not HAS_SATURATING_QUADS, reason="only `vpmaddubsw` has a choice")
def test_the_instruction_follows_the_weights():
    def dot(*weights):
        return choose_rounded_dot(np.array([weights], np.int16))

    assert dot(64, 64, -64, -64, -64, -64, 64, 64) is Dot.OCTETS
    assert dot(64, 64, 0, 0, 1, 0, 0, 0) is Dot.QUADS
    assert dot(0, 0, -64, -64, 9, 9, 0, -1) is Dot.QUADS
    assert dot(64, 65, 0, 0, 0, 0, 0, 0) is Dot.PAIRS


def test_in_a_chain_with_a_residual():
    def build(layers, x):
        wide = layers.conv(x, 24)
        return ops.Add()(layers.conv(layers.depthwise(wide), 24), wide)

    assert check(build, [2, 16, 19, 21]) == ["convolve_rounded", "depthwise + convolve_rounded"]


def test_an_input_that_was_bytes_already_is_rounded_again():
    def build(layers, x):
        coarse = ops.DequantizeLinear()(ops.QuantizeLinear()(x, 0.5), 0.5)
        return layers.conv(coarse, 16)

    assert check(build, [1, 16, 5, 5])[-1] == "convolve_rounded"


def test_a_rounded_map_and_weights_with_several_readers():
    def build(layers, x):
        levels = layers.levels(x, has_one_zero_point=True)
        weights = layers.weights(16, 16, 1, 1)
        first = ops.Conv()(levels, weights)
        second = ops.Conv()(layers.levels(first, has_one_zero_point=False), weights)
        return first + second + levels + ops.Conv()(levels, layers.weights(16, 16, 1, 1))

    assert check(build, [2, 16, 5, 5]).count("convolve_rounded") == 3


def test_shuffled_pieces_keep_their_scales():
    def build(layers, x):
        both = ops.Concat(axis=1)(layers.conv(x, 22), layers.conv(x, 22))
        shuffled = ops.Gather(axis=1)(both, Constant(np.arange(44).reshape(2, 22).T.ravel(), "int64"))
        first, second = ops.Split(axis=1, num_outputs=2)(shuffled)
        return ops.Add()(layers.conv(first, 16), layers.conv(second, 16))

    assert check(build, [1, 16, 7, 9]).count("locate + convolve_rounded") == 2


def test_an_upsampled_part_is_convolved_while_it_is_small():
    def build(layers, fine, coarse):
        upsampled = ops.Resize()(layers.conv(coarse, 48), None, [1.0, 1.0, 2.0, 2.0])
        return layers.conv(ops.Concat(axis=1)(layers.conv(fine, 20), upsampled), 24)

    assert check(build, [1, 8, 6, 10], [1, 8, 3, 5]).count("convolve_rounded") == 4


def test_a_box_branch_runs_only_at_passing_cells():
    layers = Layers()
    x = Input("x", [1, 24, 12, 16])
    logits = Input("logits", [1, 3, 12, 16])
    boxes = layers.conv(ops.Relu()(layers.conv(x, 100, 2, pads=[1, 1, 0, 0])), 4)
    head = ops.DistanceDecode(contents=["box", "classes"], scores="logits", strides=[8], bins=1)
    graph = Graph(head(boxes, ops.Conv()(logits, np.eye(3)[..., None, None]))._asdict())
    inputs = {"x": layers.values(x), "logits": np.where(layers.rng.random(logits.sizes) < 0.005, 0, -9.0)}
    at_cells = [kernel for kernel in kernels_of(graph, inputs) if kernel.startswith("list_cells")]
    assert ["convolve_rounded" in kernel for kernel in at_cells] == [True, True]


def test_padding_that_would_not_round_to_zero_stays_apart():
    def build(layers, x):
        return ops.Conv(pads=[1] * 4)(layers.levels(x, has_one_zero_point=False), layers.weights(8, 8, 2, 2))

    assert not any("convolve_rounded" in kernel for kernel in check(build, [1, 8, 5, 5]))


def test_a_window_that_would_round_each_input_many_times_reads_bytes():
    kernels = check(lambda layers, x: layers.conv(x, 8, 3), [1, 8, 5, 5])
    assert kernels[-1].endswith("convolve_levels")


def test_the_remark():
    x = Input("x", [1, 8, 5, 5])
    plan = graphrt.compile(Graph({"y": Layers().conv(x, 8)})).plan()
    assert [step.remark for step in plan.steps if step.op == "Conv"] == ["8-bit"]
