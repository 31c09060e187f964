"""What passes ask of a node. Its inputs go by their names, which are the parameters of its op's `infer`."""

from collections.abc import Sequence
from typing import Any

from graphrt import ops
from graphrt.errors import BackendError, unknown
from graphrt.op import Node, Op
from graphrt.tensor import INT64, Constant, Tensor

VIEWS = (ops.Flatten, ops.Reshape, ops.Squeeze, ops.Unsqueeze)
"""The ops that change only a tensor's shape, and not the order of its elements."""
MOVES = (*VIEWS, ops.Identity, ops.Slice, ops.Split, ops.Transpose)
"""The ops whose outputs hold nothing but elements of their first input."""


def required_input(node: Node, name: str) -> Tensor:
    """`node.input(name)`, for an input that cannot be left out."""
    tensor = node.input(name)
    if tensor is None:
        raise BackendError(unknown("input", name, node.roles))
    return tensor


def values_of(node: Node, name: str) -> Any:
    """A constant input as a list or a number. None if it was left out, or is computed."""
    tensor = node.input(name)
    return None if tensor is None or tensor.value is None else tensor.value.tolist()


def rebuilt(node: Node, op: Op, **inputs: Tensor | None) -> Node:
    """A node of `op` at the same place in the user's file. The inputs that are not given here are kept by name."""
    names = [parameter.name for parameter in op.input_parameters()]
    given = dict(zip(node.roles, node.inputs)) | inputs
    for name in given:
        if name not in names:
            raise BackendError(unknown("input", name, names))
    return Node(op, [given.get(name) for name in names], node.site)


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return ops.Reshape(allowzero=True)(x, Constant(shape, INT64))
