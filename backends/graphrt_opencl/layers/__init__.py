"""The layers of a network."""

from graphrt import Op
from graphrt.backend import Factory

FUNCTIONS: dict[type[Op], Factory] = {}
PASSES = ()
