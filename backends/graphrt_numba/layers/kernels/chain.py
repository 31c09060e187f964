"""Runs a chain of layers a few rows at a time, so that the maps between them never leave a thread's own cache.

Each layer is an ordinary call of its own kernel, whose work is cut into *bands* of output rows. A thread takes a
*strip* of the last layer's bands, and before each it does just those bands of earlier layers that this one needs. Here
a 1x1 layer A is followed by a 3x3 layer B, both with bands of one row, and the strip is rows 4 to 6:

    A3 A4 A5 B4   A6 B5   A7 B6

So no thread waits for another, and the price is that A3 and A4 are also computed for the strip before.

A thread holds only a few rows of each map between two layers, in a *buffer*. The kernels do not know that. They find a
map through its *cursor*, which says where row 0 would be. When a buffer is full, the rows that are still needed move
to its start, and the cursor moves with them.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import LANES, Floats, Ints, Window, address_in, call_address, inline, ints_at, load, store

# Each layer has these words in a table:
BAND_ROWS = 0
BAND_ITEMS = 1
ITEMS = 2  # The last band may have fewer.
ROW_FLOATS = 3
BUFFER_START = 4  # In the thread's floats.
BUFFER_ROWS = 5
BANDS_BEFORE = 6  # Those of all earlier layers.
LAYER_WORDS = 7

# For each thread and layer there are these addresses:
KERNEL = 0
ARGUMENTS = 1
CURSOR = 2  # Of the word that has the address of the output's row 0.
ADDRESS_WORDS = 3

# And these in the thread's ints, which are 0 when a strip begins:
_NEXT_BAND = 0
_FIRST_ROW_HELD = 1
_FIRST_ROW_NEEDED = 2
KERNELS_OWN = 3  # For what the layer's kernel wants to keep from band to band.
STATE_WORDS = 4


class Layers(NamedTuple):
    size: int
    table: Ints
    needs: Ints
    """For each band of each layer, the start and stop of the rows that it reads."""
    addresses: Ints


@inline
def _make_room(buffer: Floats, layer: Ints, state: Ints) -> None:
    """For the layer's next band."""
    next_row = state[_NEXT_BAND] * layer[BAND_ROWS]
    if next_row + layer[BAND_ROWS] - state[_FIRST_ROW_HELD] > layer[BUFFER_ROWS]:
        first_row = min(state[_FIRST_ROW_NEEDED], next_row)
        source = buffer + (first_row - state[_FIRST_ROW_HELD]) * layer[ROW_FLOATS]
        for at in range(0, (next_row - first_row) * layer[ROW_FLOATS], LANES):
            store(buffer + at, load(source + at))
        state[_FIRST_ROW_HELD] = first_row


@Kernel
def run_chain(window: Window, layers: Layers, bands: int, strips: int, scratch: Scratch) -> None:
    """A work item is one of the `strips` into which the last layer's `bands` are cut."""
    last = layers.size - 1
    states = ints_of(scratch, window)
    own_addresses = layers.addresses + window.thread * layers.size * ADDRESS_WORDS
    for word in range(layers.size * STATE_WORDS):
        states[word] = 0
    last_state = states + last * STATE_WORDS
    last_state[_NEXT_BAND] = bands * window.start // strips
    stop_band = bands * window.stop // strips

    position = last
    while last_state[_NEXT_BAND] < stop_band:
        layer = layers.table + position * LAYER_WORDS
        state = states + position * STATE_WORDS
        band = state[_NEXT_BAND]
        if position > 0:
            needs = layers.needs + 2 * (layer[BANDS_BEFORE] + band)
            earlier = states + (position - 1) * STATE_WORDS
            its_rows = layers.table[(position - 1) * LAYER_WORDS + BAND_ROWS]
            earlier[_FIRST_ROW_NEEDED] = needs[0]
            earlier[_NEXT_BAND] = max(earlier[_NEXT_BAND], needs[0] // its_rows)
            if earlier[_NEXT_BAND] * its_rows < needs[1]:
                position -= 1
                continue
        addresses = own_addresses + position * ADDRESS_WORDS
        if position < last:
            buffer = floats_of(scratch, window) + layer[BUFFER_START]
            _make_room(buffer, layer, state)
            ints_at(addresses[CURSOR])[0] = address_in(buffer + -state[_FIRST_ROW_HELD] * layer[ROW_FLOATS])
        start = band * layer[BAND_ITEMS]
        stop = min(start + layer[BAND_ITEMS], layer[ITEMS])
        call_address(addresses[KERNEL], addresses[ARGUMENTS], start, stop, window.thread)
        state[_NEXT_BAND] = band + 1
        position = min(position + 1, last)
