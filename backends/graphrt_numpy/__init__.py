"""The NumPy backend: every op, written to be read. It is the reference for the others."""

from importlib import import_module

from graphrt import ops
from graphrt.backend import Backend, from_numpy
from graphrt.backend.api import FunctionTable, LazyFunctions
from graphrt.backend.layer_helpers import create_if, create_loop

_LAYERS = "activations convolution elementwise indexing matrices normalization reductions resampling shapes slicing"


def _layers() -> FunctionTable:
    families = (import_module(f"{__name__}.{name}") for name in _LAYERS.split())
    functions = {op: from_numpy(function) for family in families for op, function in family.FUNCTIONS.items()}
    return functions | {ops.If: create_if(), ops.Loop: create_loop()}


def _detection() -> FunctionTable:
    from graphrt_numpy.detection_functions import FUNCTIONS

    return FUNCTIONS


backend = Backend("numpy", functions=LazyFunctions(_layers, _detection), api_version=2)
