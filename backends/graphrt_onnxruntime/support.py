"""Which nodes ONNX Runtime can run."""

import functools
from typing import Any, NamedTuple

import numpy as np

from graphrt import Constant, Error, Graph, Input, Node, Op, Tensor, Unknown, ops
from graphrt_onnxruntime.sessions import CPU, open_session

LAYERS = [op for op in vars(ops).values() if isinstance(op, type) and issubclass(op, Op) and op.is_onnx]
LAYERS.append(ops.L2Normalize)
"""Detection nodes stay with other backends, which follow their dialects and their rules for bad data."""

_LARGEST_KEPT_CONSTANT = 16


class _Operand(NamedTuple):
    """What matters of an input for whether a kernel exists, in a form that can be a cache's key."""

    shape: tuple[int | None, ...]
    dtype: str
    values: tuple[float, ...] | None

    def as_tensor(self, name: str) -> Tensor:
        if self.values is None:
            return Input(name, [Unknown() if size is None else size for size in self.shape], self.dtype)
        return Constant(np.array(self.values, self.dtype).reshape([size or 0 for size in self.shape]), self.dtype)


def refusal(node: Node) -> str | None:
    operands = tuple(None if tensor is None else _operand(tensor) for tensor in node.inputs)
    return _known_gap(node.op, node) or _trial(node.op, operands)


def _known_gap(op: Any, node: Node) -> str | None:
    """What it would find out only in a run, or get wrong."""
    x, *others = node.operands
    if any(0 in tensor.shape for tensor in (x, *node.outputs)):
        return "has no kernels for empty tensors"
    if isinstance(op, ops.Mod) and not op.fmod and x.dtype.kind == "f":
        return "has only fmod for reals"
    if getattr(op, "auto_pad", "").startswith("SAME"):
        kernel = op.kernel_shape or others[0].room[2:]
        has_gaps = max(op.dilations, default=1) > 1 or any(stride > size for stride, size in zip(op.strides, kernel))
        if has_gaps or isinstance(op, ops.ConvTranspose):
            return "pads this layer in another way with auto_pad"
    if isinstance(op, ops.Resize) and op.coordinate_transformation_mode == "tf_crop_and_resize":
        return "does not crop an axis whose size stays"
    if isinstance(op, ops.Pad) and op.mode != "constant":
        pads = others[0].value
        if pads is None or node.input("axes") or not _are_within(pads.tolist(), x.room):
            return "repeats a border only by a constant amount that is less than the size"
    return None


def _are_within(pads: list[int], sizes: tuple[int, ...]) -> bool:
    return all(pad == 0 or 0 < pad < size for pad, size in zip(pads, (*sizes, *sizes)))


def _operand(tensor: Tensor) -> _Operand:
    shape = tuple(size if isinstance(size, int) else None for size in tensor.shape)
    if tensor.value is None or tensor.value.size > _LARGEST_KEPT_CONSTANT:
        return _Operand(shape, tensor.dtype.name, None)
    return _Operand(shape, tensor.dtype.name, tuple(tensor.value.ravel().tolist()))


@functools.lru_cache(4096)
def _trial(op: Op, operands: tuple[_Operand | None, ...]) -> str | None:
    """Its kernels cover some dtypes and attributes of each op, and it tells which only when a session is made."""
    inputs = [None if operand is None else operand.as_tensor(f"x{at}") for at, operand in enumerate(operands)]
    try:
        result = op(*inputs)
        outputs = [result] if isinstance(result, Tensor) else result
        open_session(Graph({f"y{at}": tensor for at, tensor in enumerate(outputs)}), CPU, {}, 1)
    except Error as error:
        return error.message
    except Exception as error:  # Its exceptions share no base class.
        return str(error).rpartition(" : ")[2].strip().splitlines()[-1]
    return None
