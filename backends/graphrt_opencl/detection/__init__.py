"""Pictures, priors, heads, proposals, roi pooling and suppression."""

from graphrt import Op
from graphrt.backend import Factory
from graphrt_opencl.detection import boxes, heads, pictures, priors, proposals, rois, suppression

FUNCTIONS: dict[type[Op], Factory] = {
    **boxes.FUNCTIONS,
    **heads.FUNCTIONS,
    **pictures.FUNCTIONS,
    **priors.FUNCTIONS,
    **proposals.FUNCTIONS,
    **rois.FUNCTIONS,
    **suppression.FUNCTIONS,
}
