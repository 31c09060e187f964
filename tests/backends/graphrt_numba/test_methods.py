"""Each kind of convolution gets the method that the manual promises, at any vector width."""

import numpy as np
import pytest

import graphrt
from graphrt import Constant, Graph, Input, ops
from graphrt.backend.params.sliding import describe_convolution
from graphrt.passes.nodes import rebuilt, required_input
from graphrt_numba.layers.fused import ChannelsLast, ConvOfPieces
from graphrt_numba.layers.methods import InputLayout, Method, choose_input_layout, choose_method
from graphrt_numba.layers.pieces import Join


def operands(channels=32, filters=32, window=3, size=32, images=1, groups=1):
    x = Input("x", [images, channels, size, size])
    return x, Constant(np.ones((filters, channels // groups, window, window), np.float32))


SAME = ops.Conv(pads=[1] * 4)
HALVING = SAME.replace(strides=[2, 2])
OF_PIECES = ConvOfPieces(layer=ops.Conv(), join=Join(pieces=[]))
DEPTHWISE = ops.Conv(group=32, pads=[1] * 4)

METHODS = {
    "3x3": (SAME, operands(), {}, Method.WINOGRAD),
    "3x3, not optimised": (SAME, operands(), {"node": SAME}, Method.TILES),
    "3x3 at stride 2": (HALVING, operands(size=40), {}, Method.WINOGRAD),
    "3x3 at stride 2, of few channels": (HALVING, operands(size=40, channels=8), {}, Method.TILES),
    "3x3 at stride 2, overhanging the map": (HALVING, operands(size=26), {}, Method.TILES),
    "3x3 at two strides": (SAME.replace(strides=[2, 1]), operands(size=40), {}, Method.TILES),
    "3x3 at stride 3": (SAME.replace(strides=[3, 3]), operands(size=60), {}, Method.TILES),
    "3x3 of few channels": (SAME, operands(channels=7), {}, Method.TILES),
    "3x3 with little to do": (SAME, operands(channels=10, filters=10, size=12), {}, Method.TILES),
    "3x3 of a small map, in any batch": (SAME, operands(size=8, images=64), {}, Method.TILES),
    "3x3 with weights that change": (SAME, operands(), {"weights": Input("w", [32, 32, 3, 3])}, Method.TILES),
    "3x3 in groups": (SAME.replace(group=2), operands(groups=2), {}, Method.TILES),
    "two filters": (SAME, operands(filters=2), {}, Method.FEW_FILTERS),
    "two filters and a residual": (SAME, operands(filters=2), {"has_residual": True}, Method.TILES),
    "two filters of odd runs": (SAME, operands(channels=33, filters=2), {}, Method.TILES),
    "two filters of pieces": (
        ops.Conv(),
        operands(filters=2, window=1),
        {"node": OF_PIECES},
        Method.TILES,
    ),
    "depthwise": (DEPTHWISE, operands(groups=32), {}, Method.DEPTHWISE),
    "depthwise 5x5": (DEPTHWISE, operands(groups=32, window=5), {}, Method.DEPTHWISE),
    "depthwise 5x5, crowded": (
        DEPTHWISE.replace(group=128),
        operands(channels=128, filters=128, groups=128, window=5),
        {},
        Method.DEPTHWISE_STAGED,
    ),
    "depthwise 7x7": (DEPTHWISE, operands(groups=32, window=7), {}, Method.DEPTHWISE_STAGED),
    "depthwise 9x9": (DEPTHWISE, operands(groups=32, window=9), {}, Method.DEPTHWISE_ANY_WINDOW),
    "depthwise of a tiny map": (DEPTHWISE, operands(groups=32, size=3), {}, Method.DEPTHWISE_ANY_WINDOW),
    "depthwise, far padded": (DEPTHWISE.replace(pads=[2] * 4), operands(groups=32), {}, Method.DEPTHWISE_ANY_WINDOW),
    "two filters a channel": (DEPTHWISE, operands(groups=32, filters=64), {}, Method.TILES),
    "transposed": (ops.ConvTranspose(group=32), operands(groups=32), {}, Method.PHASES),
    "transposed, with no overlap": (ops.ConvTranspose(strides=[3, 3]), operands(), {}, Method.SPREADING),
    "the same of a narrow map": (ops.ConvTranspose(strides=[3, 3]), operands(size=4), {}, Method.PHASES),
    "the same, cropped": (ops.ConvTranspose(strides=[3, 3], pads=[0, 0, 1, 0]), operands(), {}, Method.PHASES),
}


@pytest.mark.parametrize("name", METHODS)
def test_the_method(name):
    op, (x, weights), changes, expected = METHODS[name]
    conv = describe_convolution(op, x, weights)
    conv = conv._replace(**{name: value for name, value in changes.items() if name in conv._fields})
    assert choose_method(conv, changes.get("node", ChannelsLast(layer=op))) is expected


@pytest.mark.parametrize(
    ("op", "given", "expected"),
    [
        (SAME, operands(channels=3), InputLayout.PLANAR),
        (SAME, operands(channels=32), InputLayout.CHANNELS_LAST),
        (ops.Conv(group=3), operands(channels=3, filters=3, groups=3), InputLayout.CHANNELS_LAST),
        (ops.Conv(strides=[2, 2]), operands(channels=3, window=6), InputLayout.CELLS),
        (ops.Conv(strides=[2, 2]), operands(channels=3, window=6, size=33), InputLayout.PLANAR),
        (ops.Conv(strides=[2, 2]), operands(channels=1, window=6), InputLayout.PLANAR),
    ],
)
def test_only_a_first_layer_reads_another_layout(op, given, expected):
    assert choose_input_layout(op, *given, is_channels_last_at_hand=False) is expected
    assert choose_input_layout(op, *given, is_channels_last_at_hand=True) is InputLayout.CHANNELS_LAST


def test_the_manuals_conv_is_one_step():
    x, weights = operands(filters=64, size=20)
    y = SAME.replace(strides=[2, 2])(x, weights)
    y = ops.Relu()(ops.BatchNormalization()(y, *np.ones((4, 64), np.float32)))
    _, step, _ = graphrt.compile(Graph({"y": y}), "numba").plan().steps
    assert (step.op, step.function.kernel) == ("Conv", "pad_planes + convolve")


def test_a_misspelt_input_is_refused():
    node = SAME(*operands()).node
    with pytest.raises(graphrt.BackendError, match="wieghts"):
        rebuilt(node, SAME, wieghts=required_input(node, "weights"))
    with pytest.raises(graphrt.BackendError, match="bias"):
        required_input(node, "bias")
