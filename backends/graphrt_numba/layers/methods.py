"""How each convolution runs, and why. The passes and the functions ask here, and only carry out the answer.

While the graph is rewritten, in this order:

    choose_input_layout   NHWC, or one of two forms for a network's first layer
    convolves_early       whether it meets an upsampled part of its input while that is still small
    can_read_pieces       whether the Split, Concat or shuffle before it can go without copying
    chains.py             whether it takes turns with the layers before it, on bands of rows

Then, for each node that is left:

    choose_method         the kernel
    choose_tile           the shape of the sums that the kernel keeps in registers

These two ignore the threads and the batch, so that a layer adds up its products in the same order for all.
A new kernel is a member of `Method`, a branch in `choose_method`, and an entry in `functions/sliding.py`.
"""

from collections.abc import Mapping
from enum import Enum, auto

from graphrt import Node, Op, Tensor, ops
from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.sliding import ConvolutionParams, describe_convolution
from graphrt.passes.dequantized import Dequantized
from graphrt.passes.nodes import required_input
from graphrt_numba.layers.fused import ChannelsLast, ConvOfPieces, is_depthwise
from graphrt_numba.layers.kernels import depthwise, depthwise_staged
from graphrt_numba.layers.kernels.conv import TILE_COSTS
from graphrt_numba.layers.kernels.winograd import SHORT_ROWS
from graphrt_numba.layers.kernels.winograd_transforms import CACHE_LINE_FLOATS, SIDE
from graphrt_numba.layers.pieces import CHANNEL_AXIS, Join
from graphrt_numba.simd import LANES, TileShape

_WINOGRAD_FEWEST_CHANNELS = {1: 8, 2: 16}
"""This and the next are by the stride. At stride 2 it saves less, and so can afford less."""
_WINOGRAD_LEAST_USE = {1: 0.5, 2: 0.8}
_WINOGRAD_FEWEST_SQUARES = 9
_WINOGRAD_LEAST_WORK = 2_500
"""Squares times channels times filters."""

_SPREADING_CHANNELS_PER_PIXEL = 5
"""With more input channels than this for each pixel of a row, half an empty tile costs more than the copy."""

_CROWDED_CHANNELS = 128
"""With a multiple of this, one channel's floats of all pixels fall into an eighth of a cache's sets at most."""
_WIDE_DEPTHWISE_COST = 0.9

_SHORTEST_MEAN_PIECE = 4
"""In channels."""

_STEPS_FOR_UPSAMPLED_SUMS = 2 * LANES
"""Writing a sum to an upsampled map and reading it back takes as long as so many multiply-adds for it."""


class Method(Enum):
    """Which kernel computes a convolution."""

    TILES = auto()
    """A matrix product of patches and filters. It can do any Conv."""
    ROUNDED = auto()
    """The same on 8-bit integers, for a Conv that rounds its input."""
    PHASES = auto()
    """A ConvTranspose, as several such products."""
    SPREADING = auto()
    """A ConvTranspose whose windows do not overlap, as one such product."""
    FEW_FILTERS = auto()
    """Dot products, with the lanes along the input channels."""
    WINOGRAD = auto()
    """A 3x3 at stride 1 or 2, as smaller products between two transforms."""
    DEPTHWISE = auto()
    """Each channel on its own, with the window's width compiled in."""
    DEPTHWISE_STAGED = auto()
    """The same, from a copy of the rows that suits the cache better."""
    DEPTHWISE_ANY_WINDOW = auto()
    """The same for any window, by the kernel that also pools."""


def choose_method(conv: ConvolutionParams, op: Op) -> Method:
    """`op` is the node's, which is a `ChannelsLast` if it went through this backend's passes."""
    is_optimized = isinstance(op, ChannelsLast)
    if isinstance(op, ChannelsLast) and op.rounding:
        return Method.ROUNDED
    if conv.is_transposed:
        # Putting zeros between the inputs instead would spend most multiplications on those.
        return Method.SPREADING if _suits_spreading(conv) else Method.PHASES
    if conv.is_depthwise:
        # A tile's columns are the filters of one group, and here a group has only one.
        if _suits_staged_depthwise(conv):
            return Method.DEPTHWISE_STAGED
        return Method.DEPTHWISE if _fits_depthwise_kernel(conv) else Method.DEPTHWISE_ANY_WINDOW
    if isinstance(op, ConvOfPieces):
        # Only the tile kernel is set up to read several maps.
        return Method.TILES
    # It rounds differently, which `optimize=False` rules out.
    if is_optimized and _suits_winograd(conv):
        return Method.WINOGRAD
    if _has_few_filters(conv):
        return Method.FEW_FILTERS
    return Method.TILES


def has_adjacent_taps(conv: ConvolutionParams) -> bool:
    """Whether the floats under a row of a filter follow one another in memory."""
    return not conv.planar_input and conv.groups == 1 and conv.across.dilation == 1


def run_of(conv: ConvolutionParams) -> int:
    """How many adjacent floats a filter reads at a time."""
    if conv.planar_input:
        return 1
    return conv.across.kernel * conv.depth if has_adjacent_taps(conv) else conv.depth


def _fits_depthwise_kernel(conv: ConvolutionParams) -> bool:
    across = conv.across
    is_compiled = across.kernel in depthwise.WIDTHS and across.stride in depthwise.STRIDES and across.dilation == 1
    # The kernel looks for padding only in the outer half of a window.
    overhang = max(across.pad_before, across.reach - across.pad_before - across.size)
    # It has no partial tiles, and no partial vectors.
    fills_a_tile = across.out >= min(depthwise.TILE_COSTS).rows and conv.channels >= LANES
    return is_compiled and overhang <= across.kernel // 2 and fills_a_tile


def _suits_staged_depthwise(conv: ConvolutionParams) -> bool:
    across = conv.across
    is_compiled = across.kernel in depthwise_staged.TILES and across.stride in depthwise.STRIDES
    is_dilated = conv.down.dilation > 1 or across.dilation > 1
    if not is_compiled or is_dilated or conv.down.kernel > depthwise_staged.MOST_HEIGHT:
        return False
    if min(across.size, across.out) < depthwise_staged.SHORT_TILE.rows or conv.channels < LANES:
        return False  # It has no partial tiles, and no partial vectors.
    # The copy costs a tenth of a 5x5 layer, which is more than it gains where the pixels spread over the cache.
    return conv.channels % _CROWDED_CHANNELS == 0 or not _fits_depthwise_kernel(conv)


def has_window(conv: ConvolutionParams, size: int, stride: int) -> bool:
    return all(
        axis.kernel == size and axis.stride == stride and axis.dilation == 1 for axis in (conv.down, conv.across)
    )


def _suits_winograd(conv: ConvolutionParams) -> bool:
    """It needs 25% of the multiplications at stride 1, and 56% at stride 2, but its transforms have a price."""
    if conv.weights.value is None:
        return False  # They are transformed once, when the plan is made.
    stride = conv.down.stride
    if conv.planar_input or conv.groups > 1 or stride > 2 or not has_window(conv, size=3, stride=stride):
        return False
    if min(conv.depth, conv.filters) < _WINOGRAD_FEWEST_CHANNELS[stride]:
        return False  # The transforms grow with the sum of the two, and the saving with their product.
    if conv.across.size * conv.channels < LANES:
        return False  # Its kernel reads a row in whole vectors.
    squares = divide_round_up(conv.down.out, SIDE) * divide_round_up(conv.across.out, SIDE)
    if squares < _WINOGRAD_FEWEST_SQUARES:
        return False  # The weights are four times as large, and too little would be done for reading them.
    if squares * conv.depth * conv.filters < _WINOGRAD_LEAST_WORK:
        return False  # Starting its many short loops would cost what it saves.
    # Squares at the edges overhang the map, and the last tile the squares. Enough of what is computed must be of use.
    computed_pixels = round_up(squares, SHORT_ROWS) * SIDE**2
    return conv.down.out * conv.across.out >= _WINOGRAD_LEAST_USE[stride] * computed_pixels


def _suits_spreading(conv: ConvolutionParams) -> bool:
    """It saves the copy that interleaves the phases, but the last tile of each row may be nearly empty."""
    if conv.weights.value is None or conv.groups > 1:
        return False
    for axis in (conv.down, conv.across):
        is_tiled = axis.kernel == axis.stride and axis.dilation == 1 and axis.pad_before == 0
        if not is_tiled or axis.out != axis.size * axis.stride:
            return False
    return 0 < conv.depth <= _SPREADING_CHANNELS_PER_PIXEL * conv.across.size


def _has_few_filters(conv: ConvolutionParams) -> bool:
    wastes_half_a_tile = 2 * conv.filters <= LANES
    # That kernel knows no groups, partial vectors or residual.
    return wastes_half_a_tile and conv.groups == 1 and run_of(conv) % LANES == 0 and not conv.has_residual


def choose_tile(filters: int, costs: Mapping[TileShape, float] = TILE_COSTS) -> TileShape:
    """By the filters alone, so that every input size shares one packing and gives the same sums.

    A tile is whole vectors wide. So with AVX-512's 16 lanes, a layer of 8 or 24 filters leaves part of one empty.
    """

    def cost(tile: TileShape) -> float:
        return round_up(filters, tile.width) * costs[tile]

    return min(costs, key=cost)


def choose_depthwise_tile(conv: ConvolutionParams) -> TileShape:
    """Its rows are adjacent pixels. A sum is the same in any."""
    costs = dict(depthwise.TILE_COSTS)
    wide = depthwise.WIDE_TILE
    # The wide tile uses more of each cache line while it is there.
    is_half_a_line = LANES < CACHE_LINE_FLOATS
    has_whole_panels = conv.channels % wide.width == 0
    if is_half_a_line and has_whole_panels and conv.across.kernel == depthwise.WIDE_TAPS.rows:
        costs[wide] = _WIDE_DEPTHWISE_COST
    return _cheapest_for_row(costs, conv.across.out)


def choose_staged_tile(conv: ConvolutionParams) -> TileShape:
    return _cheapest_for_row(dict.fromkeys(depthwise_staged.TILES[conv.across.kernel], 1.0), conv.across.out)


def _cheapest_for_row(costs: Mapping[TileShape, float], pixels: int) -> TileShape:
    """The last tile is done whole."""
    fitting = [tile for tile in costs if tile.rows <= pixels]
    return min(fitting, key=lambda tile: round_up(pixels, tile.rows) * costs[tile])


class InputLayout(Enum):
    """The form in which a Conv reads its input. Its output is always NHWC."""

    CHANNELS_LAST = auto()
    PLANAR = auto()
    """NCHW, as it came."""
    CELLS = auto()
    """NHWC at half the size: each cell of 2x2 pixels is one pixel, with four times the channels."""


def choose_input_layout(op: ops.Conv, x: Tensor, weights: Tensor, *, is_channels_last_at_hand: bool) -> InputLayout:
    """`x` is NCHW."""
    if is_channels_last_at_hand:
        return InputLayout.CHANNELS_LAST  # It costs nothing.
    if is_depthwise(op, weights):
        return InputLayout.CHANNELS_LAST  # Its kernels have channels in the lanes.
    if x.node and isinstance(x.node.op, ops.DequantizeLinear) and isinstance(weights, Dequantized):
        return InputLayout.CHANNELS_LAST  # The integer kernel takes nothing else, and bytes are quick to transpose.
    if x.is_static and weights.value is not None and _suits_cells(describe_convolution(op, x, weights)):
        return InputLayout.CELLS
    channels = x.shape[1]
    if isinstance(channels, int) and channels < LANES:
        return InputLayout.PLANAR  # A picture's few planes are slow to transpose, and would give only short runs.
    return InputLayout.CHANNELS_LAST


def _suits_cells(conv: ConvolutionParams) -> bool:
    """YOLO's first layer, 6x6 at stride 2, is 3x3 at stride 1 on cells. There it has channels enough for Winograd."""
    if conv.groups > 1 or not has_window(conv, size=6, stride=2):
        return False
    lengths = [length for axis in (conv.down, conv.across) for length in (axis.size, axis.pad_before, axis.pad_after)]
    is_whole_cells = all(length % 2 == 0 for length in lengths)
    return is_whole_cells and 4 * conv.channels >= _WINOGRAD_FEWEST_CHANNELS[1]


def is_pointwise(node: Node) -> bool:
    """Whether it is an NHWC Conv whose patches are just the input's pixels."""
    if not isinstance(node.op, ChannelsLast) or node.op.planar_input:
        return False
    op = node.op.layer
    if not isinstance(op, ops.Conv) or op.group > 1 or any(op.pads) or max(op.strides, default=1) > 1:
        return False
    return required_input(node, "weights").shape[2:] == (1, 1)


def can_read_pieces(node: Node) -> bool:
    """Whether the node can take the pieces of the Join before it where they lie, with each as one tap.

    A larger window would have each piece at each of its taps, and its other kernels take only whole maps.
    """
    join = node.operands[0].node if node.operands else None
    if not (join and isinstance(join.op, Join) and is_pointwise(node)):
        return False
    # Every panel of filters pays for starting each piece, where a copy would pay once.
    mean_piece = join.outputs[0].sizes[CHANNEL_AXIS] / len(join.op.pieces)
    filters = node.outputs[0].room[CHANNEL_AXIS]
    return mean_piece >= max(_SHORTEST_MEAN_PIECE, filters / (2 * LANES))


def convolves_early(channels: int, growth: float) -> bool:
    """Whether a 1x1 Conv meets so many channels before they get `growth` times the pixels."""
    saved_steps = channels * (1 - 1 / growth)
    return saved_steps >= _STEPS_FOR_UPSAMPLED_SUMS
