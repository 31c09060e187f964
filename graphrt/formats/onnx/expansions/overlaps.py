"""How boxes in rank order overlap: by ONNX's own NMS where that can tell, and otherwise pair by pair."""

from graphrt import ops
from graphrt.backend.params.gaussian_nms import EPSILON, distance_limit
from graphrt.backend.params.suppression import NmsRules
from graphrt.formats.calls import call, ints
from graphrt.formats.onnx.expansions.boxes import halves
from graphrt.formats.onnx.expansions.common import TO_THE_END, Inexact, add, cast, divide, gather, multiply, subtract
from graphrt.formats.onnx.expansions.rows import as_column, both, greater, numbers_below, order_by, size_of, where
from graphrt.formats.onnx.expansions.suppression import NonMaxSuppression
from graphrt.op import Op
from graphrt.tensor import Constant, Tensor


def greedy_survivors(boxes: Tensor, members: Tensor, rules: NmsRules, most: int) -> Tensor:
    """The positions, in order, of those of `boxes [K, 4]` that stay. `members [G, K]` says which compete together."""
    if rules.eta != 1:
        raise Inexact("ONNX's NMS cannot follow eta")
    # A box's rank serves as its score, so that no runtime has a tie to settle.
    count = size_of(boxes, 0)
    merits = where(members, cast(subtract(count, numbers_below(count)), "float32"), 0.0)
    selected = NonMaxSuppression(center_point_box=0)(
        call(ops.Unsqueeze(), _covered(boxes, rules), ints(0)),
        call(ops.Unsqueeze(), merits, ints(0)),
        max_output_boxes_per_class=ints(min(most, TO_THE_END)),
        iou_threshold=Constant([rules.iou_threshold]),
        score_threshold=Constant([0.5]),
    )
    positions = gather(selected, 2, axis=1)
    return gather(positions, order_by(positions, largest=False))


def _covered(boxes: Tensor, rules: NmsRules) -> Tensor:
    """With the pixel offset in the far corner. A flipped box gets no area, where ONNX would turn it round."""
    near, far = halves(boxes)
    if rules.offset:
        is_upright = call(ops.GreaterOrEqual(), far, near)
        far = add(far, rules.offset)
        if rules.flipped_survive:
            far = where(is_upright, far, near)
    return call(ops.Concat(axis=1), near, call(ops.Max(), far, near))


def exceed_iou(some: Tensor, others: Tensor, rules: NmsRules) -> Tensor:
    """`[R, K]`: whether each of R boxes and each of K others overlap by more than the threshold."""
    near, far = halves(as_column(_covered(some, rules)))
    other_near, other_far = halves(_covered(others, rules))
    common = _area(call(ops.Max(), near, other_near), call(ops.Min(), far, other_far))
    union = subtract(add(_area(near, far), _area(other_near, other_far)), common)
    return both(greater(common, 0.0), greater(divide(common, union), rules.iou_threshold))


def _area(near: Tensor, far: Tensor) -> Tensor:
    sides = call(ops.Relu(), subtract(far, near))
    return multiply(gather(sides, 0, axis=-1), gather(sides, 1, axis=-1))


def are_close_gaussians(boxes: Tensor, angles: Tensor, iou_threshold: float) -> Tensor:
    """`[K, K]`, for rotated boxes. `graphrt.backend.params.gaussian_nms` explains the terms."""
    x1, y1, x2, y2 = (gather(boxes, column, axis=1) for column in range(4))
    along = divide(_square(subtract(x2, x1)), 12.0)
    across = divide(_square(subtract(y2, y1)), 12.0)
    cos = call(ops.Cos(), angles)
    sin = call(ops.Sin(), angles)
    xx = _of_pairs(ops.Add(), add(multiply(along, _square(cos)), multiply(across, _square(sin))))
    yy = _of_pairs(ops.Add(), add(multiply(along, _square(sin)), multiply(across, _square(cos))))
    xy = _of_pairs(ops.Add(), multiply(subtract(along, across), multiply(cos, sin)))
    dx = _of_pairs(ops.Sub(), multiply(add(x1, x2), 0.5))
    dy = _of_pairs(ops.Sub(), multiply(add(y1, y2), 0.5))
    roots = _of_pairs(ops.Mul(), call(ops.Sqrt(), multiply(along, across)))

    determinant = subtract(multiply(xx, yy), _square(xy))
    spread = add(multiply(xx, _square(dy)), multiply(yy, _square(dx)))
    spread = subtract(spread, multiply(multiply(xy, 2.0), multiply(dx, dy)))
    separation = divide(spread, multiply(add(determinant, EPSILON), 4.0))
    mismatch = add(divide(determinant, add(multiply(roots, 4.0), EPSILON)), EPSILON)
    bound = call(ops.Exp(), multiply(subtract(distance_limit(iou_threshold), separation), 2.0))
    return both(call(ops.GreaterOrEqual(), mismatch, 0.0), greater(bound, mismatch))


def _square(x: Tensor) -> Tensor:
    return multiply(x, x)


def _of_pairs(op: Op, values: Tensor) -> Tensor:
    return call(op, as_column(values), values)
