"""The layers of a network."""

from graphrt import Op
from graphrt.backend import Factory
from graphrt_opencl.layers import casts, copies, lookup, normalization, reductions

FUNCTIONS: dict[type[Op], Factory] = {
    **casts.FUNCTIONS,
    **copies.FUNCTIONS,
    **lookup.FUNCTIONS,
    **normalization.FUNCTIONS,
    **reductions.FUNCTIONS,
}
PASSES = ()
