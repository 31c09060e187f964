"""Checks that several families of ops share."""

from typing import Literal, TypeAlias

from graphrt.dims import Dim, show
from graphrt.errors import GraphError
from graphrt.tensor import INT64, Tensor, expect

Layout: TypeAlias = Literal["NCHW", "NHWC"]


def map_dims(tensor: Tensor, role: str, layout: Layout = "NCHW") -> tuple[Dim, Dim, Dim, Dim]:
    """(N, C, H, W) of a feature map that is not empty."""
    shape = expect(tensor, role, tuple(layout), dtype=None)
    n, c, h, w = (shape[layout.index(axis)] for axis in "NCHW")
    if 0 in (n, h, w):
        raise GraphError(f"input {role!r} has shape {show(shape)}, an empty map; N, H and W must be at least 1")
    return n, c, h, w


def expect_im_info(im_info: Tensor, images: Dim | str, *widths: int) -> None:
    expect(im_info, "im_info", *(shape for k in widths for shape in ((k,), (1, k), (images, k))))
    if im_info.shape[0] == 0:
        raise GraphError("input 'im_info' has no rows")


def int_list(tensor: Tensor, role: str) -> list[int] | None:
    """The value of an input such as `shape` or `axes`, or None while it is not known."""
    expect(tensor, role, ["K"], dtype=tensor.dtype if tensor.dtype.kind == "i" else INT64)
    return None if tensor.value is None else list(tensor.value.tolist())


def known_length(tensor: Tensor, role: str) -> int:
    if not tensor.is_static:
        raise GraphError(f"the length of input {role!r} decides the output's rank, so it must be known")
    return tensor.sizes[0]
