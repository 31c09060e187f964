"""What all quantised layers have in common: how their kernels read the input, and write the output."""

import math
from typing import cast

import numpy as np

from graphrt import Tensor
from graphrt.backend.params.elementwise import Activation, ActivationKind
from graphrt.tensor import Array
from graphrt_numba.function import NOWHERE, NativeFunction, Place, table
from graphrt_numba.quantized.fused import Quantized
from graphrt_numba.quantized.grid import HIGHEST_LEVEL, flip_of
from graphrt_numba.quantized.kernels.operands import Operand
from graphrt_numba.quantized.kernels.output import Output


def operand(x: Tensor, data: Place, zero_point: Place) -> Operand:
    return Operand(data, size=math.prod(x.sizes), flip=flip_of(x.dtype), zero_point=zero_point)


def output_of(f: NativeFunction) -> tuple[Output, Array]:
    """With it, what the layer must divide its results by: one scale, or one for each channel."""
    op = cast(Quantized, f.node.op)
    activation = op.activation or Activation()
    if op.grid is None:
        return Output(f.output(), True, activation, 0, 0, 0, 0, 0, has_table=False, table=NOWHERE), np.ones(1)

    scales = np.array(op.grid.scales)
    low: float = -op.grid.zero_level
    high: float = HIGHEST_LEVEL - op.grid.zero_level
    # These two only narrow the limits that quantising has anyway.
    if activation.kind is ActivationKind.RELU:
        low = 0
        activation = Activation()
    elif activation.kind is ActivationKind.CLIP:
        bounds = np.array([activation.alpha, activation.beta]) / scales[0]
        low, high = bounds.clip(low, high).tolist()
        activation = Activation()

    flip = flip_of(op.grid.dtype)
    by_level = np.frombuffer(op.table.entries, np.uint8)[np.arange(256) ^ flip] if op.table else []
    output = Output(
        data=f.output(),
        is_float=False,
        activation=activation,
        factor=1 / scales[0],
        low=low,
        high=high,
        zero_point=op.grid.zero_level,
        flip=flip,
        has_table=op.table is not None,
        table=table(by_level, np.uint8),
    )
    return output, scales if activation.kind is ActivationKind.IDENTITY else np.ones(1)
