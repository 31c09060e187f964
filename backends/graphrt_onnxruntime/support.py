"""Which nodes ONNX Runtime can run."""

import functools
from typing import Any

import numpy as np

from graphrt import Constant, Error, Graph, Input, Node, Op, Tensor, Unknown, ops
from graphrt_onnxruntime.sessions import CPU, open_session

LAYERS = [
    op
    for op in map(vars(ops).__getitem__, ops.__all__)
    if op.__module__.rpartition(".")[2]
    not in ("boxes", "control", "heads", "pictures", "priors", "proposals", "rois", "suppression")
]
"""Detection nodes stay with other backends, which follow their dialects and their rules for bad data."""

_LARGEST_KEPT_CONSTANT = 16
_Operand = tuple[tuple[int | None, ...], str, tuple[float, ...] | None]


def refusal(node: Node) -> str | None:
    return _known_gap(node.op, node) or _trial(node.op, tuple(tensor and _operand(tensor) for tensor in node.inputs))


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
    if isinstance(op, ops.Pad) and op.mode != "constant":
        pads, axes = others[0].value, node.input("axes")
        if pads is None or axes or not ((pads >= 0) & (pads < np.tile(x.room, 2)) | (pads == 0)).all():
            return "repeats a border only by a constant amount that is less than the size"
    return None


def _operand(tensor: Tensor) -> _Operand:
    is_kept = tensor.value is not None and tensor.value.size <= _LARGEST_KEPT_CONSTANT
    values = tuple(tensor.value.ravel().tolist()) if is_kept and tensor.value is not None else None
    return tuple(size if isinstance(size, int) else None for size in tensor.shape), tensor.dtype.name, values


@functools.lru_cache(4096)
def _trial(op: Op, operands: tuple[_Operand | None, ...]) -> str | None:
    """Its kernels cover some dtypes and attributes of each op, and it tells which only when a session is made."""
    inputs: list[Tensor | None] = []
    for at, operand in enumerate(operands):
        if operand is None:
            inputs.append(None)
        elif operand[2] is None:
            inputs.append(Input(f"x{at}", [Unknown() if size is None else size for size in operand[0]], operand[1]))
        else:
            inputs.append(
                Constant(np.array(operand[2], operand[1]).reshape([size or 0 for size in operand[0]]), operand[1])
            )
    try:
        result = op(*inputs)
        outputs = [result] if isinstance(result, Tensor) else result
        open_session(Graph({f"y{at}": tensor for at, tensor in enumerate(outputs)}), CPU, {}, 1)
    except Error as error:
        return error.message
    except Exception as error:  # Its exceptions share no base class.
        return str(error).rpartition(" : ")[2].strip().splitlines()[-1]
    return None
