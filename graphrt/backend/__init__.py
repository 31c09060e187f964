"""All that a plug-in needs. The shared factories are in `graphrt.backend.function_helpers`."""

from graphrt.attributes import Above, AtLeast, AtMost, Length
from graphrt.backend.api import API_VERSION, Backend, Blame, Buffer, Context, Factory, Function, Run
from graphrt.backend.numpy_function import NumpyFunction, from_numpy
from graphrt.passes.regions import Region, merge_regions, subgraph
from graphrt.passes.rewrite import rewrite
from graphrt.tensor import expect

__all__ = [
    "API_VERSION",
    "Above",
    "AtLeast",
    "AtMost",
    "Backend",
    "Blame",
    "Buffer",
    "Context",
    "Factory",
    "Function",
    "Length",
    "NumpyFunction",
    "Region",
    "Run",
    "expect",
    "from_numpy",
    "merge_regions",
    "rewrite",
    "subgraph",
]
