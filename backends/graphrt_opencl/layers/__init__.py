"""The layers of a network."""

from collections.abc import Sequence

from graphrt import Op
from graphrt.backend import Factory
from graphrt_opencl.layers import (
    casts,
    convolution,
    copies,
    elementwise,
    fused,
    lookup,
    matrices,
    normalization,
    pooling,
    reductions,
)

FUNCTIONS: dict[type[Op], Factory | Sequence[Factory]] = {
    **casts.FUNCTIONS,
    **convolution.FUNCTIONS,
    **copies.FUNCTIONS,
    **elementwise.FUNCTIONS,
    **fused.FUNCTIONS,
    **lookup.FUNCTIONS,
    **matrices.FUNCTIONS,
    **normalization.FUNCTIONS,
    **pooling.FUNCTIONS,
    **reductions.FUNCTIONS,
}
PASSES = fused.PASSES
