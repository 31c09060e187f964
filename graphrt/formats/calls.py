"""Op calls for readers whose files compute shapes and axes from constants, which `infer` must see as values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from graphrt import ops
from graphrt.backend.registry import FALLBACK, Preference
from graphrt.dims import differ
from graphrt.errors import GraphError, InputError
from graphrt.folding import fold
from graphrt.formats.unsupported import NotSupported
from graphrt.graph import Graph
from graphrt.model import compile
from graphrt.op import Node, Op
from graphrt.passes.cut import with_shapes
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.plan import Options
from graphrt.tensor import INT64, Array, Constant, DType, Tensor

Build: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
UPSAMPLE = ops.Resize(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
"""Resizing as it was before ONNX had modes, and as Caffe and Darknet do it."""
_LARGEST_FOLDED_BYTES = 4096
"""Larger results stay nodes, so that a converted file does not swell; the scheduler folds them."""


def call_all(op: Op, *inputs: Any) -> Sequence[Tensor]:
    result = op(*inputs)
    node = (result if isinstance(result, Tensor) else result[0]).node
    assert node is not None
    return (folded(node) if _is_small(node) else None) or node.outputs


def folded(node: Node) -> Sequence[Tensor] | None:
    try:
        return fold(node, Preference(FALLBACK, fallback=False), Options(1, lambda graph: compile(graph, FALLBACK).run))
    except InputError as error:
        raise GraphError(error.message, error.place) from None


def with_known_shapes(graph: Graph, shapes: Mapping[str, Sequence[int]]) -> Graph:
    """The graph for inputs of these shapes, with the sizes that it computes from them worked out."""

    def fold_small(node: Node, read_once: ReadOnce) -> Replacement:
        return folded(node) if _is_small(node) else None

    return rewrite(with_shapes(graph, shapes), fold_small)


def _is_small(node: Node) -> bool:
    return all(tensor.nbytes <= _LARGEST_FOLDED_BYTES for tensor in node.outputs)


def call(op: Op, *inputs: Any) -> Tensor:
    return call_all(op, *inputs)[0]


def ints(*values: int) -> Constant:
    return Constant(values, INT64)


def reshape(x: Tensor, *shape: int) -> Tensor:
    return call(ops.Reshape(), x, ints(*shape))


def take(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    return call(ops.Slice(), x, ints(start), ints(stop), ints(axis))


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else call(ops.Cast(to=dtype.name), x)


def sizes_along(x: Tensor, axes: Sequence[int]) -> Tensor:
    return call(ops.Gather(), call(ops.Shape(), x), ints(*axes))


def per_channel(values: Tensor, rank: int) -> Tensor:
    return reshape(values, -1, *[1] * (rank - 2))


def value_of(tensor: Tensor, what: str) -> Any:
    if tensor.value is None:
        raise GraphError(f"{what} must be a constant")
    return tensor.value.tolist()


def constant_array(tensor: Tensor, what: str) -> Array:
    """Of an input that the format allows to be computed, and graphrt does not."""
    if tensor.value is None:
        raise NotSupported(f"the input {what!r} computed at run time")
    return tensor.value


def constant_list(tensor: Tensor, what: str) -> list[Any]:
    return list(constant_array(tensor, what).ravel().tolist())


def constant_number(tensor: Tensor, what: str) -> Any:
    values = constant_array(tensor, what)
    if values.size != 1:
        raise GraphError(f"the input {what!r} has {values.size} values, expected one")
    return values.item()


def as_rois(boxes: Tensor, images: Tensor) -> Tensor:
    column = call(ops.Unsqueeze(), call(ops.Cast(to="float32"), images), ints(1))
    return call(ops.Concat(axis=1), column, boxes)


def without_image_column(priors: Tensor) -> Tensor:
    """DetectionOutput's priors from rois, which have five numbers each."""
    if priors.rank != 3 or differ(priors.shape[1], 1):
        raise GraphError(f"pixel priors are {priors}, expected [N, 1, 5P] with the variances encoded in the target")
    return reshape(take(reshape(priors, 0, 0, -1, 5), 3, 1, 5), 0, 0, -1)
