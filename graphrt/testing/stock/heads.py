"""Samples of the decoders of one-stage heads."""

from collections.abc import Iterator

import numpy as np

from graphrt import ops
from graphrt.op import Op
from graphrt.tensor import Array
from graphrt.testing.samples import Sample
from graphrt.testing.stock.values import ABOVE_ALL_SCORES, Values
from graphrt.testing.stock.variants import variants

_ANCHORS = [9, 9, 20, 30]


def samples() -> Iterator[Sample]:
    values = Values()
    maps = values.normal(2, 24, 5, 7)  # Of an image of 40 x 56, with a stride of 8.
    columns = maps.reshape(2, 24, 35)

    yolo = ops.YoloDecode(scores="logits", strides=[8], anchors=_ANCHORS)
    ssd = ops.SsdDecode(scores="logits", strides=[8], anchors=_ANCHORS, contents=["box+classes"])
    yolox = ops.YoloxDecode(scores="logits", strides=[8])
    distance = ops.DistanceDecode(scores="logits", strides=[8])
    plain = ops.PlainDecode(scores="logits")

    for op in (yolo, ssd, yolox, distance):
        yield from _of_any_head(op, maps)
        yield Sample(op.replace(strides=[16]), maps)
    yield from _of_any_head(plain, columns)

    yield from variants(yolo, [maps], "dialect", scale_xy=1.2, anchors=[5, 12, 31, 17])
    yield from variants(ssd, [maps], "sizes", variances=[0.3, 0.5], offset=0, anchors=[5, 12, 31, 17])
    yield from variants(distance, [maps], bins=4, offset=0, anchors_per_cell=2)
    yield Sample(distance.replace(bins=4, scales=[0.05], zero_points=[9]), (maps * 20).astype(np.int8))
    yield from variants(plain.replace(image_size=[40, 56]), [columns], "box_format", "units")

    # Rows and columns do not show their grid.
    for op in (yolox, distance):
        yield Sample(op.replace(image_size=[40, 56]), columns)
    for op in (yolo, ssd):
        yield Sample(op.replace(image_size=[40, 56]), maps.reshape(2, 12, 70))
        two_levels = op.replace(strides=[8, 16], anchors=[*_ANCHORS, 40, 25, 33, 60], anchor_counts=[3, 1])
        yield Sample(two_levels, maps, values.normal(2, 8, 3, 4))

    for op in (ssd, yolox, distance):
        yield Sample(op.replace(landmarks=2, contents=["box+landmarks+classes"]), maps)
    yield Sample(plain.replace(landmarks=2, contents=["box+landmarks+classes"]), columns)


def _of_any_head(op: Op, logits: Array) -> Iterator[Sample]:
    """For the attributes that all heads have. `logits` has its channels first."""
    yield from variants(op, [logits], "best_class_only", score_threshold=0.6, background_label=1)
    yield Sample(op.replace(score_threshold=ABOVE_ALL_SCORES), logits)
    yield Sample(op.replace(scores="probabilities"), 1 / (1 + np.exp(-logits)))
    yield Sample(op.replace(contents=["classes+box"]), logits)
    yield Sample(op.replace(extras=3, contents=["box+extras+classes"]), logits)
    yield Sample(op.replace(layout="NHWC"), np.moveaxis(logits, 1, -1).copy())
    yield Sample(op.replace(scales=[0.05], zero_points=[9]), (logits * 20).astype(np.int8))
