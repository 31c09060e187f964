"""How a kernel's parameters, read from its annotations, lie in a block of 64-bit words.

A number takes one word and a NamedTuple those of its fields. A pointer takes two: the address of a word that holds
an address, and a byte offset. So a block stays valid when a Buffer is pointed at the caller's next array.
Tiles and `Static` numbers take none: they are compiled in.
"""

import functools
from collections.abc import Callable
from typing import Any, get_type_hints

from graphrt_numba.simd import Bytes, Floats, Int32s, Ints

POINTERS = (Floats, Ints, Int32s, Bytes)


@functools.cache
def fields(owner: Callable[..., Any]) -> dict[str, Any]:
    """The parameters of a kernel after its window, or the fields of a NamedTuple."""
    hints = get_type_hints(owner, include_extras=True)
    hints.pop("return", None)
    return hints if isinstance(owner, type) else dict(list(hints.items())[1:])


def is_record(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple)
