"""Pictures, priors, heads, proposals, roi pooling and suppression."""

from graphrt import Op
from graphrt.backend import Factory
from graphrt_opencl.detection import proposals, suppression

FUNCTIONS: dict[type[Op], Factory] = {
    **proposals.FUNCTIONS,
    **suppression.FUNCTIONS,
}
