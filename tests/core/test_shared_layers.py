"""The passes and factories for ordinary layers, as a plug-in uses them."""

from functools import partial

import numpy as np

import graphrt
from graphrt import Graph, Input, ops
from graphrt.backend import Backend, ChannelsLast, NumpyFunction, fuse_epilogues, to_channels_last
from graphrt.backend.function_helpers import create_activation, create_arithmetic, create_convolution
from graphrt.backend.params.elementwise import Activation, ActivationKind, Operation
from support import graph_of
from support.strategies import normal


def pointwise_backend(name, validate=None):
    """It has 1 x 1 convolutions without a bias, and ReLU."""

    class Layer(ChannelsLast, private=True):
        pass

    def convolve(p, x, weights):
        y = np.einsum("nchw,fc->nfhw" if p.planar_input else "nhwc,fc->nhwf", x, weights[:, :, 0, 0])
        return y.clip(min=0) if p.activation == Activation(ActivationKind.RELU) else y

    convolution = create_convolution(partial(NumpyFunction, convolve), validate)
    relu = create_activation(partial(NumpyFunction, lambda activation, x: x.clip(min=0)))
    passes = [partial(to_channels_last, kind=Layer), partial(fuse_epilogues, kind=Layer)]
    return Backend(name, {ops.Conv: convolution, Layer: convolution, ops.Relu: relu}, passes=passes)


def checked_steps(backends):
    """Of a Conv to 2 channels, a Conv to 5, and a ReLU."""
    rng = np.random.default_rng(0)
    x = Input("x", [1, 3, 4, 6])
    graph = Graph({"y": ops.Relu()(ops.Conv()(ops.Conv()(x, normal(rng, 2, 3, 1, 1)), normal(rng, 5, 2, 1, 1)))})
    feeds = {"x": normal(rng, *x.shape)}
    model = graphrt.compile(graph, backends)
    np.testing.assert_allclose(model.run(feeds)["y"], graphrt.compile(graph, "numpy").run(feeds)["y"], 1e-5, 1e-6)
    return [f"{step.op} on {step.backend}" for step in model.plan().steps]


def test_layers_move_to_nhwc_and_take_their_activations():
    steps = checked_steps([pointwise_backend("mine")])
    assert steps == ["Transpose on numpy", "Conv on mine", "Conv on mine", "Transpose on numpy"]


def test_a_node_stays_as_it_is_if_its_backend_would_refuse_the_new_one():
    only_planar = pointwise_backend("mine", lambda node: "no NHWC" if isinstance(node.op, ChannelsLast) else None)
    assert checked_steps([only_planar]) == ["Conv on mine", "Conv on mine", "Relu on mine"]
    unfused = pointwise_backend("mine", lambda node: "no epilogue" if getattr(node.op, "activation", None) else None)
    assert checked_steps([unfused])[1:-1] == ["Conv on mine", "Conv on mine", "Relu on mine"]


def test_backends_keep_to_their_own_nodes():
    narrow = pointwise_backend("narrow", lambda node: "too wide" if node.operands[1].shape[0] > 2 else None)
    steps = checked_steps([narrow, pointwise_backend("wide")])
    assert steps[1:] == ["Conv on narrow", "Conv on wide", "Transpose on numpy", "Relu on narrow"]


def arithmetic_params_of(op, *shapes):
    found = []

    def kernel(p, node, context):
        found.append(p)
        return NumpyFunction(None, p, node, context)

    graph, _ = graph_of(op, *(None if shape is None else np.zeros(shape, np.float32) for shape in shapes))
    graphrt.compile(graph, Backend("mine", {type(op): create_arithmetic(kernel)})).plan()
    return found[-1]


def test_arithmetic_comes_with_its_fewest_axes():
    p = arithmetic_params_of(ops.Sub(), (2, 3, 1, 4, 5), (4, 5))
    assert p == ((6, 20), ((0, (20, 1)), (1, (0, 1))), (Operation.SUBTRACT,))
    p = arithmetic_params_of(ops.Clip(), (2, 3), None, (1,))
    assert p == ((6,), ((0, (1,)), (2, (0,))), (Operation.MINIMUM,))
