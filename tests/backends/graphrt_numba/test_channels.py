"""Splits, Concats, shuffles and upsampling around convolutions move few floats or none, and change no result."""

import numpy as np
import pytest

import graphrt
from fuzzing.guard_pages import GUARDED
from graphrt import Constant, Graph, Input, ops
from support.strategies import normal

RNG = np.random.default_rng(0)
concat = ops.Concat(axis=1)


def conv(x, filters, kernel=1, groups=1, stride=1):
    depth = x.shape[1] // groups
    weights = normal(RNG, filters, depth, kernel, kernel, scale=depth**-0.5 / kernel)
    return ops.Conv(group=groups, pads=[kernel // 2] * 4, strides=[stride] * 2)(x, weights, normal(RNG, filters))


def layer(x, filters, kernel=1, stride=1):
    return ops.Relu()(conv(x, filters, kernel, stride=stride))


def depthwise(x, stride=1):
    return conv(x, x.shape[1], 3, groups=x.shape[1], stride=stride)


def halves(x):
    return ops.Split(axis=1, num_outputs=2)(x)


def shuffled(x):
    n, c, h, w = x.shape
    return ops.Reshape()(ops.Transpose(perm=[0, 2, 1, 3, 4])(ops.Reshape()(x, [n, 2, -1, h, w])), [n, c, h, w])


def even_and_odd(x):
    n, c, h, w = x.shape
    pairs = ops.Transpose(perm=[1, 0, 2])(ops.Reshape()(x, [-1, 2, h * w]))
    both = ops.Reshape()(pairs, [2, n, c // 2, h, w])
    return ops.Gather()(both, 0), ops.Gather()(both, -1)


def checked_steps(x, *outputs):
    """The steps other than Convs and Transposes, once the results have been checked on one thread and on three."""
    graph = Graph({f"y{at}": y for at, y in enumerate(outputs)})
    inputs = {"x": normal(RNG, *x.shape)}
    expected = graphrt.compile(graph, "numpy", optimize=False).run(inputs)
    model = graphrt.compile(graph, fallback=False, debug_memory=True, threads=1)
    results = model.run(inputs)
    others = [graphrt.compile(graph, threads=3).run(inputs), graphrt.compile(graph, GUARDED, threads=1).run(inputs)]
    for name, result in results.items():
        np.testing.assert_allclose(result, expected[name], 1e-4, 1e-4, strict=True)
        for other in others:
            np.testing.assert_array_equal(other[name], result)
    return [step for step in model.plan().steps if step.op not in ("Conv", "Transpose")]


def moves(x, *outputs):
    return [step.op for step in checked_steps(x, *outputs)]


@pytest.fixture(params=[1, 2])
def x(request):
    return Input("x", [request.param, 17, 7, 9])


@pytest.mark.parametrize("widths", [(9, 9), (16, 16, 16), (9, 40, 23)])
def test_pointwise_layers_read_a_concat_where_its_parts_lie(x, widths):
    parts = [layer(x, width) for width in widths]
    joined = concat(*parts)
    assert moves(x, ops.Swish()(ops.Add()(conv(joined, 19), conv(joined, 19))), parts[0]) == []


def test_a_map_may_be_in_several_concats_and_be_the_residual_too(x):
    first, second = layer(x, 16), layer(x, 24)
    y = conv(concat(second, first, second), 16)
    assert moves(x, ops.Add()(conv(concat(first, y), 16), first)) == []


@pytest.mark.parametrize("reader", [lambda y: conv(y, 8, 3), lambda y: conv(y, 8, stride=2), ops.Identity()])
def test_any_other_reader_has_the_concat_copied_once(x, reader):
    joined = concat(layer(x, 9), layer(x, 10))
    assert moves(x, conv(joined, 19), reader(joined)) == ["Concat"]


@pytest.mark.parametrize("split", [lambda y: halves(shuffled(y)), even_and_odd])
def test_a_stage_of_shuffle_units_copies_only_at_its_end(x, split):
    y = concat(layer(x, 48), layer(x, 48))
    for _ in range(3):
        kept, changed = split(y)
        y = concat(kept, layer(depthwise(layer(changed, 48)), 48))
    y = shuffled(y)
    (copy,) = checked_steps(x, conv(depthwise(y, stride=2), 8), conv(y, 8))
    assert len(copy.node.op.pieces) == 5


CHANNELWISE = {
    "slopes": lambda y: ops.PRelu()(y, normal(RNG, 32, 1, 1)),
    "a constant on the left": lambda y: ops.Sub()(normal(RNG, 32, 7, 9), y),
    "a square": lambda y: ops.Mul()(y, y),
    "bounds": lambda y: ops.Clip()(y, None, 0.5),
    "pooling": ops.AveragePool(kernel_shape=[2, 2]),
    "padding": lambda y: ops.Pad(mode="edge")(y, [0, 0, 1, 0, 0, 0, 2, 1]),
    "resizing": lambda y: ops.Resize(mode="linear")(y, None, None, [y.shape[0], 32, 5, 11]),
}
ACROSS_CHANNELS = {
    "softmax": ops.Softmax(axis=1),
    "groups": lambda y: conv(y, 32, groups=2),
    "two filters for each channel": lambda y: conv(y, 64, groups=32),
    "shifting": lambda y: ops.Pad()(y, [0, 1, 0, 0, 0, -1, 0, 0]),
    "stretching": lambda y: ops.Resize(mode="linear")(y, None, Constant([1, 1.03, 1, 1])),
    "computed weights": lambda y: ops.Conv()(y, ops.Slice()(y, [0, 0], [1, 1], [2, 3])),
}


@pytest.mark.parametrize("name", CHANNELWISE | ACROSS_CHANNELS)
def test_only_channelwise_layers_hand_on_the_stored_order(name):
    x = Input("x", [1, 17, 7, 9])
    between = (CHANNELWISE | ACROSS_CHANNELS)[name]
    assert ("Gather" in moves(x, conv(between(shuffled(layer(x, 32))), 8, 3))) == (name in ACROSS_CHANNELS)


def test_a_shuffled_output_keeps_its_order(x):
    y = shuffled(concat(layer(x, 8), layer(x, 8)))
    assert moves(x, y, conv(y, 8)) == ["Concat"]


def test_only_the_half_of_a_split_that_a_wider_layer_reads_is_copied(x):
    first, second = halves(layer(x, 32))
    (copy,) = checked_steps(x, conv(concat(first, second, conv(second, 16, 3)), 8))
    assert copy.node.outputs[0].shape[-1] == 16


def test_a_map_with_another_reader_is_written_as_it_is(x):
    before = conv(x, 128)
    even, odd = even_and_odd(ops.Relu()(before))
    assert moves(x, conv(even, 8, 3), conv(odd, 8), before) == ["Relu", "Gather", "Gather"]


def test_a_bad_index_is_still_reported(x):
    graph = Graph({"y": conv(ops.Gather(axis=1)(layer(x, 8), [0, 8]), 4)})
    with pytest.raises(graphrt.Error, match="8"):
        graphrt.compile(graph).run({"x": normal(RNG, *x.shape)})


@pytest.mark.parametrize(
    ("shape", "order", "is_shuffle"),
    [
        ([2, 2, 3, 20], [0, 2, 1, 3], True),
        ([2, 6, 20], [1, 0, 2], False),  # It mixes the images.
        ([2, 6, 5, 4], [0, 1, 3, 2], False),
        ([2, 4, 3, 10], [0, 2, 1, 3], False),
    ],
)
def test_only_whole_planes_of_one_image_make_a_shuffle(shape, order, is_shuffle):
    x = Input("x", [2, 6, 4, 5])
    y = ops.Reshape()(ops.Transpose(perm=order)(ops.Reshape()(x, shape)), x.shape)
    assert moves(x, y) == ["Gather"] * is_shuffle


@pytest.mark.parametrize(
    ("resize", "channels", "is_early"),
    [
        (lambda y: ops.Resize()(y, None, Constant([1.0, 1, 2, 2])), 64, True),
        (lambda y: ops.Resize()(y, None, None, [*y.shape[:2], 8, 10]), 64, True),
        (lambda y: ops.Resize()(y, None, Constant([1.0, 1, 2, 2])), 8, False),
        (lambda y: ops.Resize(mode="cubic")(y, None, Constant([1.0, 1, 2, 2])), 64, False),
    ],
)
def test_a_pointwise_layer_meets_a_coarse_map_before_it_is_upsampled(resize, channels, is_early):
    x = Input("x", [2, 17, 8, 10])
    y = layer(concat(layer(x, 24), resize(layer(x, channels, stride=2))), 20)
    (step,) = checked_steps(x, y)
    assert step.node.outputs[0].shape == (2, 8, 10, 20 if is_early else channels)


def test_plans_of_different_sizes_share_reordered_weights():
    x = Input("x", ["N", 17, "H", "W"])
    y = conv(ops.Gather(axis=1)(layer(x, 16), np.arange(16)[::-1]), 8)
    model = graphrt.compile(Graph({"y": y}))
    small, large = (model.plan({"x": (size, 17, size, size)}).graph for size in (3, 5))
    assert "Gather" not in [node.op.label for node in small.nodes]
    assert set(small.constants) == set(large.constants)


@pytest.mark.parametrize(
    ("value", "attributes", "is_merged"),
    [
        (0, {}, True),
        (0, {"dilations": [2, 1]}, True),
        (1, {}, False),
        (0, {"pads": [1] * 4}, False),
        (0, {"ceil_mode": True}, False),
    ],
)
def test_a_mean_takes_over_the_zeros_around_its_input(x, value, attributes, is_merged):
    padded = ops.Pad()(layer(x, 20), [0, 0, 1, 4, 0, 0, 2, 1], value)
    y = ops.AveragePool(kernel_shape=[3, 3], strides=[2, 2], **attributes)(padded)
    assert ("Pad" not in moves(x, y)) == is_merged
