"""The last layers of a YOLOv8, small and with random weights."""

import numpy as np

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
