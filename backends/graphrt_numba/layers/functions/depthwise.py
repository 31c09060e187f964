"""Depthwise convolution, in which each channel has one filter of its own."""

from graphrt.backend.params.elementwise import Activation
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt_numba.common.functions.strided import View, copy, fill
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions.packing import packed_bias
from graphrt_numba.layers.functions.pooling import work_of_rows
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.channelwise import Mode, Sliding, slide
from graphrt_numba.layers.kernels.depthwise import depthwise, unrolled
from graphrt_numba.layers.methods import choose_depthwise_pixels
from graphrt_numba.native.kernel import Call
from graphrt_numba.simd import LANES


def add_depthwise(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    layer = depthwise_layer(f, conv, epilogue.activation)
    f.add(convolve_rows(layer, y, x, rows=range(conv.images * conv.down.out)))


def add_any_window(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    layer = depthwise_layer(f, conv, epilogue.activation)
    work = work_of_rows(layer, conv.images * conv.down.out, Mode.CONVOLVE)
    f.add(slide(work, Mode.CONVOLVE, y, x, layer))


def depthwise_layer(
    f: NativeFunction, conv: ConvolutionParams, activation: Activation, *, weights: str = "weights", bias: str = "bias"
) -> Sliding:
    """Packs the inputs of these names, with the channels last."""
    count = conv.area * conv.channels + LANES  # The last channels are read as a whole vector.

    def pack(source: Place, target: Place) -> list[Call]:
        by_tap = View(target, (conv.channels, 1))
        by_channel = View(source, (1, conv.area))
        return [fill(target, count), copy((conv.area, conv.channels), by_tap, by_channel)]

    return Sliding(
        down=conv.down,
        across=conv.across,
        channels=conv.channels,
        weights=f.prepared(weights, "by tap", count, pack),
        bias=packed_bias(f, bias, filters=conv.channels),
        padding_counts=False,
        activation=activation,
    )


def convolve_rows(layer: Sliding, y: Place, x: Place, rows: range) -> Call:
    """Some output rows, counted through the batch. The first is written at `y`."""
    return depthwise(
        work_of_rows(layer, len(rows), Mode.CONVOLVE),
        tile=unrolled(choose_depthwise_pixels(layer.across)),
        taps=unrolled(layer.across.kernel),
        stride=unrolled(layer.across.stride),
        y=y,
        x=x,
        layer=layer,
        first_row=rows.start,
    )
