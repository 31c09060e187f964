"""NON_MAX_SUPPRESSION, of one class in one image. Its lists are padded with zeros to the largest count."""

from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import call, call_all, cast, constant_number, ints, reshape, sizes_along, take
from graphrt.formats.strict_limits import strict_limits
from graphrt.formats.tflite.operands import expect_rank, int64_vector, joined, permuted
from graphrt.formats.tflite.operation import Adapters, Operation
from graphrt.graph import Graph
from graphrt.tensor import INT32, INT64, Input, Tensor

_GONE = -np.inf
"""The score of a box that was chosen or suppressed."""


def _hard(boxes: Tensor, scores: Tensor, most: Tensor, iou: Tensor, least_score: Tensor) -> tuple[Tensor, Tensor]:
    """The chosen boxes' numbers and scores, best first."""
    one_image = call(ops.Unsqueeze(), boxes, ints(0))
    one_class = call(ops.Unsqueeze(), scores, ints(0, 1))
    rows = call(ops.NonMaxSuppression(), one_image, one_class, *strict_limits(most, iou), least_score)
    chosen = call(ops.Gather(axis=1), rows, 2)
    return chosen, call(ops.Gather(), scores, chosen)


def _soft(
    boxes: Tensor, scores: Tensor, most: Tensor, iou: Tensor, least_score: Tensor, sigma: float
) -> tuple[Tensor, Tensor]:
    """As `_hard`, but each chosen box also lowers the scores of those that it overlaps."""
    # One more box, which is never chosen, so that there is a best one even if there are none.
    boxes = call(ops.Pad(), boxes, ints(0, 0, 1, 0))
    scores = call(ops.Pad(), scores, ints(0, 1), _GONE)
    coordinates = permuted(boxes, (1, 0))  # Long rows are faster than many short ones.
    corners = (take(coordinates, 0, 0, 2), take(coordinates, 0, 2, 4))
    fixed = [scores, call(ops.Min(), *corners), call(ops.Max(), *corners), iou, least_score]
    loop = ops.Loop(body=_soft_step([scores, *fixed], sigma), carried=1)
    _, chosen, chosen_scores = call_all(loop, reshape(most), _has_candidate(scores, least_score), scores, *fixed)
    return chosen, chosen_scores


def _has_candidate(scores: Tensor, least_score: Tensor) -> Tensor:
    return call(ops.Greater(), call(ops.ReduceMax(keepdims=False), scores), least_score)


def _soft_step(values: Sequence[Tensor], sigma: float) -> Graph:
    """A Loop's body, which chooses one box."""
    names = ("scores", "first_scores", "lows", "highs", "iou_threshold", "score_threshold")
    inputs = [Input(name, _open_shape(like), like.dtype) for name, like in zip(names, values)]
    scores, first_scores, lows, highs, iou_threshold, least_score = inputs
    # Decay raises a negative score, but LiteRT still ranks it by its first value.
    best = call(ops.ArgMax(keepdims=False), call(ops.Min(), scores, first_scores))
    overlaps = _iou_with(best, lows, highs)
    decay = call(ops.Exp(), call(ops.Mul(), call(ops.Mul(), overlaps, -0.5 / sigma), overlaps))
    is_best = call(ops.Equal(), call(ops.Range(), 0, reshape(sizes_along(scores, [0])), 1), best)
    is_suppressed = call(ops.GreaterOrEqual(), overlaps, iou_threshold)
    was_gone = call(ops.LessOrEqual(), scores, least_score)
    is_gone = call(ops.Or(), call(ops.Or(), is_best, is_suppressed), was_gone)
    left = call(ops.Where(), is_gone, _GONE, call(ops.Mul(), scores, decay))
    outputs = {
        "goes_on": _has_candidate(left, least_score),
        "scores_left": left,
        "chosen": best,
        "chosen_score": call(ops.Gather(), scores, best),
    }
    return Graph(outputs, inputs=[Input("iteration", [], INT64), *inputs])


def _open_shape(like: Tensor) -> list[int | str]:
    return [size if isinstance(size, int) else "boxes" for size in like.shape]


def _iou_with(index: Tensor, lows: Tensor, highs: Tensor) -> Tensor:
    """Of every box with one of them. It is 0 where they share no area."""
    areas = _areas(lows, highs)
    low, high, area = (call(ops.Gather(axis=1), values, reshape(index, 1)) for values in (lows, highs, areas))
    shared = _areas(call(ops.Max(), lows, low), call(ops.Min(), highs, high))
    union = call(ops.Sub(), call(ops.Add(), areas, area), shared)
    return reshape(call(ops.Where(), call(ops.Greater(), shared, 0.0), call(ops.Div(), shared, union), 0.0), -1)


def _areas(lows: Tensor, highs: Tensor) -> Tensor:
    """`[1, N]` from corners `[2, N]`."""
    sides = call(ops.Relu(), call(ops.Sub(), highs, lows))
    return call(ops.Mul(), take(sides, 0, 0, 1), take(sides, 0, 1, 2))


def _suppress(operation: Operation, sigma: float) -> Sequence[Tensor]:
    """The padded numbers and scores, and the count."""
    boxes = expect_rank(operation.real(0), 2, "input 'boxes'")
    scores = expect_rank(operation.real(1), 1, "input 'scores'")
    most = int64_vector(operation.stored(2))
    thresholds = (reshape(operation.real(3)), reshape(operation.real(4)))
    if not sigma >= 0:
        raise GraphError(f"its input 'soft_nms_sigma' is {sigma}, expected at least 0")
    if sigma:
        chosen, chosen_scores = _soft(boxes, scores, most, *thresholds, sigma)
    else:
        chosen, chosen_scores = _hard(boxes, scores, most, *thresholds)
    count = sizes_along(chosen, [0])
    amounts = joined(ints(0), call(ops.Sub(), most, count))

    def padded(values: Tensor) -> Tensor:
        # The Reshape says that the length is fixed again.
        return call(ops.Reshape(allowzero=True), call(ops.Pad(), values, amounts), most)

    return padded(cast(chosen, INT32)), padded(chosen_scores), cast(reshape(count), INT32)


def _version_4(operation: Operation) -> Sequence[Tensor]:
    chosen, _, count = _suppress(operation, sigma=0)
    return chosen, count


def _version_5(operation: Operation) -> Sequence[Tensor]:
    sigma = constant_number(operation.stored(5), "soft_nms_sigma")
    if grid := operation.grid(5):
        sigma = (sigma - grid.zero_point.item()) * grid.scale.item()
    return _suppress(operation, sigma)


ADAPTERS: Adapters = {"NON_MAX_SUPPRESSION_V4": _version_4, "NON_MAX_SUPPRESSION_V5": _version_5}
