"""COCO's run-length encoding (RLE) of a mask.

Pixels are taken column by column. The runs alternate between off and on, and the first is off, even if its length is 0.
"""

from typing import Any, TypeAlias

import numpy as np

from graphrt.detect.mask_parts import MaskPart
from graphrt.tensor import Array

Rle: TypeAlias = dict[str, Any]
"""`size` is [height, width]. `counts` has the runs' lengths: as text, or in some annotation files as a list."""

# In the text, a signed number is cut into digits of five bits, lowest first. Each is one character.
_DIGIT_BITS = 5
_DIGIT_MASK = 0b11111
_SIGN_BIT = 0b10000
_MORE_BIT = 0b100000
_FIRST_CHARACTER = ord("0")
_MOST_DIGITS = 8
# Later runs are stored as their difference from the run before the last, which is often one column to the left.
_PLAIN_RUNS = 3


def encode_part(occupied: MaskPart, height: int, width: int) -> Rle:
    """Of a mask of that size, with no other pixel on."""
    part, left, top = occupied
    size = height * width
    changes = np.diff(part, axis=0, prepend=False, append=False)
    rows, columns = np.divmod(np.flatnonzero(changes), max(1, part.shape[1]))
    positions, repeats = np.unique((left + columns) * height + top + rows, return_counts=True)
    # A run that goes on from the foot of one column to the head of the next has ended and begun at one position.
    positions = positions[(repeats == 1) & (positions < size)]
    lengths = np.diff(positions, prepend=0, append=size)
    return {"size": [height, width], "counts": _as_text(lengths)}


def decode_columns(rle: Rle) -> tuple[Array, int]:
    """The columns from the first to the last that have a pixel on, and the number of the first."""
    height = rle["size"][0]
    lengths = run_lengths(rle)
    if len(lengths) == 1:
        return np.zeros((height, 0), bool), 0
    left = int(lengths[0] // height)
    lengths[0] %= height
    if len(lengths) % 2:  # The last run is off.
        lengths[-1] %= height
    is_on = np.arange(len(lengths)) % 2 == 1
    return np.repeat(is_on, lengths).reshape(-1, height).T, left


def area(rle: Rle) -> int:
    return int(run_lengths(rle)[1::2].sum())


def run_lengths(rle: Rle) -> Array:
    """Raises ValueError for text that is no RLE."""
    if not isinstance(rle["counts"], str):
        return np.array(rle["counts"], np.int64)
    codes = np.frombuffer(rle["counts"].encode("ascii"), np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not len(codes) or codes.min() < 0 or codes.max() > (_MORE_BIT | _DIGIT_MASK) or codes[-1] & _MORE_BIT:
        raise ValueError("not the text of an RLE")
    last_digits = np.flatnonzero((codes & _MORE_BIT) == 0)
    digit_counts = np.diff(last_digits, prepend=-1)
    first_digits = last_digits - digit_counts + 1
    places = np.arange(len(codes)) - np.repeat(first_digits, digit_counts)
    lengths: Array = np.add.reduceat((codes & _DIGIT_MASK) << (_DIGIT_BITS * places), first_digits)
    is_negative = (codes[last_digits] & _SIGN_BIT) != 0
    lengths[is_negative] -= 1 << (_DIGIT_BITS * digit_counts[is_negative])
    for start in (_PLAIN_RUNS - 2, _PLAIN_RUNS - 1):
        lengths[start::2] = lengths[start::2].cumsum()
    return lengths


def _as_text(lengths: Array) -> str:
    numbers = lengths.copy()
    numbers[_PLAIN_RUNS:] -= lengths[_PLAIN_RUNS - 2 : -2]
    shifted = numbers[:, None] >> (_DIGIT_BITS * np.arange(_MOST_DIGITS))
    has_more = (shifted < -_SIGN_BIT) | (shifted >= _SIGN_BIT)
    is_written = np.ones_like(has_more)
    is_written[:, 1:] = has_more[:, :-1]
    codes = (shifted & _DIGIT_MASK) + _MORE_BIT * has_more + _FIRST_CHARACTER
    text: bytes = codes[is_written].astype(np.uint8).tobytes()
    return text.decode("ascii")
