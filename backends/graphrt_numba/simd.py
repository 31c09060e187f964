"""The language that kernels are written in: Python as Numba compiles it, with pointers and explicit vectors.

A `Vec` is one register of LANES floats (NEON, AVX2 or AVX-512), or a tile of several; operators and functions work
on both, and take a scalar for either operand. A float literal is a float32. Nothing is reordered or fused unless
written so, and nothing is bounds-checked. Numba cannot type `:=` here.

A kernel takes numbers, IntEnums, pointers, tiles, and NamedTuples of all but the last. This one doubles `count` floats,
and has a work item for each vector of them:

    @Kernel
    def double(window: Window, y: Floats, x: Floats, count: int) -> None:
        for item in range(window.start, window.stop):
            at = item * LANES
            store_first(y + at, 2.0 * load_first(x + at, count - at, 0.0), count - at)

`integer_simd.py` has the vectors of integers and bytes. Both modules only declare. `native/lowering/` holds the LLVM
code of each primitive, and is imported only when something must be compiled: that keeps Numba out of a warm start.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

from graphrt_numba.native.cpu import HAS_NEON_TILES, LANES, REGISTERS

__all__ = ["HAS_NEON_TILES", "LANES", "REGISTERS"]

BYTE_LANES = 32
"""Bytes that are compared at once, on any machine."""

_Element = TypeVar("_Element")
_Enum = TypeVar("_Enum", bound=IntEnum)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Pointer(Generic[_Element]):
    """`p[i]` reads or writes an element; `p + i` moves by elements."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> _Element: ...
        def __setitem__(self, index: int, value: _Element) -> None: ...
        def __add__(self, elements: int) -> Self: ...


class Floats(Pointer[float]):
    """Of float32."""


class Ints(Pointer[int]):
    """Of int64."""


class Int32s(Pointer[int]):
    """Of int32."""


class Bytes(Pointer[int]):
    """Of uint8."""


class Mask:
    """The result of comparing vectors."""

    if TYPE_CHECKING:

        def __and__(self, other: Mask) -> Mask: ...
        def __or__(self, other: Mask) -> Mask: ...
        def __invert__(self) -> Mask: ...


class Vec:
    """As a kernel's parameter, a tile of zeros; the kernel is compiled for each `TileShape` that it is given."""

    if TYPE_CHECKING:

        def __add__(self, other: Vec | float) -> Vec: ...
        def __sub__(self, other: Vec | float) -> Vec: ...
        def __mul__(self, other: Vec | float) -> Vec: ...
        def __truediv__(self, other: Vec | float) -> Vec: ...
        def __radd__(self, other: float) -> Vec: ...
        def __rsub__(self, other: float) -> Vec: ...
        def __rmul__(self, other: float) -> Vec: ...
        def __rtruediv__(self, other: float) -> Vec: ...
        def __neg__(self) -> Vec: ...
        def __lt__(self, other: Vec | float) -> Mask: ...
        def __le__(self, other: Vec | float) -> Mask: ...
        def __gt__(self, other: Vec | float) -> Mask: ...
        def __ge__(self, other: Vec | float) -> Mask: ...
        def __eq__(self, other: Vec | float) -> Mask: ...  # type: ignore[override]
        def __ne__(self, other: Vec | float) -> Mask: ...  # type: ignore[override]


class _RowsAndVectors(NamedTuple):
    rows: int
    vectors: int


class TileShape(_RowsAndVectors, Vec):  # type: ignore[misc]
    """So many rows, each of so many vectors. It is what a caller passes for a kernel's `Vec` parameter."""

    @property
    def width(self) -> int:
        """In floats."""
        return self.vectors * LANES


class Window(NamedTuple):
    """A kernel's first parameter: the work items that this call does, and which of the run's threads it is on."""

    start: int
    stop: int
    thread: int


Static: TypeAlias = Annotated[int, "static"]
"""A kernel's parameter that is compiled in, once for each value."""

StaticEnum: TypeAlias = Annotated[_Enum, "static"]
"""`mode: StaticEnum[Mode]` is compiled in too, once for each member of the IntEnum."""


def inline(function: _Function) -> _Function:
    """A function that kernels can call."""
    vars(function)["native"] = "inline"
    return function


def outlined(function: _Function) -> _Function:
    """Like `inline`, but really called, so that it and the loop around it do not compete for registers."""
    vars(function)["native"] = "outlined"
    return function


def primitive(function: _Function) -> _Function:
    """A function whose body is LLVM code in `native/lowering/`."""
    vars(function)["native"] = "primitive"
    return function


_Number = TypeVar("_Number", Vec, float)
_Pointer = TypeVar("_Pointer", Floats, Bytes)

# Vectors.


@primitive
def splat(value: float) -> Vec:
    """`value` in every lane."""


@primitive
def load(source: Floats) -> Vec:
    """LANES floats, at any alignment."""


@primitive
def load_first(source: Floats, count: int, fill: float) -> Vec:
    """The first `count` lanes (all, if there are no more), touching no memory beyond them."""


@primitive
def load_strided(source: Floats, stride: int) -> Vec:
    """Lane i is `source[i * stride]`."""


@primitive
def store(target: Floats, value: Vec) -> None:
    """The reverse of `load`."""


@primitive
def store_first(target: Floats, value: Vec, count: int) -> None:
    """The reverse of `load_first`."""


@primitive
def store_strided(target: Floats, stride: int, value: Vec) -> None:
    """The reverse of `load_strided`."""


@primitive
def fma(a: Vec | float, b: Vec | float, c: Vec | float) -> Vec:
    """`a * b + c`, in one instruction where there is one."""


@primitive
def select(mask: Mask, if_true: Vec | float, if_false: Vec | float) -> Vec:
    """Lane by lane."""


@primitive
def at_least(value: _Number, bound: _Number | float) -> _Number:
    """`bound` where `value` is below it. A NaN value stays; a NaN bound is ignored."""


@primitive
def at_most(value: _Number, bound: _Number | float) -> _Number:
    """`bound` where `value` is above it."""


@primitive
def sqrt(value: _Number) -> _Number:
    """Correctly rounded."""


@primitive
def absolute(value: Vec) -> Vec:
    """Lane by lane."""


@primitive
def floor(value: _Number) -> _Number:
    """As a float."""


@primitive
def round_half_away(value: _Number) -> _Number:
    """C's `round`."""


@primitive
def round_half_even(value: _Number) -> _Number:
    """NumPy's `rint`."""


@primitive
def log(value: _Number) -> _Number:
    """The natural logarithm. From the C library, lane by lane, so it is slow."""


@primitive
def sin(value: Vec) -> Vec:
    """From the C library, lane by lane."""


@primitive
def cos(value: Vec) -> Vec:
    """From the C library, lane by lane."""


@primitive
def power(base: Vec, exponent: Vec) -> Vec:
    """From the C library, lane by lane."""


@primitive
def power_of_two(exponent: Vec) -> Vec:
    """For whole exponents from -126 to 127; -127 gives 0."""


@primitive
def leading_power(value: Vec) -> Vec:
    """The largest power of two that is not above the magnitude: 4 for -7. It is 0 for a denormal, and inf for a NaN."""


@primitive
def remainder(dividend: Vec, divisor: Vec) -> Vec:
    """The C library's `fmod`, lane by lane."""


@primitive
def sum_lanes(value: Vec) -> float:
    """Added pairwise."""


@primitive
def max_lanes(value: Vec) -> float:
    """Of lanes that are not NaN."""


@primitive
def lane_bits(mask: Mask) -> int:
    """Bit i is lane i."""


@primitive
def load_bytes(source: Bytes, stride: int, flip: int) -> Vec:
    """Lane i is `source[i * stride] ^ flip`, as a float. A flip of 128 turns an int8 into its value plus 128."""


@primitive
def load_adjacent_bytes(source: Bytes, flip: int) -> Vec:
    """`load_bytes` with a stride of 1, in one load."""


@primitive
def store_bytes(target: Bytes, value: Vec) -> None:
    """The low byte of each lane, which is rounded towards zero. The lanes must be within the range of an int32."""


@primitive
def load_pixels(source: Bytes, offsets: Ints, has_fourth: bool) -> tuple[Vec, Vec, Vec]:
    """Lane i of the three vectors has the three bytes at `source + offsets[i]`. Faster if a fourth may be read."""


@primitive
def bytes_at_least(source: Bytes, step: int, count: int, flip: int, floor: int) -> int:
    """Bit i of BYTE_LANES says whether `source[i + k * step] ^ flip >= floor` for any k below `count`."""


# Tiles. `like` gives the shape and nothing else.


@primitive
def zero_tile(rows: int, vectors: int) -> Vec:
    """Both sizes must be constants."""


@primitive
def rows_of(like: Vec) -> int:
    """A constant."""


@primitive
def width_of(like: Vec) -> int:
    """In floats; a constant."""


@primitive
def load_tile(like: Vec, source: Floats, row_stride: int) -> Vec:
    """With a stride of 0, the same floats in every row."""


@primitive
def store_tile(target: Floats, row_stride: int, tile: Vec) -> None:
    """The reverse of `load_tile`."""


@primitive
def transpose(tile: Vec) -> Vec:
    """Of LANES rows of one vector."""


@primitive
def row_pointers(like: Vec, base: _Pointer, offsets: Ints) -> tuple[_Pointer, ...]:
    """`base + offsets[r]` for each row r."""


@primitive
def add_outer_product(tile: Vec, rows: tuple[Floats, ...], index: int, columns: Floats) -> Vec:
    """`tile[r, c] + rows[r][index] * columns[c]`: one step of a matrix product."""


@primitive
def add_four_outer_products(tile: Vec, rows: tuple[Floats, ...], index: int, columns: Floats) -> Vec:
    """That step and the next three, whose columns follow. On NEON, one load brings a row's four inputs."""


@primitive
def add_row_products(tile: Vec, rows: tuple[Floats, ...], index: int, factors: Vec) -> Vec:
    """`tile[r] + load(rows[r] + index) * factors`, for a tile one vector wide."""


@primitive
def add_correlation(tile: Vec, taps: Vec, stride: Vec, source: Floats, step: int) -> Vec:
    """`tile[r] + taps[k] * load(source + (r * rows_of(stride) + k) * step)`, over all rows k of `taps`."""


@primitive
def add_padded_correlation(
    tile: Vec, taps: Vec, stride: Vec, source: Floats, step: int, first: int, stop: int, padding: Floats
) -> Vec:
    """The same, reading `padding` for vectors numbered outside [first, stop): at most half the taps at each end."""


# Scalars and memory.


@primitive
def flush_denormals() -> int:
    """Makes this thread treat them as 0, as they are many times slower. Returns the mode to restore."""


@primitive
def restore_denormals(mode: int) -> None:
    """Must come before the kernel returns."""


@primitive
def prefetch(source: Floats) -> None:
    """Starts to bring its cache line closer, and does not wait. It reads nothing, so any address will do."""


@primitive
def f32(value: float) -> float:
    """Needed for an int that meets a float32, as the result would be a float64."""


@primitive
def exact_exp(value: _Number) -> _Number:
    """Rounded from float64, which gives the same bits on every machine and backend."""


@primitive
def exact_cos(value: float) -> float:
    """As `exact_exp`."""


@primitive
def exact_sin(value: float) -> float:
    """As `exact_exp`."""


@primitive
def float_bits(value: float) -> int:
    """The bits of a float32 as a signed number."""


@primitive
def float_from_bits(bits: int) -> float:
    """The reverse of `float_bits`."""


@primitive
def lowest_bit(bits: int) -> int:
    """The position of the lowest 1 in a number other than 0."""


@primitive
def count_bits(bits: int) -> int:
    """How many are 1."""


@primitive
def as_floats(data: Bytes) -> Floats:
    """The same address, for a kernel that learns the elements' type only as it runs."""


@primitive
def as_bytes(data: Floats) -> Bytes:
    """The reverse of `as_floats`."""


@primitive
def as_ints(data: Bytes) -> Ints:
    """As `as_floats`."""


@primitive
def as_int32s(data: Bytes) -> Int32s:
    """As `as_floats`."""


@primitive
def address_in(data: Floats) -> int:
    """A pointer as a number of bytes."""


@primitive
def stack_floats(count: int) -> Floats:
    """Uninitialised room that lasts until the calling function returns. `count` is a literal or a global."""


@primitive
def stack_ints(count: int) -> Ints:
    """As `stack_floats`."""


# For the thread pool.


@primitive
def ints_at(address: int) -> Ints:
    """A pointer from a number."""


@primitive
def load_acquire(word: Ints) -> int:
    """Sees all that was written before the matching `store_release` or `fetch_add`."""


@primitive
def store_release(word: Ints, value: int) -> None:
    """See `load_acquire`."""


@primitive
def fetch_add(word: Ints, amount: int) -> int:
    """Adds atomically, and returns what was there."""


@primitive
def compare_and_swap(word: Ints, expected: int, value: int) -> bool:
    """Stores `value` if `expected` is there, and says whether it did."""


@primitive
def pause() -> None:
    """Tells the core that this is a waiting loop."""


@primitive
def call_address(function: int, arguments: int, start: int, stop: int, thread: int) -> int:
    """Calls a compiled kernel."""
