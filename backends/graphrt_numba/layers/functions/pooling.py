"""Maximum and average pooling of NHWC maps."""

from graphrt.arithmetic import divide_round_up
from graphrt.backend.params.elementwise import Activation
from graphrt.backend.params.sliding import PoolingParams, whole_axis
from graphrt.ops.convolution import SlidingAxis
from graphrt_numba.function import NOWHERE, NativeFunction, Place
from graphrt_numba.layers.functions.columns import Split, as_columns
from graphrt_numba.layers.kernels.channelwise import Mode, Sliding, slide
from graphrt_numba.layers.kernels.reductions import Reduction, reduce
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.simd import LANES

_FEWEST_FLOATS_BY_ROWS = 20_000
_LONGEST_PLAIN_SUM = 4_096
"""`slide` adds its values one by one, and would lose digits beyond this."""


def add_pooling(f: NativeFunction, pool: PoolingParams, y: Place, x: Place) -> None:
    is_global = pool.down == whole_axis(pool.down.size) and pool.across == whole_axis(pool.across.size)
    if not is_global or pool.down.size * pool.across.size * pool.channels < _FEWEST_FLOATS_BY_ROWS:
        f.add(pooling_call(pool, y, x))
        return
    if not pool.takes_max and max(pool.down.size, pool.across.size) > _LONGEST_PLAIN_SUM:
        work, columns = as_columns(Split(pool.images, pool.down.size * pool.across.size, pool.channels))
        f.add(reduce(work, y, x, columns, Reduction.MEAN))
        return
    # One window would be one work item, which passes over the whole map for each vector of channels. So each row is
    # pooled first, by the thread that probably wrote it.
    rows = f.scratch(pool.images * pool.down.size * pool.channels)
    each_row = pool._replace(images=pool.images * pool.down.size, down=whole_axis(1))
    f.add(pooling_call(each_row, rows, x), pooling_call(pool._replace(across=whole_axis(1)), y, rows))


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
