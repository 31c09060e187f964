"""Conv and ConvTranspose, with the bias, a residual and an activation done by the same kernel."""

from graphrt import Node, Op
from graphrt.backend import Context, DeviceBuffer, Factory, divide_round_up
from graphrt.backend.function_helpers import create_convolution
from graphrt.backend.params.sliding import CONVOLUTION_OPS, ConvolutionParams
from graphrt_opencl.function import Inputs, in_turn
from graphrt_opencl.layers.packing import PackedWeights, Steps, Unpacked
from graphrt_opencl.layers.product import CONVOLVE, Axis, Operands, Product, TiledProduct
from graphrt_opencl.layers.tuning import DEPTHWISE_PIXELS, width_dividing
from graphrt_opencl.layers.windows import SlidingFunction, windows_struct
from graphrt_opencl.operands import only_float32
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue, Launch
from graphrt_opencl.structs import as_struct

_CONVOLVE_DEPTHWISE = Kernel("depthwise.cl", "convolve_depthwise")
_RESIDUAL = 3


class _Convolution(SlidingFunction):
    def __init__(self, p: ConvolutionParams, node: Node, context: Context) -> None:
        super().__init__(p, p.planar_output, node, context)
        pixels = p.down.size * p.across.size if p.is_transposed else p.down.out * p.across.out
        self.flops = 2 * p.images * pixels * p.area * p.channels * p.filters
        self.in_place = (_RESIDUAL,) if p.has_residual else ()


def _operands(inputs: Inputs, y: DeviceBuffer) -> Operands:
    x, _, bias, residual, *_ = *inputs, None, None
    return Operands(x, bias, residual, y)


class Tiled(_Convolution):
    kernel = CONVOLVE.name

    def __init__(self, p: ConvolutionParams, node: Node, context: Context) -> None:
        super().__init__(p, node, context)
        down, across = _spreading_axes(p) if p.is_transposed else _sliding_axes(p)
        product = Product(
            p.images,
            p.groups,
            p.depth,
            p.filters,
            x_pixel_stride=p.channels,
            x_group_stride=p.depth,
            y_pixel_stride=p.groups * p.filters,
            y_group_stride=p.filters,
            down=down,
            across=across,
        )
        weights = Unpacked(
            group=Steps(p.groups, p.filters * p.depth * p.area),
            filter=Steps(p.filters, p.area if p.is_transposed else p.depth * p.area),
            tap=Steps(p.area, 1),
            depth=Steps(p.depth, p.filters * p.area if p.is_transposed else p.area),
        )
        self._product = TiledProduct(self, product, weights, p.activation)

    def prepare(self, inputs: Inputs, y: DeviceBuffer, scratch: DeviceBuffer, queue: CommandQueue) -> Launch:
        return self._product.prepare(_operands(inputs, y), inputs, scratch, queue)


def _sliding_axes(p: ConvolutionParams) -> list[Axis]:
    return [
        Axis(
            axis.size,
            axis.out,
            positions=axis.out,
            stride=axis.stride,
            taps=axis.kernel,
            first_tap=-axis.pad_before,
            tap_step=axis.dilation,
        )
        for axis in (p.down, p.across)
    ]


def _spreading_axes(p: ConvolutionParams) -> list[Axis]:
    """Input i and tap k add to output `i * stride + k * dilation - pad_before`. This is that, solved for i."""
    return [
        Axis(
            axis.size,
            axis.out,
            positions=divide_round_up(axis.out, axis.stride),
            phases=min(axis.stride, axis.out),
            spacing=axis.stride,
            taps=axis.kernel,
            first_tap=axis.pad_before,
            tap_step=-axis.dilation,
        )
        for axis in (p.down, p.across)
    ]


class Depthwise(_Convolution):
    kernel = _CONVOLVE_DEPTHWISE.name

    def __init__(self, p: ConvolutionParams, node: Node, context: Context) -> None:
        super().__init__(p, node, context)
        self._params = p
        self._width = width_dividing(self.device, p.channels)
        weights = Unpacked(group=Steps(1, 0), filter=Steps(p.channels, p.area), tap=Steps(p.area, 1), depth=Steps(1, 0))
        self._weights = PackedWeights(self, weights, self._width)

    def prepare(self, inputs: Inputs, y: DeviceBuffer, scratch: DeviceBuffer, queue: CommandQueue) -> Launch:
        p = self._params
        x, bias, residual, y = _operands(inputs, y)
        weights, packing = self._weights.prepare(inputs, scratch, queue)
        kernel = _CONVOLVE_DEPTHWISE.defining(WIDTH=self._width, PIXELS=DEPTHWISE_PIXELS)
        tiles = p.images * p.down.out * divide_round_up(p.across.out, DEPTHWISE_PIXELS)
        items = tiles * (p.channels // self._width)
        arguments = x, weights, bias, residual, y, windows_struct(p), as_struct(p.activation)
        return in_turn(*packing, queue.prepare(kernel, [items], [self.group_size()], *arguments))


def _convolution(p: ConvolutionParams, node: Node, context: Context) -> SlidingFunction:
    # A tile's vectors hold the filters of one group, and a depthwise group has only one.
    return Depthwise(p, node, context) if p.is_depthwise else Tiled(p, node, context)


CONVOLUTION = create_convolution(_convolution, only_float32)
FUNCTIONS: dict[type[Op], Factory] = dict.fromkeys(CONVOLUTION_OPS, CONVOLUTION)
