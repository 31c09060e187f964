"""Checks that several families of ops share."""

from typing import Any, Literal, TypeAlias

from graphrt.dims import Dim, Shape, Unknown, differ, show
from graphrt.errors import GraphError
from graphrt.tensor import FLOAT, INT64, DType, Tensor, expect

Layout: TypeAlias = Literal["NCHW", "NHWC"]


def map_dims(tensor: Tensor, role: str, layout: Layout = "NCHW") -> tuple[Dim, Dim, Dim, Dim]:
    """(N, C, H, W) of a feature map that is not empty."""
    shape = expect(tensor, role, tuple(layout), dtype=None)
    n, c, h, w = (shape[layout.index(axis)] for axis in "NCHW")
    if 0 in (n, h, w):
        raise GraphError(f"input {role!r} has shape {show(shape)}, an empty map; N, H and W must be at least 1")
    return n, c, h, w


def expect_im_info(im_info: Tensor, images: Dim | str, *widths: int) -> None:
    """One row for all images, with or without an axis for it, or a row for each. A row has any of the `widths`."""
    expect(im_info, "im_info", *(shape for k in widths for shape in ((k,), (1, k), (images, k))))
    if im_info.shape[0] == 0:
        raise GraphError("input 'im_info' has no rows")


def int_list(tensor: Tensor, role: str) -> list[int] | None:
    """The value of an input such as `shape` or `axes`, or None while it is not known."""
    expect(tensor, role, ["K"], dtype=None)
    expect_indices(tensor, role)
    return None if tensor.value is None else list(tensor.value.tolist())


def known_length(tensor: Tensor, role: str) -> int:
    expect(tensor, role, ["K"], dtype=None)
    if not tensor.is_static:
        raise GraphError(f"the length of input {role!r} decides the output's rank, so it must be known")
    return tensor.sizes[0]


def partial_list(tensor: Tensor, role: str) -> list[int | None]:
    """As `int_list`, with None for each unknown entry. Exporters join shapes from known and computed parts."""
    if (values := int_list(tensor, role)) is not None:
        return list(values)
    if tensor.node and tensor.node.op.op_name == "Concat":
        return [value for part in tensor.node.operands for value in partial_list(part, role)]
    return [None] * known_length(tensor, role)


def sizes_from(tensor: Tensor, role: str) -> list[Dim]:
    """As `partial_list`, for an input whose values are sizes."""
    values = partial_list(tensor, role)
    if any(value is not None and value < 0 for value in values):
        raise GraphError(f"input {role!r} is {values}, expected sizes >= 0")
    return [Unknown() if value is None else value for value in values]


def expect_least_rank(x: Tensor, rank: int, form: str) -> None:
    if x.rank < rank:
        raise GraphError(f"input 'x' has shape {show(x.shape)}, expected {form}")


def expect_real(tensor: Tensor, role: str = "x") -> Tensor:
    """A new tensor like this one, which must be float32 or float64."""
    return Tensor(expect(tensor, role, dtype=tensor.dtype if tensor.dtype.kind == "f" else FLOAT), tensor.dtype)


def expect_indices(tensor: Tensor, role: str = "indices") -> Shape:
    """Signed integers of any width."""
    return expect(tensor, role, dtype=tensor.dtype if tensor.dtype.kind == "i" else INT64)


def expect_scalar(tensor: Tensor, role: str, dtype: DType) -> Any:
    """The one element's value, or None while it is not known."""
    expect(tensor, role, [1] * tensor.rank, dtype=dtype)
    return None if tensor.value is None else tensor.value.item()


def expect_broadcast(tensor: Tensor, role: str, shape: Shape, dtype: DType = FLOAT) -> None:
    """`tensor` must broadcast to `shape` without changing it."""
    sizes = zip(reversed(expect(tensor, role, dtype=dtype)), reversed(shape))
    if tensor.rank > len(shape) or any(differ(size, 1) and differ(size, wanted) for size, wanted in sizes):
        raise GraphError(f"input {role!r} has shape {show(tensor.shape)}, which does not broadcast to {show(shape)}")
