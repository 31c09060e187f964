"""A head's other branches run only near the cells whose scores pass, and the detections stay the same."""

import numpy as np
import pytest

import graphrt
from fuzzing.guard_pages import GUARDED
from graphrt import Graph, Input, ops
from support.strategies import normal

LEVELS = (12, 16), (6, 8)
CELLS = sum(height * width for height, width in LEVELS)
CLASSES = 3
BINS = 10  # More than a vector has on some machines, and fewer on others.


class Network:
    """Each level has an input of features, and one of class logits so that a test can choose the cells that pass."""

    def __init__(self, images=1, softmax_axis=1):
        self.softmax = ops.Softmax(axis=softmax_axis)
        self.rng = np.random.default_rng(0)
        self.images = images
        self.features = [Input(f"x{at}", [images, 17, *size]) for at, size in enumerate(LEVELS)]
        copying = np.eye(CLASSES, dtype=np.float32)[..., None, None]
        self.logits = [
            ops.Conv()(Input(f"logits{at}", [images, CLASSES, *size]), copying) for at, size in enumerate(LEVELS)
        ]

    def conv(self, x, filters, kernel=(1, 1), **attributes):
        weights = normal(self.rng, filters, x.shape[1], *kernel, scale=(x.shape[1] * np.prod(kernel)) ** -0.5)
        bias = [normal(self.rng, filters)] if kernel[0] == kernel[1] else []
        return ops.Conv(**{"pads": [side // 2 for side in kernel] * 2} | attributes)(x, weights, *bias)

    def branches(self, filters, kernel=(3, 3), **attributes):
        maps = [ops.Swish()(self.conv(x, 20, (3, 3))) for x in self.features]
        self.middles = [ops.Relu()(self.conv(x, 24, kernel, **attributes)) for x in maps]
        return [self.conv(x, filters) for x in self.middles]

    def columns(self, maps):
        return ops.Concat(axis=-1)(*(ops.Reshape()(x, [self.images, x.shape[1], -1]) for x in maps))

    def boxes(self, bins):
        by_side = ops.Transpose(perm=[0, 2, 1, 3])(ops.Reshape()(bins, [self.images, 4, BINS, -1]))
        means = ops.Conv()(self.softmax(by_side), np.arange(BINS, dtype=np.float32).reshape(1, -1, 1, 1))
        distances = ops.Reshape()(means, [self.images, 4, -1])
        before, after = ops.Split(axis=1, num_outputs=2)(distances)
        centres = ops.Add()(normal(self.rng, 2, CELLS), ops.Sub()(after, before))
        return ops.Concat(axis=1)(centres, ops.Add()(ops.Slice()(distances, [0], [2], [1]), after))

    def export(self, bins, logits=None, extras=None, **outputs):
        parts = [self.boxes(bins), ops.Sigmoid()(logits or self.columns(self.logits))]
        head = ops.PlainDecode(contents=["box+classes"], scores="probabilities", best_class_only=True)
        if extras:
            parts.append(extras)
            head = head.replace(contents=["box+classes+extras"], extras=extras.shape[1])
        return Graph(head(ops.Concat(axis=1)(*parts))._asdict() | outputs)

    def inputs(self, *shares):
        """In each image, about that share of the cells pass, and two opposite corners if any do."""
        arrays = {x.name: normal(self.rng, *x.shape) for x in self.features}
        for at, size in enumerate(LEVELS):
            passes = self.rng.random((self.images, CLASSES, *size)) * CLASSES < np.reshape(shares, (-1, 1, 1, 1))
            passes[:, 0, 0, 0] = passes[:, 1, -1, -1] = np.array(shares) > 0
            arrays[f"logits{at}"] = self.rng.random(passes.shape, np.float32) - np.float32(5) * ~passes
        return arrays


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
