"""All that a plug-in needs. The shared factories are in `graphrt.backend.function_helpers`."""

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.attributes import Above, AtLeast, AtMost, Length
from graphrt.backend.api import API_VERSION, Backend, Blame, Buffer, Context, Factory, Function, Run
from graphrt.backend.channels_last import ChannelsLast
from graphrt.backend.device import DeviceBuffer, DeviceFunction, DeviceRun, MemorySpace, Queue
from graphrt.backend.epilogues import ActivatedGemm, fuse_epilogues
from graphrt.backend.layout import to_channels_last
from graphrt.backend.numpy_function import NumpyFunction, from_numpy
from graphrt.passes.regions import Region, merge_regions, subgraph
from graphrt.passes.rewrite import rewrite
from graphrt.tensor import expect

__all__ = [
    "API_VERSION",
    "Above",
    "ActivatedGemm",
    "AtLeast",
    "AtMost",
    "Backend",
    "Blame",
    "Buffer",
    "ChannelsLast",
    "Context",
    "DeviceBuffer",
    "DeviceFunction",
    "DeviceRun",
    "Factory",
    "Function",
    "Length",
    "MemorySpace",
    "NumpyFunction",
    "Queue",
    "Region",
    "Run",
    "divide_round_up",
    "expect",
    "from_numpy",
    "fuse_epilogues",
    "merge_regions",
    "rewrite",
    "round_up",
    "subgraph",
    "to_channels_last",
]
