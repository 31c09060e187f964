"""Maps that are pieces of others. `layers/pieces.py` explains those."""

import math
from itertools import accumulate
from typing import cast

import numpy as np

from graphrt import Node
from graphrt.arithmetic import divide_round_up
from graphrt.backend import Context, Factory
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.layers.kernels.pieces import BLOCK_PIXELS, copy_pieces
from graphrt_numba.layers.pieces import CHANNEL_AXIS, Join
from graphrt_numba.native.kernel import Work

_FLOATS_PER_CYCLE = 3


def _join(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    pieces = cast(Join, node.op).pieces
    *map_sizes, channels = node.outputs[0].sizes
    pixels = math.prod(map_sizes)
    targets = [0, *accumulate(piece.channels for piece in pieces)]
    for source, x in enumerate(node.operands):
        rows = [(target, *piece[1:]) for target, piece in zip(targets, pieces) if piece.source == source]
        floats = pixels * sum(length for _, _, length in rows)
        call = copy_pieces(
            Work(items=divide_round_up(pixels, BLOCK_PIXELS), cycles=floats / _FLOATS_PER_CYCLE),
            y=f.output(),
            y_channels=channels,
            x=f.input(source),
            x_channels=x.sizes[CHANNEL_AXIS],
            pixels=pixels,
            pieces=table(rows, np.int64),
            count=len(rows),
        )
        f.add(call)
    return f


FUNCTIONS = {Join: Factory(_join)}
