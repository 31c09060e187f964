"""The private layers that this backend's passes put in, and those passes."""

from collections.abc import Sequence
from functools import partial

from graphrt import Op
from graphrt.backend import ActivatedGemm, ChannelsLast, Factory, fuse_epilogues, to_channels_last
from graphrt_opencl.layers.convolution import CONVOLUTION
from graphrt_opencl.layers.matrices import GEMM
from graphrt_opencl.layers.pooling import POOLING


class OpenCLLayer(ChannelsLast, private=True):
    pass


class OpenCLGemm(ActivatedGemm, private=True):
    pass


FUNCTIONS: dict[type[Op], Factory | Sequence[Factory]] = {OpenCLLayer: [CONVOLUTION, POOLING], OpenCLGemm: GEMM}
PASSES = (
    partial(to_channels_last, kind=OpenCLLayer),
    partial(fuse_epilogues, kind=OpenCLLayer, gemm_kind=OpenCLGemm),
)
