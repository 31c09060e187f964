"""Random windows and random layers, on which backends are compared with the reference."""

from hypothesis import strategies as st

from graphrt import Constant, ops
from support.strategies import normal

flags = st.booleans()
small = st.integers(1, 3)


@st.composite
def windows(draw):
    """Attributes of a sliding window, and sizes that it fits."""
    rank = draw(st.sampled_from([1, 2, 2, 2]))
    kernel, strides, dilations = ([draw(values) for _ in range(rank)] for values in (st.integers(1, 4), small, small))
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    if draw(flags):
        attributes["pads"] = [draw(st.integers(0, k - 1)) for k in kernel * 2]
    else:
        attributes["auto_pad"] = draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    return attributes, [(k - 1) * d + draw(st.integers(1, 22)) for k, d in zip(kernel, dilations)]


def random_layer(rng, x, others):
    channels = x.shape[1]

    def constant(*shape, scale=1.0):
        return Constant(normal(rng, *shape, scale=scale))

    def conv(kernel, filters, groups=1, stride=1):
        weights = constant(filters, channels // groups, kernel, kernel, scale=(groups / channels) ** 0.5 / kernel)
        bias = [constant(filters)] * rng.integers(2)
        return ops.Conv(pads=[kernel // 2] * 4, group=groups, strides=[stride] * 2)(x, weights, *bias)

    def pick(matches):
        fitting = [other for other in others if matches(other.shape)]
        return fitting[rng.integers(len(fitting))]

    variance = Constant(rng.uniform(0.5, 2, channels))
    layers = [
        lambda: conv(rng.choice([1, 3]), rng.choice([3, 8, 17, 24]), stride=rng.choice([1, 1, 2])),
        lambda: conv(3, channels, groups=channels),
        lambda: ops.Relu()(ops.Add()(pick(lambda shape: shape == x.shape), conv(1, channels))),
        lambda: ops.BatchNormalization()(x, constant(channels), constant(channels), constant(channels), variance),
        lambda: [ops.Relu(), ops.LeakyRelu(), ops.Sigmoid(), ops.Identity(), ops.L2Normalize(epsilon=0.1)][
            rng.integers(5)
        ](x),
        lambda: [ops.Add(), ops.Sub(), ops.Max()][rng.integers(3)](x, pick(lambda shape: shape == x.shape)),
        lambda: [ops.Add(), ops.Sub(), ops.Mul()][rng.integers(3)](x, constant(channels, 1, 1)),
        lambda: ops.Sub()(constant(x.shape[3]), x),
        lambda: ops.Mul()(x, ops.Sigmoid()(ops.GlobalAveragePool()(x))),
        lambda: ops.Concat(axis=1)(x, pick(lambda shape: shape[2:] == x.shape[2:])),
        lambda: ops.Concat(axis=2)(pick(lambda shape: shape[1::2] == x.shape[1::2]), x),
        lambda: ops.MaxPool(kernel_shape=[3, 3], pads=[1] * 4)(x),
        lambda: ops.RoIAlign(output_size=[3, 4])(x, [[0, 0.5, 1, 6, 5]] * x.shape[0]),
        lambda: ops.Reshape()(
            ops.Relu()(ops.Gemm()(ops.Flatten()(ops.GlobalMaxPool()(x)), constant(channels, 9))), [0, 1, 3, 3]
        ),
        lambda: ops.Softmax(axis=rng.integers(-3, 4))(x),
        lambda: ops.Transpose(perm=[0, *rng.permutation(3) + 1])(x),
        lambda: ops.Reshape()(ops.Flatten()(x), [0, x.shape[2], x.shape[1], -1]),
    ]
    return layers[rng.integers(len(layers))]()
