"""FakeQuantize rounds to one of `levels` values in an input range, and gives the matching value of an output range.

Where the levels fit a byte and 0 is one of the output's values, that is QuantizeLinear and DequantizeLinear. Otherwise
it is arithmetic in float32.
"""

from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, constant_array
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.dequantizing import along_one_axis, broadcasts_to, dequantized
from graphrt.formats.openvino.operands import FLOAT32, only_on, read_broadcasting
from graphrt.tensor import Array, Constant, Tensor

_BYTE_STEPS = 255
_MOST_SHIFT = 1 / 16
"""Of a step: how far rounding the limits to float16 can move 0 from its level."""
_FLOAT32_ROUNDINGS = 4
"""A quantiser computes its limits from a scale and a zero point, and rounds more than once on the way."""


class _Range(NamedTuple):
    """`steps + 1` evenly spaced values from `low` to `high`, which broadcast to the tensor."""

    low: Array
    high: Array
    steps: int

    @property
    def step(self) -> Array:
        return np.asarray((self.high.astype(np.float64) - self.low) / self.steps)

    def level_of_zero(self) -> Array | None:
        """None unless 0 is one of the values, as nearly as the limits' precision can tell."""
        low = self.low.astype(np.float64)
        high = self.high.astype(np.float64)
        is_dead = (low == 0) & (high == 0)
        exact = -low / self.step
        uncertainty = (_rounding(self.low) * abs(high) + _rounding(self.high) * abs(low)) / (high - low) ** 2
        level = np.rint(exact)
        is_whole = abs(exact - level) <= np.minimum(self.steps * uncertainty, _MOST_SHIFT)
        if not np.all(is_dead | (is_whole & (level >= 0) & (level <= self.steps))):
            return None
        # Any level serves a channel that is all 0, so it takes another channel's.
        return np.where(is_dead, level[~is_dead].max(initial=0), level)


def _rounding(limits: Array) -> Array:
    """How far each may be from what the quantiser meant. Files widen float16 limits with a Convert."""
    halves = limits.astype(np.float16)
    if np.array_equal(halves, limits):
        return np.asarray(np.spacing(abs(halves)), np.float64) / 2
    return np.asarray(np.spacing(abs(limits)), np.float64) * _FLOAT32_ROUNDINGS


class _Bytes(NamedTuple):
    """How levels are stored."""

    dtype: str
    first: int
    """What stands for level 0."""


def _bytes_for(level_of_zero: Array, steps: int) -> _Bytes:
    """A symmetric range is int8 with a zero point of 0."""
    middle = (steps + 1) // 2
    return _Bytes("int8", -middle) if np.all(level_of_zero == middle) else _Bytes("uint8", 0)


def _fake_quantize(attributes: Attributes) -> Build:
    read_broadcasting(attributes)
    steps = attributes.integer("levels") - 1
    if steps < 1:
        raise GraphError(f"attribute 'levels' is {steps + 1}, expected at least 2")

    def build(x: Tensor, *limits: Tensor) -> Tensor:
        low, high, output_low, output_high = (constant_array(limit, "limits") for limit in limits)
        for values in (low, high, output_low, output_high):
            if not np.isfinite(values).all():
                raise GraphError(f"its limits hold {values[~np.isfinite(values)][0]}, expected finite numbers")
        source = _Range(low, high, steps)
        target = _Range(output_low, output_high, steps)
        fits_bytes = steps <= _BYTE_STEPS and all(broadcasts_to(limit, x) for limit in limits)
        with np.errstate(all="ignore"):  # Ranges may have no width.
            return (_through_bytes(x, source, target) if fits_bytes else None) or _in_float32(x, source, target)

    return build


def _through_bytes(x: Tensor, source: _Range, target: _Range) -> Tensor | None:
    level_of_zero = target.level_of_zero()
    if level_of_zero is None or np.any(source.low > source.high):
        return None
    stored = _bytes_for(level_of_zero, target.steps)
    if x.value is None:
        levels = _quantized(x, source, stored, is_dead=target.step == 0)
    else:
        levels = _quantized_constant(x.value, source, stored)
    return levels and dequantized(levels, target.step, level_of_zero + stored.first)


def _quantized_constant(x: Array, source: _Range, stored: _Bytes) -> Tensor | None:
    if np.isnan(x).any():
        return None
    low, high, steps = source
    inside = np.rint((x - low) / (high - low) * np.float32(steps))
    levels = np.where(x <= low, 0, np.where(x > high, steps, inside))
    return Constant(levels + stored.first, stored.dtype)


def _quantized(x: Tensor, source: _Range, stored: _Bytes, is_dead: Array) -> Tensor | None:
    """`is_dead` tells the channels whose output is 0 at every level."""
    scale = source.step.astype(np.float32)
    is_threshold = scale == 0
    if np.any(is_threshold & ~is_dead) or not np.isfinite(scale).all():
        return None
    scale = np.where(is_threshold, np.float32(1), scale)
    level_of_zero = source.level_of_zero()
    if level_of_zero is None or _would_break_ties_otherwise(source, level_of_zero):
        x = ops.Sub()(x, Constant(source.low))
        level_of_zero = np.zeros(())
    grid = along_one_axis(x, scale, level_of_zero + stored.first)
    if grid is None:
        return None
    quantize = ops.QuantizeLinear(**grid.attributes)
    operands = Constant(grid.scale), Constant(grid.zero_point, stored.dtype)
    if source.steps == _BYTE_STEPS:
        return quantize(x, *operands)
    levels = np.array([stored.first, stored.first + source.steps])
    if grid.axis is None:  # Before the rounding, a backend can merge the Clip into the layer that makes `x`.
        return quantize(ops.Clip()(x, *map(Constant, (levels - grid.zero_point) * grid.scale)), *operands)
    return ops.Clip()(quantize(x, *operands), *(Constant(level, stored.dtype) for level in levels))


def _would_break_ties_otherwise(source: _Range, level_of_zero: Array) -> bool:
    """A tie goes to the even level, but in QuantizeLinear to the even distance from the zero point.

    It matters only for a step that float32 holds exactly. With any other, rounding errors decide in OpenVINO too.
    """
    is_exact = (source.step.astype(np.float32) == source.step) & (source.step != 0)
    return bool(np.any(is_exact & (level_of_zero % 2 == 1)))


def _in_float32(x: Tensor, source: _Range, target: _Range) -> Tensor:
    low, high, steps = source
    is_threshold = low == high
    scale = np.where(is_threshold, 0, steps / (high - low))
    shift = -low * scale
    output_step = (target.high - target.low) / steps

    # A reversed range is a negative scale: what lies beyond an end counts as that end.
    raised = ops.Max()(x, Constant(np.minimum(low, high)))
    bounded = ops.Min()(raised, Constant(np.maximum(low, high)))
    level = ops.Round()(ops.Add()(ops.Mul()(bounded, Constant(scale)), Constant(shift)))
    if np.any(is_threshold & (output_step != 0)):  # A range of no width gives the top level to what lies above it.
        is_above = ops.And()(Constant(is_threshold), ops.Greater()(x, Constant(high)))
        level = ops.Where()(is_above, Constant(float(steps)), level)
    return ops.Add()(ops.Mul()(level, Constant(output_step)), Constant(target.low))


ADAPTERS: Adapters = {"FakeQuantize": only_on(FLOAT32, _fake_quantize)}
