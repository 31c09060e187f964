"""Builds the calls of a chain's layers, and the tables by which `kernels/chain.py` makes them take turns."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from graphrt import Node
from graphrt.arithmetic import divide_round_up
from graphrt.backend import Buffer, Context, Factory
from graphrt.backend.params.sliding import convolution_params, pooling_params
from graphrt.memory.planner import aligned
from graphrt.tensor import FLOAT, Array
from graphrt_numba.common.kernels.scratch import Scratch
from graphrt_numba.function import NOWHERE, NativeFunction, Operand, Place, table
from graphrt_numba.layers.chains import Layer, choose_band_rows, choose_strips, has_rows_for_all, layers_of
from graphrt_numba.layers.functions.depthwise import depthwise_call, staged_call
from graphrt_numba.layers.functions.packing import packed_filters
from graphrt_numba.layers.functions.patches import MOST_TILE_ROWS, conv_patches
from graphrt_numba.layers.functions.pooling import pooling_call
from graphrt_numba.layers.functions.product import layer_epilogue, multiply, multiply_into
from graphrt_numba.layers.fused import Chain, ChannelsLast
from graphrt_numba.layers.kernels import chain
from graphrt_numba.layers.kernels.conv import Targets
from graphrt_numba.layers.methods import Method
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.quantized.functions.rounded import multiply_rounded
from graphrt_numba.simd import LANES

_ADDRESSES = "addresses"
_SPARE_PER_SHARED_ROW = 2
"""Room for several bands, so that the shared rows need not move for each."""


class _LayerFunction(NativeFunction):
    """Lets the code for a node of its own build one layer of a chain. Whatever that adds runs before the chain."""

    def __init__(self, whole: NativeFunction, layer: Layer, positions: Sequence[int | None], is_last: bool) -> None:
        super().__init__(layer.node, whole.context)
        self.layer = layer
        self._whole = whole
        self._fillings = whole._fillings
        self._positions = positions
        self._is_last = is_last

    def input(self, operand: Operand) -> Place:
        return NOWHERE if self.input_tensor(operand) is None else self._whole.input(self._position_in_whole(operand))

    def may_overwrite(self, *operands: Operand) -> None:
        if self._is_last:
            self._whole.may_overwrite(*map(self._position_in_whole, operands))

    def scratch(self, count: int, dtype: type = np.float32) -> Place:
        return self._whole.scratch(count, dtype)

    def add(self, *calls: Call) -> None:
        self._whole.add(*calls)

    def _position_in_whole(self, operand: Operand) -> int:
        return cast(int, self._positions[self.input_position(operand)])

    def call(self, y: Place, x: Place, band_rows: int | None = None, own_word: Scratch | None = None) -> Call:
        """For all of the layer's rows, with no work item in two bands. A kernel may keep an int in its `own_word`."""
        layer = self.layer
        op = cast(ChannelsLast, self.node.op)
        if layer.method is None:
            return pooling_call(pooling_params(op, self.node), y, x)
        conv = convolution_params(op, self.node)
        if layer.method is Method.DEPTHWISE:
            return depthwise_call(self, conv, y, x)
        if layer.method is Method.DEPTHWISE_STAGED:
            return staged_call(self, conv, y, x, kept_in=own_word)
        patches = conv_patches(self, conv, x)
        epilogue = layer_epilogue(self, op)
        if layer.method is Method.ROUNDED:
            block_pixels = band_rows * layer.pixels if band_rows else None
            return multiply_rounded(self, op, y, patches, epilogue, block_pixels=block_pixels)
        filters = packed_filters(self, filters=conv.filters, depth=conv.depth, area=conv.area, groups=conv.groups)
        if band_rows is None:
            return multiply(y, patches, filters, epilogue, threads=self.context.threads)
        targets = Targets(layer.channels, group_stride=conv.filters, block_stride=band_rows * layer.row_floats)
        return multiply_into(y, targets, patches, filters, epilogue, block_pixels=band_rows * layer.pixels)


class _Block(np.ndarray):
    """Arguments, with the objects whose addresses they have."""

    kept_alive: object


class _ChainCall(Call):
    """The call of `run_chain`. Each thread gets argument blocks of its own for the layers, which have its cursors."""

    def __init__(self, call: Call, layers: Sequence[Call], threads: int) -> None:
        vars(self).update(vars(call))
        self.name = " + ".join(dict.fromkeys(layer.name for layer in layers))
        self.variants = [call.variant, *(layer.variant for layer in layers)]
        self._layers = layers
        self._threads = threads

    def block(self, buffers: Mapping[str, Buffer]) -> Array:
        addresses = np.zeros((self._threads, len(self._layers), chain.ADDRESS_WORDS), np.int64)
        table_buffer = Buffer(addresses)
        kept_alive: list[object] = [table_buffer]
        for own_addresses in addresses:
            cursors = {_cursor_name(position): Buffer(addresses) for position in range(len(self._layers))}
            for words, layer, cursor in zip(own_addresses, self._layers, cursors.values()):
                arguments = layer.block({**buffers, **cursors})
                words[chain.KERNEL] = layer.address
                words[chain.ARGUMENTS] = arguments.ctypes.data
                words[chain.CURSOR] = cursor.pointer
                kept_alive += [arguments, cursor]
        block = super().block({**buffers, _ADDRESSES: table_buffer}).view(_Block)
        block.kept_alive = kept_alive
        return block


def _cursor_name(position: int) -> str:
    return f"cursor {position}"


def _chain(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    links = cast(Chain, node.op).links
    layers = layers_of(node)
    functions = [_LayerFunction(f, layer, link.positions, link is links[-1]) for layer, link in zip(layers, links)]
    if has_rows_for_all(layers, context.threads):
        f.add(_in_turns(f, functions))
    else:
        between = [f.scratch(layer.rows * layer.row_floats) for layer in layers[:-1]]
        maps = [functions[0].input("x"), *between, f.output()]
        for function, (x, y) in zip(functions, pairwise(maps)):
            f.add(function.call(y, x))
    return f


def _in_turns(f: NativeFunction, functions: Sequence[_LayerFunction]) -> Call:
    threads = f.context.threads
    layers = [function.layer for function in functions]
    band_rows = choose_band_rows(layers, threads)
    needs = [_rows_read(layer, rows) for layer, rows in zip(layers, band_rows)]
    bands = [len(its_needs) for its_needs in needs]
    strips = choose_strips(layers, bands[-1], threads)

    buffer_rows = list(map(_buffer_rows, band_rows, layers[1:], needs[1:]))
    buffer_floats = list(map(_buffer_floats, layers, buffer_rows))
    scratch = f.per_thread(Work(strips), ints=len(layers) * chain.STATE_WORDS, floats=sum(buffer_floats))

    cursors = [Place(_cursor_name(position)) for position in range(len(layers) - 1)]
    maps = [functions[0].input("x"), *cursors, f.output()]
    calls = []
    for position, (x, y) in enumerate(pairwise(maps)):
        own_word = scratch._replace(ints=scratch.ints + (position * chain.STATE_WORDS + chain.KERNELS_OWN))
        calls.append(functions[position].call(y, x, band_rows[position], own_word))

    words = np.zeros((len(layers), chain.LAYER_WORDS), np.int64)
    words[:, chain.BAND_ROWS] = band_rows
    words[:, chain.BAND_ITEMS] = list(map(_items_of_a_band, layers, calls, band_rows))
    words[:, chain.ITEMS] = [call.work.items for call in calls]
    words[:, chain.ROW_FLOATS] = [layer.row_floats for layer in layers]
    words[1:, chain.BUFFER_START] = np.cumsum(buffer_floats)
    words[:-1, chain.BUFFER_ROWS] = buffer_rows
    words[1:, chain.BANDS_BEFORE] = np.cumsum(bands[:-1])
    tables = chain.Layers(len(layers), table(words, np.int64), table(np.vstack(needs), np.int64), Place(_ADDRESSES))
    work = Work(strips, cycles=sum(call.work.cycles for call in calls), flops=sum(call.work.flops for call in calls))
    return _ChainCall(chain.run_chain(work, tables, bands[-1], strips, scratch), calls, threads)


def _items_of_a_band(layer: Layer, call: Call, band_rows: int) -> int:
    """A dense layer has the same number for each band, and the others one for each row."""
    return call.work.items // divide_round_up(layer.rows, band_rows) if layer.is_dense else band_rows


def _rows_read(layer: Layer, band_rows: int) -> Array:
    """For each band, the start and stop of its input rows. All rows are counted through the batch."""
    down = layer.down

    def input_row(output_rows: Array, rows_further: int) -> Array:
        image, row = np.divmod(output_rows, down.out)
        within = np.minimum(np.maximum(row * down.stride - down.pad_before + rows_further, 0), down.size)
        return cast(Array, image * down.size + within)

    first = np.arange(0, layer.rows, band_rows)
    last = np.minimum(first + band_rows, layer.rows) - 1
    return np.stack([input_row(first, 0), input_row(last, (down.kernel - 1) * down.dilation + 1)], axis=1)


def _buffer_rows(band_rows: int, reader: Layer, its_needs: Array) -> int:
    """For the output of a layer with such bands: all that one band of the reader touches, and some to spare."""
    bands = (its_needs[:, 1] + band_rows - 1) // band_rows - its_needs[:, 0] // band_rows
    return int(bands.max()) * band_rows + _SPARE_PER_SHARED_ROW * reader.shared_rows


def _buffer_floats(layer: Layer, rows: int) -> int:
    """A band's last tile reads pixels beyond it, and drops their sums."""
    floats = rows * layer.row_floats + MOST_TILE_ROWS * layer.channels + LANES
    return aligned(floats * FLOAT.itemsize) // FLOAT.itemsize


FUNCTIONS = {Chain: Factory(_chain)}
