"""Which layers run on integer kernels, and how. The passes and functions ask here; `inspect` shows the reasons."""

import math

import numpy as np

from graphrt import Node, Op, Tensor, ops
from graphrt.arithmetic import divide_round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.passes.dequantized import Dequantized, WholeWeights
from graphrt.tensor import FLOAT, Array
from graphrt_numba.common.wrapper import Wrapper
from graphrt_numba.integer_simd import HAS_EXACT_QUADS, HAS_SATURATING_QUADS, Dot
from graphrt_numba.layers.functions.matrices import has_plain_bias
from graphrt_numba.layers.fused import ActivatedGemm, Chain, ChannelsLast, Rounding, is_depthwise
from graphrt_numba.layers.methods import has_window
from graphrt_numba.quantized.fused import LargestBytes, Quantized, QuantizedPicture, Table
from graphrt_numba.quantized.grid import HIGHEST_LEVEL, dequantizer_of, grid_of, uniform_grid_of

LARGEST_WHOLE_BIAS = 2**22
"""Up to here, the float32 that a bias was folded to still tells which whole number it was."""

WINOGRAD_GAIN = 4
"""How many times too large its sums are."""

_LARGEST_INT32 = 2**31 - 1
_WINOGRAD_FEWEST_CHANNELS = 12
_WINOGRAD_FEWEST_SQUARES = 9
_FEWEST_GROUP_CHANNELS = 4
_MOST_ROUNDINGS = 4


def why_float(node: Node) -> str | None:
    """Why a layer cannot read 8-bit inputs as they are. None if it can."""
    op = node.op.layer if isinstance(node.op, ChannelsLast | ActivatedGemm) else node.op
    is_map = isinstance(node.op, ChannelsLast)
    if _rounds_its_input(node.op):
        return "it rounds its input itself, on other scales"
    if isinstance(op, ops.Add | ops.Sub | ops.Mul):
        return None if any(uniform_grid_of(dequantizer_of(x)) for x in node.operands) else _why_not_uniform(node)
    if isinstance(op, ops.AveragePool | ops.GlobalAveragePool) and is_map:
        return _why_not_uniform(node)
    if isinstance(op, ops.Conv):
        return _why_float_conv(op, node) if is_map else "only a Conv over two axes has an integer kernel"
    if isinstance(op, ops.MatMul | ops.Gemm):
        return _why_float_product(op, node)
    return f"{node.op.label} has no integer kernel for these inputs"


def _why_not_uniform(node: Node) -> str | None:
    source = dequantizer_of(node.operands[0])
    if source is None:
        return "its input is not quantised"
    return None if uniform_grid_of(source) else "its input has no single, constant scale and zero point"


def _why_not_single(node: Node) -> str | None:
    """As `_why_not_uniform`, but a run may compute them."""
    source = dequantizer_of(node.operands[0])
    parameters = source.operands[1:] if source else []
    is_computed = any(tensor.value is None for tensor in parameters)
    return None if is_computed and all(tensor.shape in ((), (1,)) for tensor in parameters) else _why_not_uniform(node)


def _is_finite_constant(tensor: Tensor) -> bool:
    return tensor.value is not None and bool(np.isfinite(tensor.value).all())


def _why_float_conv(op: ops.Conv, node: Node) -> str | None:
    x, weights, *rest = node.operands
    if not all(map(_is_finite_constant, (weights, *rest[:1]))):
        return "its weights or its bias are not finite constants"
    if is_depthwise(op, weights) or weights.shape[:2] == (1, 1):
        # That kernel takes any weights, and a scale for each channel.
        source = dequantizer_of(x)
        return None if source and grid_of(source) else _why_not_single(node)
    if op.group > 1 and weights.sizes[1] < _FEWEST_GROUP_CHANNELS:
        return "float32 is faster for groups of so few channels"
    return _why_not_single(node) or _why_not_whole(weights, axis=0)


def can_round_its_input(op: ops.Conv, node: Node, rounding: Rounding) -> bool:
    """Whether a Conv can do the QuantizeLinear and DequantizeLinear before it."""
    _, weights, *bias = node.operands
    if op.group > 1 or not all(map(_is_finite_constant, (weights, *bias))) or _why_not_whole(weights, axis=0):
        return False
    if math.prod(weights.sizes[2:]) > _MOST_ROUNDINGS * math.prod(op.strides):
        return False  # It rounds an input again for each window that has it.
    # Its padding is zeros among the floats, which must still be zeros when they are rounded.
    is_padded = any(op.pads) or op.auto_pad.startswith("SAME")
    return not is_padded or set(rounding.zero_levels) == {rounding.zero_level}


def _why_float_product(op: ops.MatMul | ops.Gemm, node: Node) -> str | None:
    a, b, *c = node.operands
    if b.value is None or b.rank != 2 or a.rank < 2:
        return "the integer kernel multiplies rows by one constant matrix"
    if isinstance(op, ops.Gemm) and (op.transA or not has_plain_bias(op, node) or not all(map(_is_finite_constant, c))):
        return "the integer kernel has no transA, alpha or beta, and its bias is one constant row"
    return _why_not_single(node) or _why_not_whole(b, filter_axis(op))


def filter_axis(op: ops.MatMul | ops.Gemm) -> int:
    return 0 if isinstance(op, ops.Gemm) and op.transB else 1


def _why_not_whole(weights: Tensor, axis: int) -> str | None:
    if not isinstance(weights, Dequantized):
        return "its weights are not quantised"
    whole = weights.by_filter(axis)
    if whole is None:
        return "its weights have more than one scale in a filter"
    return "a sum might not fit in 32 bits" if _largest_sum(whole) > _LARGEST_INT32 else None


def _largest_sum(whole: WholeWeights) -> int:
    magnitudes = np.abs(whole.multiples).reshape(len(whole.steps), -1)
    return HIGHEST_LEVEL * int(magnitudes.sum(axis=1, dtype=np.int64).max()) + LARGEST_WHOLE_BIAS


def whole_weights(weights: Tensor, axis: int) -> WholeWeights:
    """Of a layer that `why_float` had nothing against."""
    whole = weights.by_filter(axis) if isinstance(weights, Dequantized) else None
    assert whole is not None
    return whole


def _fit_int8(weights: Array) -> bool:
    """They may not, if they had a zero point."""
    return bool(weights.min() >= np.iinfo(np.int8).min and weights.max() <= np.iinfo(np.int8).max)


def choose_dot(weights: Array) -> Dot:
    """Along the last axis, `weights` are in the order in which they meet a run.

    PAIRS is the last resort. On Intel's AVX-512, `vpmaddwd` and its add take as long as two float multiply-adds, and so
    only match those. QUADS gains about a third there, for weights of 7 bits.
    """
    if not _fit_int8(weights):
        return Dot.PAIRS
    if HAS_EXACT_QUADS:
        return Dot.QUADS
    # Inputs are not negative, so only two weights of one sign can add up to more than either.
    pair_sums = weights[..., :-1:2] + weights[..., 1::2]
    cannot_saturate = HIGHEST_LEVEL * int(np.abs(pair_sums).max(initial=0)) <= np.iinfo(np.int16).max
    return Dot.QUADS if HAS_SATURATING_QUADS and cannot_saturate else Dot.PAIRS


def choose_rounded_dot(weights: Array) -> Dot:
    """As `choose_dot`, for [filter, input] in whole octets. `graphrt quantize` chooses weights that allow OCTETS."""
    dot = choose_dot(weights)
    if dot is Dot.PAIRS or HAS_EXACT_QUADS:
        return dot
    by_half = weights.reshape(-1, 2, 2, 2).swapaxes(1, 2).reshape(-1, 4)
    largest = max(by_half.clip(min=0).sum(axis=1).max(), -by_half.clip(max=0).sum(axis=1).min())
    return Dot.OCTETS if HIGHEST_LEVEL * int(largest) <= np.iinfo(np.int16).max else dot


def suits_winograd(conv: ConvolutionParams) -> bool:
    """It has 4 products for each 9, but of int16. Both ways are exact, so the choice may depend on the CPU."""
    if conv.groups > 1 or not has_window(conv, size=3, stride=1):
        return False  # At stride 2 it would gain a network 3% at most.
    if divide_round_up(conv.down.out, 2) * divide_round_up(conv.across.out, 2) < _WINOGRAD_FEWEST_SQUARES:
        return False  # The weights are larger, and too little would be done for reading them.
    whole = whole_weights(conv.weights, 0)
    if HAS_EXACT_QUADS and _fit_int8(whole.multiples):
        return False  # Bytes are twice as fast there as int16.
    has_faster_tiles = choose_dot(np.moveaxis(whole.multiples, 1, -1)) is Dot.QUADS
    if conv.channels < _WINOGRAD_FEWEST_CHANNELS * (2 if has_faster_tiles else 1):
        return False  # The transforms would cost what it saves.
    return WINOGRAD_GAIN * _largest_sum(whole) <= _LARGEST_INT32


def _rounds_its_input(op: Op) -> bool:
    """Or has a layer in it that does."""
    if isinstance(op, Chain):
        return any(_rounds_its_input(link.op) for link in op.links)
    if isinstance(op, Wrapper):
        return _rounds_its_input(op.layer)
    return isinstance(op, ChannelsLast) and op.rounding is not None


def remark_on(node: Node) -> str | None:
    """Whether a step of a quantised model computes in 8 bits, and if not, why."""
    if isinstance(node.op, Quantized | QuantizedPicture | LargestBytes | Table) or _rounds_its_input(node.op):
        return "8-bit"
    is_quantized = any(dequantizer_of(x) or (isinstance(x, Dequantized) and x.rank > 1) for x in node.operands)
    if not is_quantized or isinstance(node.op, ops.QuantizeLinear) or node.operands[0].dtype != FLOAT:
        return None
    if isinstance(node.op, Chain):
        return "float32: its input or its weights are not quantised as the integer kernels need"
    return f"float32: {why_float(node) or 'it was not optimised'}"
