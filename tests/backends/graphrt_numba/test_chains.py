"""Depthwise kernels, pooling, and layers that take turns on bands of rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt
from fuzzing.guard_pages import GUARDED
from graphrt import Graph, Input, ops
from graphrt_numba.layers import chains
from graphrt_numba.layers.fused import Chain
from support.strategies import generators, normal

RNG = np.random.default_rng(0)


def conv(x, filters, window=(1, 1), groups=1, rng=RNG, weights=None, **attributes):
    shape = (filters, x.shape[1] // groups, *window)
    weights = weights or normal(rng, *shape, scale=np.prod(shape[1:]) ** -0.5)
    attributes = {"pads": [size // 2 for size in window] * 2} | attributes
    return ops.Conv(group=groups, **attributes)(x, weights, normal(rng, filters))


def depthwise(x, window=(3, 3), **options):
    return conv(x, x.shape[1], window, groups=x.shape[1], **options)


def checked_steps(*outputs):
    """Once the results are those of the reference, and the same on any number of threads and between guard pages."""
    graph = Graph({f"y{number}": y for number, y in enumerate(outputs)})
    inputs = {name: normal(RNG, *x.shape) for name, x in graph.inputs.items()}
    expected = graphrt.compile(graph, "numpy", optimize=False).run(inputs)
    model = graphrt.compile(graph, fallback=False, debug_memory=True, threads=1)
    results = model.run(inputs)
    others = [graphrt.compile(graph, threads=threads, debug_memory=True) for threads in (2, 5)]
    for other in [*others, model, graphrt.compile(graph, GUARDED, threads=1)]:
        for name, result in other.run(inputs).items():
            np.testing.assert_allclose(result, expected[name], 1e-4, 1e-4, strict=True)
            np.testing.assert_array_equal(result, results[name])
    return model.plan().steps


def chain_lengths(*outputs):
    return [len(step.node.op.links) for step in checked_steps(*outputs) if isinstance(step.node.op, Chain)]


def chain_everything(monkeypatch, band_floats=2_000):
    monkeypatch.setattr(chains, "_SMALLEST_MAP", 0)
    monkeypatch.setattr(chains, "_SMALLEST_MAP_UNDER_A_WINDOW", 0)
    monkeypatch.setattr(chains, "_BAND_FLOATS", band_floats)
    monkeypatch.setattr(chains, "_STRIP_ROWS", 3)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    ("window", "channels", "width", "pads", "kernel"),
    [
        ((3, 3), 48, 23, [1, 1, 1, 1], "depthwise"),
        ((3, 3), 58, 19, [0, 0, 1, 1], "depthwise"),
        ((2, 5), 24, 16, [3, 2, 0, 1], "depthwise"),
        ((5, 5), 128, 19, [2, 2, 2, 2], "depthwise_staged"),
        ((1, 5), 17, 16, [2, 4, 1, 6], "depthwise_staged"),
        ((7, 7), 27, 31, [3, 3, 3, 3], "depthwise_staged"),
    ],
)
def test_depthwise_kernels(window, channels, width, pads, kernel, stride):
    y = depthwise(Input("x", [2, channels, 9, width]), window, pads=pads, strides=[stride] * 2)
    assert checked_steps(ops.HardSwish()(y))[1].function.kernel == kernel


@pytest.mark.parametrize("pool", [ops.GlobalAveragePool(), ops.GlobalMaxPool()])
def test_a_large_global_pool_goes_row_by_row(pool):
    steps = checked_steps(pool(depthwise(Input("x", [2, 27, 29, 31]))))
    assert [call.work.items for call in steps[2].function.calls] == [2 * 29, 2]


def test_depthwise_and_pointwise_take_turns():
    x = Input("x", [1, 24, 41, 37])
    assert chain_lengths(ops.Relu()(ops.Add()(conv(depthwise(x), 24), x))) == [2]


def test_an_expanded_map_that_outgrows_the_cache_is_never_whole():
    y = conv(depthwise(ops.Relu()(conv(Input("x", [1, 16, 128, 128]), 64)), strides=[2, 2]), 16)
    assert chain_lengths(y) == [3]


def test_small_maps_are_left_alone():
    assert chain_lengths(conv(depthwise(conv(Input("x", [1, 16, 9, 9]), 32)), 16)) == []


def test_a_map_with_another_reader_is_left_alone(monkeypatch):
    chain_everything(monkeypatch)
    between = depthwise(Input("x", [1, 16, 12, 12]))
    assert chain_lengths(conv(between, 16), between) == []
    assert chain_lengths(ops.Add()(conv(between, 16), between)) == []


def test_a_dense_window_only_starts_a_chain(monkeypatch):
    chain_everything(monkeypatch)
    y = depthwise(conv(Input("x", [1, 3, 33, 20]), 16, (3, 3), strides=[2, 2]))
    assert chain_lengths(conv(y, 16, (3, 3), dilations=[2, 2])) == [2]


def test_a_chain_starts_with_pieces_and_takes_weights_that_are_inputs(monkeypatch):
    chain_everything(monkeypatch)
    parts = [conv(Input(name, [1, 16, 21, 9]), 16) for name in "ab"]
    y = depthwise(conv(ops.Concat(axis=1)(*parts), 24), weights=Input("w", [24, 1, 3, 3]))
    assert chain_lengths(conv(y, 16, weights=Input("v", [16, 24, 1, 1]))) == [3]


def test_only_the_last_layer_overwrites_its_residual(monkeypatch):
    chain_everything(monkeypatch)
    first, second = (conv(Input(name, [1, 16, 31, 9]), 16) for name in "ab")
    y = depthwise(ops.Add()(conv(Input("x", [1, 16, 31, 9]), 16), first))
    assert chain_lengths(ops.Add()(conv(y, 16), second)) == [3]


@settings(max_examples=settings.default.max_examples // 3)
@given(generators, st.lists(st.sampled_from(["3", "5", "pool", "1"]), min_size=2, max_size=5), st.integers(0, 9_000))
def test_any_chain(rng, kinds, band_floats):
    y = Input("x", [rng.integers(1, 3), rng.choice([16, 27, 128]), rng.integers(20, 50), rng.integers(30, 40)])
    for kind in kinds:
        stride = rng.integers(1, 4) if y.shape[2] > 15 else 1
        if kind == "1":
            y = ops.LeakyRelu()(conv(y, rng.choice([16, 17, 24, 64]), rng=rng))
        elif kind == "pool":
            y = ops.MaxPool(kernel_shape=[2, 2], strides=[stride, 1], pads=[1, 0, 0, 1], ceil_mode=1)(y)
        else:
            pads = [rng.integers(0, 5), 1, rng.integers(2, 5), 1]
            options = {"strides": [stride, 1], "pads": pads, "dilations": [rng.choice([1, 1, 2]), 1]}
            y = ops.Relu()(depthwise(y, (rng.integers(1, 4), int(kind)), rng=rng, **options))
    with pytest.MonkeyPatch.context() as monkeypatch:
        chain_everything(monkeypatch, band_floats)
        checked_steps(y)
