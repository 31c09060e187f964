"""Constants that remember having been quantised.

Weights are folded to floats like any constant, so that every pass and backend can read them. A backend with integer
kernels asks here for the whole numbers behind them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.op import Node
from graphrt.passes.nodes import VIEWS
from graphrt.tensor import FLOAT, Array, Constant, Tensor, frozen

_WIDEST_SPAN = 255
"""Of an 8-bit value from its zero point."""
_TOLERANCE = 1e-3
"""In steps. It allows for a few roundings in float32."""


class WholeWeights(NamedTuple):
    """`weights[filter] = multiples[filter] * steps[filter]`"""

    multiples: Array
    """int16, with the filters' axis first."""
    steps: Array


class Dequantized(Constant):
    """Each value is a whole multiple of its step."""

    def __init__(self, value: Array, steps: Array) -> None:
        super().__init__(frozen(value), FLOAT)
        self.steps = steps.reshape((1,) * (value.ndim - steps.ndim) + steps.shape)
        """They broadcast to the values."""
        self._by_axis: dict[int, WholeWeights | None] = {}

    def by_filter(self, axis: int) -> WholeWeights | None:
        """None unless the values at each position along `axis` share a step, and span 8 bits of it at most."""
        if axis not in self._by_axis:
            self._by_axis[axis] = self._whole_weights(axis) if self.value.size else None
        return self._by_axis[axis]

    @np.errstate(all="ignore")
    def _whole_weights(self, axis: int) -> WholeWeights | None:
        values = np.moveaxis(self.value, axis, 0)
        first_of_each = (slice(None),) + (slice(1),) * (values.ndim - 1)
        steps = np.broadcast_to(np.moveaxis(self.steps, axis, 0), values.shape)[first_of_each]
        ratios = np.where(values == 0, 0, values / steps)
        multiples = np.rint(ratios)
        if not (np.abs(ratios - multiples).max() <= _TOLERANCE and np.abs(multiples).max() <= _WIDEST_SPAN):
            return None
        return WholeWeights(multiples.astype(np.int16), steps.ravel()) if np.isfinite(steps).all() else None


def scaled_constant(constant: Tensor, factors: Array) -> Constant:
    """`constant * factors`, which still knows its steps if the constant did."""
    product = np.asarray(constant.value) * factors
    if isinstance(constant, Dequantized):
        return Dequantized(product, constant.steps * factors)
    return Constant(frozen(product))


def taken_constant(constant: Tensor, positions: Sequence[int], axis: int) -> Constant:
    """These positions along an axis, which still know their steps if the constant did."""
    part = np.take(np.asarray(constant.value), positions, axis)
    if not isinstance(constant, Dequantized):
        return Constant(frozen(part))
    steps = constant.steps
    return Dequantized(part, steps if steps.shape[axis] == 1 else np.take(steps, positions, axis))


def folded_constant(node: Node, value: Array) -> Constant:
    """An output of a node that was computed once."""
    steps = _steps_after(node, value) if value.dtype == FLOAT and node.operands else None
    return Constant(frozen(value), value.dtype) if steps is None else Dequantized(value, steps)


@np.errstate(all="ignore")
def _steps_after(node: Node, value: Array) -> Array | None:
    """The steps of the node's result `value`, if it has any. A guess is enough, since `by_filter` checks it."""
    op = node.op
    x, *others = node.operands
    if isinstance(op, ops.DequantizeLinear) and x.dtype.itemsize == 1:
        scale = np.asarray(others[0].value)
        if scale.size <= 1:
            return scale.reshape(())
        trailing_axes = x.rank - 1 - op.axis % x.rank
        return scale.reshape(-1, *[1] * trailing_axes)
    if isinstance(op, ops.Cast) and x.dtype in (np.int8, np.uint8):
        return np.ones((), FLOAT)
    if not isinstance(x, Dequantized):
        return None
    if isinstance(op, ops.Identity | ops.Cast | ops.Sub):
        return x.steps
    if isinstance(op, ops.Mul):
        return np.asarray(x.steps * others[0].value)
    if isinstance(op, ops.Transpose):
        return x.steps.transpose(op.order(x.rank))
    if isinstance(op, VIEWS):
        return np.broadcast_to(x.steps, x.sizes).reshape(value.shape)
    return None
