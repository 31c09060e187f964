"""All that a plug-in needs. The shared factories are in `graphrt.backend.function_helpers`."""

from graphrt.backend.api import Backend, Blame, Buffer, Context, Factory, Function, Run
from graphrt.backend.numpy_function import NumpyFunction, from_numpy

__all__ = ["Backend", "Blame", "Buffer", "Context", "Factory", "Function", "NumpyFunction", "Run", "from_numpy"]
