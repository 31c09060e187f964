"""The Numba backend: vector kernels, run by a native walk on a pool of threads.

To give it an op, write a kernel in a `kernels` folder, and list a factory for the op in the `FUNCTIONS` table of a
module in the `functions` folder beside it. Both are found from there. `simd.py` has the language of kernels, and
`function.py` shows a factory.
"""

from functools import partial

from graphrt import ops
from graphrt.backend import Backend, fuse_epilogues, to_channels_last
from graphrt.backend.layer_helpers import create_if, create_loop
from graphrt_numba.detection.fusion import fuse_suppression, post_process_bytes
from graphrt_numba.detection.head_inputs import separate_head_inputs
from graphrt_numba.detection.passing_cells import convolve_at_passing_cells
from graphrt_numba.discovery import all_functions
from graphrt_numba.function import chain
from graphrt_numba.layers.chains import chain_layers
from graphrt_numba.layers.channel_order import join_channels
from graphrt_numba.layers.fused import ActivatedGemm, ChannelsLast
from graphrt_numba.layers.fusion import read_pieces
from graphrt_numba.layers.layout import own_layouts
from graphrt_numba.layers.merging import merge_convolutions
from graphrt_numba.layers.splitting import split_max_pools
from graphrt_numba.layers.transformers import fuse_transformer_layers
from graphrt_numba.layers.transposes import merge_transposes
from graphrt_numba.layers.upsampling import convolve_before_upsampling
from graphrt_numba.quantized.bytes_between import keep_in_bytes
from graphrt_numba.quantized.fusion import fuse_quantized
from graphrt_numba.quantized.methods import remark_on
from graphrt_numba.quantized.rounding import round_in_convolutions
from graphrt_numba.warm_up import warm_up

backend = Backend(
    "numba",
    functions=all_functions({ops.If: create_if(), ops.Loop: create_loop()}),
    passes=(
        round_in_convolutions,
        partial(to_channels_last, kind=ChannelsLast, own_rule=own_layouts),
        separate_head_inputs,
        keep_in_bytes,
        merge_convolutions,
        fuse_quantized,
        post_process_bytes,
        split_max_pools,
        join_channels,
        convolve_before_upsampling,
        partial(fuse_epilogues, kind=ChannelsLast, gemm_kind=ActivatedGemm),
        convolve_at_passing_cells,
        read_pieces,
        chain_layers,
        fuse_transformer_layers,
        merge_transposes,
        fuse_suppression,
    ),
    remark=remark_on,
    chain=chain,
    warm_up=warm_up,
    api_version=2,
)
