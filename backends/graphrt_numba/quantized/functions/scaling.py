"""The numbers that turn each filter's sum into its result."""

from typing import NamedTuple

import numpy as np

from graphrt.arithmetic import round_up
from graphrt.passes.nodes import required_input
from graphrt.tensor import FLOAT, Array
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions.casts import input_as
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.functions.filters import aligned_table
from graphrt_numba.quantized.kernels.product import apply_input_grid
from graphrt_numba.quantized.methods import LARGEST_WHOLE_BIAS

_LARGEST_NUMBER = 1e36
"""With a larger multiplier or bias, every result but 0 saturates all the same."""
_ROUNDING = 2.0**-23
"""Of a float32, relative to its size."""


class Scaling(NamedTuple):
    """A filter's result is `(start + sum) * multiplier + bias`."""

    starts: Place
    multipliers: Place
    bias: Place


def _whole_and_rest(bias: Array, units: Array) -> tuple[Array, Array]:
    """A quantiser stores a bias as a whole number of the sum's units. Such a one joins the sum, and leaves no rest."""
    ratios = bias / units
    whole = np.rint(ratios)
    is_whole = (np.abs(ratios - whole) <= _ROUNDING * np.abs(whole)) & (np.abs(whole) <= LARGEST_WHOLE_BIAS)
    return np.where(is_whole, whole, 0), np.where(is_whole, 0, bias)


@np.errstate(all="ignore")
def scaling_of(
    f: NativeFunction,
    *,
    scales: Array,
    divisors: Array,
    zero_terms: Array,
    offset: int,
    groups: int,
    width: int,
    gain: int = 1,
) -> Scaling:
    """For weights of these `scales`, and results that are divided by the `divisors`.

    A staged input is its value plus `offset`, and a sum starts less `zero_terms` times the staged zero point. Each
    group is filled up to a multiple of `width`. The kernel's sums may be `gain` times too large, which is a power of
    two. If a run computes the input's grid, this adds a call.
    """
    per_group = len(scales) // groups

    def filled(values: Array, dtype: type = np.float32) -> Place:
        room: Array = np.zeros((groups, round_up(per_group, width)), dtype)
        limited = values.clip(-_LARGEST_NUMBER, _LARGEST_NUMBER) if dtype is np.float32 else values
        room[:, :per_group] = limited.reshape(groups, per_group)
        return Place(aligned_table(room), itemsize=room.itemsize)

    given_bias = f.node.input("bias")
    bias = np.zeros(len(scales)) if given_bias is None else np.asarray(given_bias.value, np.float64).ravel()
    scale = required_input(f.node, "scale").value
    zero_point = required_input(f.node, "zero_point").value
    if scale is not None and zero_point is not None:
        # Rounded as onnxruntime's QLinearConv rounds, whose bits this then gives.
        units = scales.astype(FLOAT) * (scale.ravel() if scale.min() != scale.max() else scale.min())
        whole_bias, bias = _whole_and_rest(bias, units)
        starts = whole_bias.astype(np.int64) - (int(zero_point.flat[0]) + offset) * zero_terms
        multipliers = units / divisors.astype(FLOAT)
        return Scaling(filled(starts * gain, np.int32), filled(multipliers / gain), filled(bias / divisors))

    count = groups * round_up(per_group, width)
    result = Scaling(f.scratch(count, np.int32), f.scratch(count), filled(bias / divisors))
    call = apply_input_grid(
        Work(),
        starts=result.starts,
        multipliers=result.multipliers,
        weight_sums=filled(zero_terms, np.int64),
        factors=filled(scales / divisors),
        count=count,
        scale=f.input("scale"),
        zero_point=input_as(f, "zero_point", FLOAT),
        offset=offset,
        gain=gain,
    )
    f.add(call)
    return result
