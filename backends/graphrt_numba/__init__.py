"""The Numba backend: vector kernels, run by a native walk on a pool of threads."""

from graphrt.backend import Backend
from graphrt_numba.function import chain
from graphrt_numba.functions import boxes, elementwise, matrices, normalization, rois, shapes, sliding, suppression
from graphrt_numba.passes import fuse_epilogues, to_channels_last

backend = Backend(
    "numba",
    functions={
        op: factory
        for family in (boxes, elementwise, matrices, normalization, rois, shapes, sliding, suppression)
        for op, factory in family.FUNCTIONS.items()
    },
    passes=(to_channels_last, fuse_epilogues),
    chain=chain,
)
