"""What several functions ask of a node's tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt import BackendError, Node

_MOST_ELEMENTS = 2**30
"""Kernels index with int. This leaves room for rounding up to whole work groups, and for stepping past an end."""


def values_of(node: Node, role: str) -> Any:
    """One of the op's `value_inputs`, as a list or a number. None if it was left out."""
    tensor = node.input(role)
    return None if tensor is None or tensor.value is None else tensor.value.tolist()


def only_float32(node: Node) -> str | None:
    dtype = node.operands[0].dtype
    return None if dtype == np.float32 else f"computes in float32, not {dtype}"


def check_size(shape: Sequence[int]) -> None:
    """An axis of 0 counts as 1, since the other sizes and strides are still passed as int."""
    if math.prod(size or 1 for size in shape) > _MOST_ELEMENTS:
        raise BackendError(
            f"the OpenCL backend takes at most {_MOST_ELEMENTS:,} elements in a tensor, and {list(shape)} has more; "
            "use another backend"
        )
