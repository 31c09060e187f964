"""Maximum and average pooling of NHWC maps."""

from graphrt.arithmetic import divide_round_up
from graphrt.backend.params.elementwise import Activation
from graphrt.backend.params.sliding import PoolingParams
from graphrt.ops.convolution import SlidingAxis
from graphrt_numba.function import NOWHERE, Place
from graphrt_numba.layers.kernels.channelwise import Mode, Sliding, slide
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.simd import LANES


def pooling_call(pool: PoolingParams, y: Place, x: Place) -> Call:
    layer = pooling_layer(pool.down, pool.across, pool.channels, padding_counts=pool.padding_counts)
    mode = Mode.MAXIMUM if pool.takes_max else Mode.MEAN
    return slide(work_of_rows(layer, pool.images * pool.down.out, mode), mode, y, x, layer)


def pooling_layer(down: SlidingAxis, across: SlidingAxis, channels: int, *, padding_counts: bool) -> Sliding:
    return Sliding(
        down, across, channels, weights=NOWHERE, bias=NOWHERE, padding_counts=padding_counts, activation=Activation()
    )


def work_of_rows(layer: Sliding, rows: int, mode: Mode) -> Work:
    """Of so many output rows of a layer that keeps its channels apart."""
    taps = layer.down.kernel * layer.across.kernel
    pixels = rows * layer.across.out
    vectors = pixels * divide_round_up(layer.channels, LANES)
    flops = 2 * pixels * layer.channels * taps if mode is Mode.CONVOLVE else 0
    return Work(items=rows, cycles=vectors * (taps + 2), flops=flops)
