"""Depthwise convolution, in which each channel has one filter of its own."""

from graphrt.arithmetic import round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt_numba.common.functions.strided import View, copy, dense, fill
from graphrt_numba.common.kernels.scratch import Scratch
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions.packing import packed_bias
from graphrt_numba.layers.functions.pooling import work_of_rows
from graphrt_numba.layers.kernels import depthwise
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.channelwise import Mode, Sliding, slide
from graphrt_numba.layers.kernels.depthwise import unrolled
from graphrt_numba.layers.kernels.depthwise_staged import Ring, five_wide, seven_wide
from graphrt_numba.layers.methods import choose_depthwise_tile, choose_staged_tile
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.simd import LANES, TileShape


def add_depthwise(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    f.add(depthwise_call(f, conv, y, x))


def add_staged(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    f.add(staged_call(f, conv, y, x))


def add_any_window(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    layer = _layer(f, conv, _weights_by_tap(f, conv))
    f.add(slide(_work(conv, layer), Mode.CONVOLVE, y, x, layer))


def depthwise_call(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place) -> Call:
    tile = choose_depthwise_tile(conv)
    layer = _layer(f, conv, _weights_by_panel(f, conv, tile.width))
    kernel = depthwise.wide if tile == depthwise.WIDE_TILE else depthwise.narrow
    taps = TileShape(conv.across.kernel, tile.vectors)
    return kernel(_work(conv, layer), tile, taps, unrolled(conv.across.stride), y, x, layer)


def staged_call(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, kept_in: Scratch | None = None) -> Call:
    """With `kept_in`, whose ints are used, each thread's staged rows serve its next window too."""
    across = conv.across
    layer = _layer(f, conv, _weights_by_panel(f, conv, LANES))
    work = _work(conv, layer)
    # With an odd number of pixels, the panels start in different parts of the cache.
    pixels = max(across.reach, across.pad_before + across.size) | 1
    row_floats = pixels * round_up(conv.channels, LANES)
    scratch = f.per_thread(work, ints=1, floats=conv.down.kernel * row_floats)
    if kept_in:
        scratch = scratch._replace(ints=kept_in.ints, ints_per_thread=kept_in.ints_per_thread)
    ring = Ring(scratch, pixels, row_floats, is_kept=kept_in is not None)
    tile = choose_staged_tile(conv)
    kernel = five_wide if across.kernel == 5 else seven_wide
    return kernel(work, tile, unrolled(across.kernel), unrolled(across.stride), y, x, layer, ring)


def _work(conv: ConvolutionParams, layer: Sliding) -> Work:
    return work_of_rows(layer, conv.images * conv.down.out, Mode.CONVOLVE)


def _layer(f: NativeFunction, conv: ConvolutionParams, weights: Place) -> Sliding:
    bias = packed_bias(f, "bias", filters=conv.channels)
    return Sliding(
        conv.down, conv.across, conv.channels, weights, bias, padding_counts=False, activation=conv.activation
    )


def _weights_by_tap(f: NativeFunction, conv: ConvolutionParams) -> Place:
    count = conv.area * conv.channels + LANES  # The last channels are read as a whole vector.

    def pack(source: Place, target: Place) -> list[Call]:
        by_tap = View(target, (conv.channels, 1))
        by_channel = View(source, (1, conv.area))
        return [fill(target, count), copy((conv.area, conv.channels), by_tap, by_channel)]

    return f.prepared("weights", "by tap", count, pack)


def _weights_by_panel(f: NativeFunction, conv: ConvolutionParams, width: int) -> Place:
    """[panel, tap, channel]. The last panel has the last `width` channels."""
    whole_panels, channels_left = divmod(conv.channels, width)

    def copy_panels(target: Place, source: Place, count: int) -> Call:
        shape = (count, conv.area, width)
        return copy(shape, dense(target, shape), View(source, (width * conv.area, 1, conv.area)))

    def pack(source: Place, target: Place) -> list[Call]:
        whole = copy_panels(target, source, whole_panels)
        if not channels_left:
            return [whole]
        last = copy_panels(target + whole_panels * width * conv.area, source + (conv.channels - width) * conv.area, 1)
        return [whole, last]

    return f.prepared("weights", ("by panel", width), round_up(conv.channels, width) * conv.area, pack)
