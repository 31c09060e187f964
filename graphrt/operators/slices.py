"""Python's slices as Slice nodes."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.operators.operands import cast, refuse_lookalikes
from graphrt.tensor import INT64, Constant, Tensor

_FAR = 2**62
"""Beyond the end of any axis, with room left in an int64."""


class _Cut(NamedTuple):
    start: int | Tensor
    stop: int | Tensor
    step: int


_WHOLE = _Cut(0, _FAR, 1)
_REVERSED = _Cut(-1, -1 - _FAR, -1)


def sliced(x: Tensor, slices: Mapping[int, slice]) -> Tensor:
    """`slices` is by axis."""
    cuts = {axis: _read(each) for axis, each in slices.items()}
    # Backwards, ONNX treats bounds outside the axis differently from Python. So the axis is reversed and cut forwards.
    turned = [axis for axis, cut in cuts.items() if cut.step < 0]
    for axis in turned:
        start, stop, step = cuts[axis]
        cuts[axis] = _Cut(-1 - start, -1 - stop, -step)
    return _cut(_cut(x, dict.fromkeys(turned, _REVERSED)), cuts)


def _read(given: slice) -> _Cut:
    step = _bound(given.step, if_left_out=1)
    if isinstance(step, Tensor) or step == 0:
        raise GraphError(f"a slice's step is a constant other than 0, got {step}")
    whole = _WHOLE if step > 0 else _REVERSED
    return _Cut(_bound(given.start, whole.start), _bound(given.stop, whole.stop), step)


def _bound(given: Any, if_left_out: int | Tensor) -> int | Tensor:
    if given is None:
        return if_left_out
    refuse_lookalikes(given)
    if isinstance(given, Tensor) and given.rank == 0 and given.dtype.kind in "iu":
        if given.value is None:
            return cast(given, INT64)
        given = given.value
    try:
        return max(-_FAR, min(operator.index(given), _FAR))
    except TypeError:
        raise GraphError(f"a slice takes whole numbers, or integer tensors with no axes; got {given!r:.60}") from None


def _cut(x: Tensor, cuts: Mapping[int, _Cut]) -> Tensor:
    # An axis that is left out keeps its size's name.
    axes = [axis for axis, cut in cuts.items() if cut != _WHOLE]
    if not axes:
        return x
    starts, stops, steps = zip(*(cuts[axis] for axis in axes))
    return ops.Slice()(x, _vector(starts), _vector(stops), _vector(axes), _vector(steps))


def _vector(values: Sequence[Any]) -> Tensor:
    if not any(isinstance(value, Tensor) for value in values):
        return Constant(values, INT64)
    return ops.Concat(axis=0)(*(value[None] if isinstance(value, Tensor) else _vector([value]) for value in values))
