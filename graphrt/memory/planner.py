"""Places blocks in one arena so that no two that are alive together overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphrt.arithmetic import round_up
from graphrt.errors import Error
from graphrt.tensor import Array

ALIGNMENT = 64
_MOST_BYTES = 2**62
"""Sizes and offsets are added up in int64."""


def aligned(size: int) -> int:
    return round_up(size, ALIGNMENT)


def allocate(size: int) -> Array:
    """Uninitialised bytes that start at an aligned address.

    Huge pages are not asked for, as they save at most about 2% of a network's time.
    """
    try:
        raw = np.empty(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise Error(f"cannot allocate {size:,} bytes") from None
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


@dataclass(eq=False)
class Block:
    """Bytes that are alive from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int
    takes_over: "Block | None" = None
    """An earlier block of the same size that dies as this one is written over it."""


class MemoryUse(NamedTuple):
    arena_bytes: int
    peak_live_bytes: int
    """The most that is alive at any one step. No placement can need less."""
    unshared_bytes: int
    """What it would take without reuse."""


def place(
    blocks: Sequence[Block], *, reuse: bool = True, guard: int = 0, alignment: int = ALIGNMENT
) -> tuple[dict[Block, int], MemoryUse]:
    """An offset for each block, with `guard` spare bytes behind it."""
    # A block and those that take it over in turn share a slot, which is what is placed.
    slot_of: dict[Block, Block] = {}
    for block in blocks:
        if reuse and block.takes_over:
            slot_of[block] = slot_of[block.takes_over]
            slot_of[block].last = block.last
        else:
            slot_of[block] = Block(round_up(block.size + guard, alignment), block.first, block.last)
    slots = list(dict.fromkeys(slot_of.values()))
    unshared = sum(slot.size for slot in slot_of.values())
    if unshared >= _MOST_BYTES:
        raise Error(f"cannot allocate {unshared:,} bytes")

    # The bytes that are alive at each step.
    live = np.zeros(max((slot.last for slot in slots), default=0) + 1, np.int64)
    for slot in slots:
        live[slot.first : slot.last + 1] += slot.size
    peak = int(live.max())

    offsets, arena = _end_to_end(slots)
    if reuse:
        for order, ceiling in _orders_to_try(slots, live):
            if arena == peak:
                break
            attempt, size = _fill_gaps(order, ceiling)
            if size < arena:
                offsets, arena = attempt, size
    return {block: offsets[slot] for block, slot in slot_of.items()}, MemoryUse(arena, peak, unshared)


def _orders_to_try(slots: Sequence[Block], live: Array) -> Iterator[tuple[list[Block], int]]:
    """Each with its ceiling for `_fill_gaps`, or 0 for none. The first nearly always reaches the peak."""

    def largest_first(slot: Block) -> tuple[int, ...]:
        return -slot.size, slot.first

    def earliest_first(slot: Block) -> tuple[int, ...]:
        return slot.first, -slot.last

    def busiest_moment_first(slot: Block) -> tuple[int, ...]:
        return -int(live[slot.first : slot.last + 1].max()), slot.first - slot.last, -slot.size

    def most_byte_steps_first(slot: Block) -> int:
        return -slot.size * (slot.last - slot.first + 1)

    yield sorted(slots, key=largest_first), 0
    yield sorted(slots, key=earliest_first), int(live.max())
    yield sorted(slots, key=busiest_moment_first), 0
    yield sorted(slots, key=most_byte_steps_first), 0


def _end_to_end(slots: Sequence[Block]) -> tuple[dict[Block, int], int]:
    offsets = {}
    end = 0
    for slot in slots:
        offsets[slot] = end
        end += slot.size
    return offsets, end


def _fill_gaps(slots: Sequence[Block], ceiling: int) -> tuple[dict[Block, int], int]:
    """The offsets and the arena's size, with each slot in turn put in the tightest gap.

    One that cannot lie at 0 goes right under `ceiling` if it fits there. A plain chain then uses both ends in turn.
    """
    size, first, last = np.array([(slot.size, slot.first, slot.last) for slot in slots], np.int64).T.copy()
    offset = np.zeros_like(size)
    for index, slot in enumerate(slots):
        # The slots already placed that are alive together with this one, by address.
        rivals = np.flatnonzero((first[:index] <= slot.last) & (last[:index] >= slot.first))
        rivals = rivals[np.argsort(offset[rivals])]
        gap_starts = np.maximum.accumulate(np.concatenate([[0], offset[rivals] + size[rivals]]))
        gaps = offset[rivals] - gap_starts[:-1]
        roomy = np.flatnonzero(gaps >= slot.size)
        above_all = gap_starts[-1]
        offset[index] = gap_starts[roomy[gaps[roomy].argmin()]] if len(roomy) else above_all
        if offset[index] > 0 and above_all + slot.size <= ceiling:
            offset[index] = ceiling - slot.size
    return dict(zip(slots, offset.tolist())), int((offset + size).max())
