"""Maximum and average pooling of levels."""

import math
from typing import cast

from graphrt import Node, Op, ops
from graphrt.backend import Context, Factory
from graphrt.backend.channels_last import as_planar
from graphrt.backend.params.sliding import describe_pooling
from graphrt_numba.common.wrapper import Wrapper
from graphrt_numba.function import NOWHERE, NativeFunction, table
from graphrt_numba.integer_simd import VECTOR_BYTES
from graphrt_numba.layers.functions.patches import padded_size
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.functions.ends import operand, output_of
from graphrt_numba.quantized.fused import LargestBytes, QuantizedMean
from graphrt_numba.quantized.kernels.output import SLACK
from graphrt_numba.quantized.kernels.pooling import Pool, largest_levels, mean_levels
from graphrt_numba.simd import LANES


def _describe(node: Node, per_vector: int) -> tuple[Work, Pool]:
    pool = describe_pooling(cast(Wrapper, node.op).layer, as_planar(node.operands[0]))
    down = pool.down
    across = pool.across
    rows = pool.images * down.out if math.prod(node.outputs[0].sizes) else 0
    vectors = rows * across.size * pool.channels / per_vector
    return Work(rows, cycles=2 * vectors * (down.kernel + across.kernel)), Pool(down, across, pool.channels)


def _largest(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    work, layer = _describe(node, VECTOR_BYTES)
    line_bytes = padded_size(layer.across) * layer.channels
    scratch = f.per_thread(work, ints=0, floats=line_bytes // 4 + 2 * LANES)
    f.add(largest_levels(work, f.output(), operand(node.operands[0], f.input("x"), NOWHERE), layer, scratch))
    return f


def _mean(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    op = cast(QuantizedMean, node.op)
    work, layer = _describe(node, LANES)
    y, (divisor,) = output_of(f)
    x = operand(node.operands[0], f.input("x"), table([op.x_grid.zero_point]))
    padding_counts = isinstance(op.layer, ops.AveragePool) and op.layer.count_include_pad
    floats = (layer.across.size + layer.across.out) * layer.channels + LANES + SLACK
    scratch = f.per_thread(work, ints=0, floats=floats)
    f.add(mean_levels(work, y, x, layer, padding_counts, op.x_grid.scales[0] / divisor, scratch))
    return f


FUNCTIONS: dict[type[Op], Factory] = {LargestBytes: Factory(_largest), QuantizedMean: Factory(_mean)}
