"""Pictures, priors, heads, proposals, roi pooling and suppression."""

from graphrt import Op
from graphrt.backend import Factory

FUNCTIONS: dict[type[Op], Factory] = {}
