"""The kernel language's integer vectors, for quantised layers. `simd.py` has the rest, and explains it.

A *level* is an 8-bit value from 0 to 255. A uint8 is its own level. An int8 becomes one when its top bit is flipped,
which adds 128, so kernels take a `flip` of 0 or 128 and serve both.
"""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

from graphrt_numba.native.cpu import HAS_EXACT_QUADS, HAS_SATURATING_QUADS, IS_ARM, IS_X86, LANES
from graphrt_numba.simd import Bytes, Floats, Int32s, Vec, primitive

__all__ = ["HAS_EXACT_QUADS", "HAS_SATURATING_QUADS"]

VECTOR_BYTES = 4 * LANES


class IntVec:
    """A tile whose lanes are int32. Sums wrap around."""

    if TYPE_CHECKING:

        def __add__(self, other: IntVec) -> IntVec: ...
        def __sub__(self, other: IntVec) -> IntVec: ...


class ShortVec:
    """One register of int16, with twice the lanes."""

    if TYPE_CHECKING:

        def __add__(self, other: ShortVec) -> ShortVec: ...
        def __sub__(self, other: ShortVec) -> ShortVec: ...


class ByteVec:
    """One register of VECTOR_BYTES bytes."""


class Dot(IntEnum):
    """What a lane multiplies at once. The value is the number of products."""

    PAIRS = 2
    """Two int16 inputs by two int16 weights: `vpmaddwd`, VNNI's `vpdpwssd`, or NEON's `smlal`. Always exact."""
    QUADS = 4
    """Four 8-bit inputs by four int8 weights: VNNI's `vpdpbusd` or NEON's `sdot`, which are exact, or `vpmaddubsw`,
    which saturates unless the first two products, and the last two, add up to an int16."""
    OCTETS = 8
    """Two steps of `vpmaddubsw`, which `add_two_steps` adds while they are int16, to save a `vpmaddwd`. Products 0, 1,
    4 and 5 must add up to an int16, and so must the other four."""


QUAD_INPUT_FLIP = 128 if IS_ARM else 0
"""Turns a level into an input of QUADS. `sdot` takes signed bytes, so its inputs are levels less 128."""

PAIR_WEIGHTS_ARE_ADJACENT = IS_X86
"""Otherwise a register has the first weights of all its lanes, and then the second ones."""

STEP_BYTES = 16
"""The inputs of one step of four rows."""

ROUNDER = 1.5 * 2**23
"""The last bit of a float32 near this is worth 1, so adding it to a small number rounds that."""

# Products.


@primitive
def zero_sums(like: Vec) -> IntVec:
    """A tile of that shape."""


@primitive
def store_sums(target: Int32s, sums: IntVec) -> None:
    """Row after row."""


@primitive
def load_sums(like: Vec, source: Int32s) -> IntVec:
    """A tile with the same numbers in every row."""


@primitive
def add_dot_products(sums: IntVec, dot: Dot, rows: tuple[Bytes, ...], index: int, weights: Floats) -> IntVec:
    """`sums[r, c]` gains the dot product of the inputs in the 4 bytes at `rows[r] + index` and `weights[c]`."""


@primitive
def add_four_dot_products(sums: IntVec, dot: Dot, rows: tuple[Bytes, ...], index: int, weights: Floats) -> IntVec:
    """That step and those of the next 12 bytes, whose weights follow."""


@primitive
def add_two_steps(sums: IntVec, dot: Dot, inputs: Bytes, weights: Floats) -> IntVec:
    """`add_dot_products` twice, for a tile of four rows whose inputs are as `round_to_steps` stores them."""


@primitive
def sums_as_floats(sums: IntVec) -> Vec:
    """Rounded to the nearest."""


@primitive
def exact_fma(a: Vec | float, b: Vec | float, c: Vec | float) -> Vec:
    """`fma`, without rounding the product even where there is no such instruction."""


# Between levels and wider numbers.


@primitive
def load_levels(source: Bytes, flip: int, zero_point: float) -> Vec:
    """LANES levels, each less the `zero_point`, which is a level too."""


@primitive
def load_widened(source: Bytes, flip: int) -> ShortVec:
    """Half a ByteVec's worth of levels."""


@primitive
def store_shorts(target: Bytes, value: ShortVec) -> None:
    """At any alignment."""


@primitive
def to_levels(values: Vec, zero_point: int) -> ByteVec:
    """Of a tile of four vectors: rounded with halves to even, plus the `zero_point`. All must then be levels."""


@primitive
def round_to_steps(target: Bytes, dot: Dot, a: Vec, b: Vec, c: Vec, d: Vec, factors: Vec, offsets: Vec) -> None:
    """Stores four pixels' inputs of `dot`: the first step's of `a`, `b`, `c` and `d`, then the next step's, and so on.

    A value's level is `round(value * factor) + zero level`, within 0 to 255, or 0 for a NaN. An offset is ROUNDER less
    the zero level.
    """


# Bytes.


@primitive
def splat_byte(value: int) -> ByteVec:
    """`value` in every byte."""


@primitive
def load_byte_vector(source: Bytes) -> ByteVec:
    """At any alignment."""


@primitive
def store_byte_vector(target: Bytes, value: ByteVec) -> None:
    """The reverse of `load_byte_vector`."""


@primitive
def flipped(value: ByteVec, flip: int) -> ByteVec:
    """`byte ^ flip`."""


@primitive
def larger_bytes(a: ByteVec, b: ByteVec) -> ByteVec:
    """Unsigned."""


@primitive
def look_up(table: Bytes, indices: ByteVec) -> ByteVec:
    """`table[byte]`, of a table of 256 bytes."""


@primitive
def move_bytes(target: Bytes, source: Bytes, count: int) -> None:
    """In one load and one store. `count` is a literal or a global."""


@primitive
def interleave_three(target: Bytes, source: Bytes, stride: int) -> None:
    """Three rows of 16 bytes, `stride` apart, become 16 adjacent triples."""


@primitive
def transpose_bytes(target: Bytes, target_stride: int, source: Bytes, source_stride: int) -> None:
    """Of 16 rows of 16 bytes."""
