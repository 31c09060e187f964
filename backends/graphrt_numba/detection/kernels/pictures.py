"""Resizing 8-bit pictures: first along the rows that are needed, into planes of floats, and then down those.

A thread holds only the few resized rows that one row of the output reads. Each has a *slot*, which the row that comes
so many rows later takes over.
"""

from typing import NamedTuple

from graphrt.backend.params.pictures import LUMA_BLUE, LUMA_GREEN, LUMA_RED, Rounding
from graphrt_numba.common.kernels.elements import quantized, store_first_bytes
from graphrt_numba.common.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.common.kernels.vectors import fill_floats, scatter
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Bytes,
    Floats,
    Ints,
    Vec,
    Window,
    at_least,
    at_most,
    floor,
    inline,
    load,
    load_pixels,
    outlined,
    splat,
    stack_floats,
    store,
)


class Axis(NamedTuple):
    """`offsets` and `weights` are [tap, padded], where `padded` is `length` rounded up to whole vectors."""

    offsets: Ints
    weights: Floats
    taps: int
    length: int
    padded: int


class Source(NamedTuple):
    pixels: Bytes
    starts: Ints
    """Of the rows that are needed, for one image after another. The offsets of the axis `down` count these."""
    rows: int
    """Of those, for each image."""
    images: int
    slots: int
    """A power of two."""
    channels: int
    is_bgr: bool
    rounding: Rounding


class Canvas(NamedTuple):
    """Each step is in elements, of `floats` or of `bytes`; both point to the output."""

    floats: Floats
    bytes: Bytes
    is_bytes: bool
    height: int
    width: int
    top: int
    left: int
    channel_step: int
    pixel_step: int
    pad_value: float
    mean: Floats
    scale: Floats
    step: float
    """This and the rest are the grid that bytes are on."""
    zero_point: float
    lowest: float
    highest: float


@inline
def _to_8_bits(values: Vec) -> Vec:
    return at_most(at_least(floor(values + 0.5), 0.0), 255.0)


@inline
def _rounded(values: Vec, rounding: Rounding) -> Vec:
    if rounding == Rounding.EACH_PRODUCT:
        return floor(values * 128.0) / 128.0
    return _to_8_bits(values) if rounding == Rounding.EACH_AXIS else values


@outlined
def _resize_row(planes: Floats, x: Source, number: int, across: Axis) -> None:
    """`planes` is [channel, padded], with red first."""
    row = x.pixels + x.starts[number]
    has_next = number + 1 < x.images * x.rows  # The rows ascend, so more bytes follow this one.
    for column in range(0, across.padded, LANES):
        first = second = third = splat(0.0)
        at = column
        for _ in range(across.taps):
            red, green, blue = load_pixels(row, across.offsets + at, has_next)
            weights = load(across.weights + at)
            if x.channels == 1:
                first += _to_8_bits(red * LUMA_RED + green * LUMA_GREEN + blue * LUMA_BLUE) * weights
            else:
                first += red * weights
                second += green * weights
                third += blue * weights
            at += across.padded
        store(planes + column, _rounded(first, x.rounding))
        if x.channels == 3:
            store(planes + (across.padded + column), _rounded(second, x.rounding))
            store(planes + (2 * across.padded + column), _rounded(third, x.rounding))


@inline
def _put(y: Canvas, at: int, values: Vec, count: int) -> None:
    if not y.is_bytes:
        scatter(y.floats + at, y.pixel_step, values, count)
        return
    values = quantized(values, splat(y.step), splat(y.zero_point), y.lowest, y.highest)
    if y.pixel_step == 1:
        store_first_bytes(y.bytes + at, values, count)
        return
    staged = stack_floats(LANES)
    store(staged, values)
    for lane in range(min(count, LANES)):
        y.bytes[at + lane * y.pixel_step] = int(staged[lane])


@inline
def _put_padding(y: Canvas, at: int, count: int, channel: int) -> None:
    value = (y.pad_value - y.mean[channel]) * y.scale[channel]
    if not y.is_bytes and y.pixel_step == 1:
        fill_floats(y.floats + at, value, count)
        return
    for done in range(0, count, LANES):
        _put(y, at + done * y.pixel_step, splat(value), count - done)


@outlined
def _put_blend(
    y: Canvas, at: int, channel: int, planes: Floats, taps: Ints, down: Axis, length: int, rounding: Rounding
) -> None:
    """One channel of one row. `taps` says where in `planes` its resized rows are, and `down` starts at this row."""
    mean = y.mean[channel]
    scale = y.scale[channel]
    for column in range(0, length, LANES):
        total = splat(0.0)
        for tap in range(down.taps):
            term = load(planes + (taps[tap] + column)) * down.weights[tap * down.padded]
            total += floor(term * 4.0) * 0.25 if rounding == Rounding.EACH_PRODUCT else term
        _put(y, at + column * y.pixel_step, (_to_8_bits(total) - mean) * scale, length - column)


@Kernel
def resize_picture(window: Window, y: Canvas, x: Source, down: Axis, across: Axis, scratch: Scratch) -> None:
    """A work item is one row of the output."""
    slots = floats_of(scratch, window)
    held = ints_of(scratch, window)  # Which row each slot has.
    taps = held + x.slots
    for slot in range(x.slots):
        held[slot] = -1
    for item in range(window.start, window.stop):
        image, frame_row = divmod(item, y.height)
        row = frame_row - y.top
        is_inside = 0 <= row < down.length
        for tap in range(down.taps if is_inside else 0):
            number = image * x.rows + down.offsets[tap * down.padded + row]
            slot = number & (x.slots - 1)
            taps[tap] = slot * x.channels * across.padded
            if held[slot] != number:
                _resize_row(slots + taps[tap], x, number, across)
                held[slot] = number
        for channel in range(x.channels):
            at = (image * x.channels * y.height + frame_row * y.pixel_step) * y.width + channel * y.channel_step
            if not is_inside:
                _put_padding(y, at, y.width, channel)
                continue
            _put_padding(y, at, y.left, channel)
            at += y.left * y.pixel_step
            planes = slots + (2 - channel if x.is_bgr else channel) * across.padded
            from_row = Axis(down.offsets, down.weights + row, down.taps, down.length, down.padded)
            _put_blend(y, at, channel, planes, taps, from_row, across.length, x.rounding)
            _put_padding(y, at + across.length * y.pixel_step, y.width - y.left - across.length, channel)
