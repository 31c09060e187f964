"""A head's other branches run only near the cells whose scores pass, and the detections stay the same."""

import numpy as np
import pytest

import graphrt
from fuzzing.guard_pages import GUARDED
from graphrt import Graph, Input, ops
from support.dense_head import BINS, CELLS, CLASSES, Network
from support.strategies import normal


def layers_at_cells(graph, inputs):
    """How many there are, once the results have been checked."""
    expected = graphrt.compile(graph, "numpy", optimize=False).run(inputs)
    model = graphrt.compile(graph, fallback=False, debug_memory=True, threads=1)
    results = model.run(inputs)
    others = [graphrt.compile(graph, threads=3).run(inputs), graphrt.compile(graph, GUARDED, threads=1).run(inputs)]
    for name, result in results.items():
        np.testing.assert_allclose(result, expected[name], 1e-3, 1e-3, strict=True)
        for other in others:
            np.testing.assert_array_equal(other[name], result)
    return sum(step.function.kernel.startswith("list_cells") for step in model.plan().steps if step.function)


@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.1, 3])
def test_boxes_and_keypoints(share):
    net = Network()
    points = ops.Reshape()(net.columns(net.branches(6)), [1, 2, 3, -1])
    points = ops.Reshape()(ops.Mul()(points, normal(net.rng, CELLS)), [1, 6, -1])
    graph = net.export(net.columns(net.branches(4 * BINS)), extras=points)
    assert layers_at_cells(graph, net.inputs(share)) == 12


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [((1, 5), {}), ((3, 3), {"dilations": [2, 1], "pads": [2, 1, 2, 1]}), ((3, 2), {"pads": [0, 1, 2, 0]})],
)
def test_other_windows(kernel, attributes):
    net = Network()
    graph = net.export(net.columns(net.branches(4 * BINS, kernel, **attributes)))
    assert layers_at_cells(graph, net.inputs(0.001)) == 6


def test_older_exports_that_join_boxes_and_classes_first():
    net = Network()
    both = net.columns([ops.Concat(axis=1)(*pair) for pair in zip(net.branches(4 * BINS), net.logits)])
    graph = net.export(*ops.Split(axis=1)(both, [4 * BINS, CLASSES]))
    assert layers_at_cells(graph, net.inputs(0.01)) == 6


@pytest.mark.parametrize(("softmax_axis", "is_joined"), [(1, True), (2, False)])
def test_the_softmax_over_bins_joins_its_convolution(softmax_axis, is_joined):
    net = Network(softmax_axis=softmax_axis)
    graph = net.export(net.columns(net.branches(4 * BINS)))
    assert layers_at_cells(graph, net.inputs(0.01)) == 6
    assert any(step.op == "Softmax+Conv" for step in graphrt.compile(graph).plan().steps) == is_joined


def test_a_head_that_reads_maps():
    net = Network()
    head = ops.DistanceDecode(contents=["box", "classes"], scores="logits", strides=[8, 16], bins=BINS)
    found = head(*(x for pair in zip(net.branches(4 * BINS), net.logits) for x in pair))
    assert layers_at_cells(Graph(found._asdict()), net.inputs(0.01)) == 6


def test_an_image_does_not_depend_on_a_crowded_one_beside_it():
    def graph_of(net):
        return net.export(net.columns(net.branches(4 * BINS)))

    net = Network(images=3)
    graph = graph_of(net)
    inputs = net.inputs(0.01, 3, 0.001)
    assert layers_at_cells(graph, inputs) == 6
    alone = graphrt.compile(graph_of(Network()))
    boxes = [alone.run({name: x[image, None] for name, x in inputs.items()})["boxes"] for image in range(3)]
    np.testing.assert_array_equal(graphrt.compile(graph).run(inputs)["boxes"], np.concatenate(boxes))


def test_a_map_with_another_reader_is_computed_whole():
    net = Network()
    graph = net.export(net.columns(net.branches(4 * BINS)), middle=net.middles[1])
    assert layers_at_cells(graph, net.inputs(0.01)) == 4


@pytest.mark.parametrize(
    "mixed",
    [
        ops.Softmax(axis=2),
        lambda x: ops.Slice()(x, [-1], [-1000], [2], [-1]),
        lambda x: ops.Reshape()(ops.Transpose(perm=[0, 2, 1])(x), x.shape),
        lambda x: ops.Sub()(x, ops.ReduceMean()(x, [2])),
        lambda x: ops.Concat(axis=2)(*ops.Split(axis=2, num_outputs=2)(x)[::-1]),
    ],
)
def test_it_declines_where_cells_are_mixed(mixed):
    net = Network()
    graph = net.export(mixed(net.columns(net.branches(4 * BINS))))
    assert layers_at_cells(graph, net.inputs(0.01)) == 0


def test_it_declines_where_the_scores_need_the_boxes():
    net = Network()
    bins = net.branches(4 * BINS)
    logits = net.columns([ops.Add()(x, net.conv(y, CLASSES)) for x, y in zip(net.logits, bins)])
    assert layers_at_cells(net.export(net.columns(bins), logits), net.inputs(0.01)) == 0


def plain_head(boxes, logits):
    """The graph, and random inputs for it."""
    head = ops.PlainDecode(contents=["box+classes"], scores="probabilities")
    graph = Graph(head(ops.Concat(axis=1)(boxes, ops.Sigmoid()(logits)))._asdict())
    rng = np.random.default_rng(0)
    return graph, {name: normal(rng, *x.shape) for name, x in graph.inputs.items()}


def test_a_head_whose_boxes_are_counted_in_the_run():
    chosen = ops.Reshape()(ops.NonZero()(Input("mask", [9])), [-1])
    boxes = ops.Gather(axis=2)(Input("boxes", [1, 4, 9]), chosen)
    assert layers_at_cells(*plain_head(boxes, ops.Transpose(perm=[0, 2, 1])(Input("logits", [1, 9, 3])))) == 0


def test_a_head_whose_split_is_given_in_the_run():
    rows = ops.Concat(axis=2)(Input("boxes", [1, 9, 4]), Input("logits", [1, 9, 3]))
    parts = ops.Split(axis=1)(ops.Transpose(perm=[0, 2, 1])(rows), Input("sizes", [2], "int64"))
    graph, inputs = plain_head(*parts)
    assert layers_at_cells(graph, inputs | {"sizes": np.array([4, 3])}) == 0
