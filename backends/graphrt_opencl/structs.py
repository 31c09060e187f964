"""Parameters as the structs that kernels take."""

import functools
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray


def as_struct(values: NamedTuple) -> NDArray[Any]:
    """For a struct with the same members in the same order: a `float` where the tuple declares one, else an `int`."""
    with np.errstate(over="ignore"):
        return np.array(tuple(values), _layout(type(values)))


@functools.cache
def _layout(kind: type) -> np.dtype[np.void]:
    members = get_type_hints(kind).items()
    return np.dtype([(name, np.float32 if hint is float else np.int32) for name, hint in members])


def struct(**members: float) -> NDArray[Any]:
    """For a struct with these members in this order: a `float` for a Python float, else an `int`."""
    layout = [(name, np.float32 if isinstance(value, float) else np.int32) for name, value in members.items()]
    with np.errstate(over="ignore"):
        return np.array(tuple(members.values()), layout)
