"""Nodes that lay boxes over a feature map."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from graphrt.attributes import Above, AtLeast, Length, NotEmpty, by_dialect
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import Layout, map_dims
from graphrt.tensor import Tensor, expect


class _Priors(Op):
    shape_inputs: ClassVar[tuple[str, ...]] = ("feature", "image")

    variances: Annotated[Sequence[float], Above(0), Length(1, 4), "one value for all four, or four"] = (0.1,)
    clip: Annotated[bool, "limit the corners to [0, 1]"] = False
    offset: Annotated[float, "where a cell's centre lies, in steps"] = 0.5
    step_w: Annotated[float, AtLeast(0), "pixels from cell to cell; if either step is 0, both are image / map"] = 0.0
    step_h: Annotated[float, AtLeast(0), "as `step_w`, vertically"] = 0.0
    image_size: Annotated[Sequence[int] | None, AtLeast(1), Length(2), "[height, width], in place of `image`"] = None
    layout: Annotated[Layout, "the order of the axes of `feature` and `image`"] = "NCHW"

    @property
    def boxes_per_cell(self) -> int:
        raise NotImplementedError

    def infer(self, feature: Tensor, image: Tensor | None = None) -> Tensor:
        _, _, height, width = map_dims(feature, "feature", self.layout)
        if image is not None:
            map_dims(image, "image", self.layout)
        elif self.image_size is None:
            raise GraphError("needs the input 'image' or the attribute 'image_size'")
        return Tensor((1, 2, height * width * (4 * self.boxes_per_cell)))


class PriorBox(_Priors):
    """SSD's default boxes for one feature map, as fractions of the image.

    Only the height and width of `feature` and `image` (rank 4, any dtype) are read. The output is
    `[1, 2, 4*H*W*P]` for any batch size: plane 0 holds the boxes, cells row by row, and plane 1 their variances.

    A cell has, for each min size `s`: a square of side `s`; a square of side `sqrt(s * max size)` if there are
    `max_sizes`; and a box `s*sqrt(r)` wide and `s/sqrt(r)` high for each aspect ratio `r` other than 1.
    """

    dialect: Literal["acl", "caffe", "openvino", "paddle"] = "acl"
    min_sizes: Annotated[Sequence[float], Above(0), "in pixels; give these or `fixed_sizes`"] = ()
    max_sizes: Annotated[Sequence[float], Above(0), "none, or one for each min size"] = ()
    aspect_ratios: Annotated[Sequence[float], Above(0), "width / height; 1 is implied and repeats are dropped"] = ()
    flip: Annotated[bool, "add 1/r after each ratio r"] = by_dialect(True, openvino=False, paddle=False)
    variances: Annotated[Sequence[float], Above(0), Length(1, 4), "one value for all four, or four"] = by_dialect(
        (0.1,), paddle=(0.1, 0.1, 0.2, 0.2)
    )
    min_max_aspect_ratios_order: Annotated[bool, "the max box comes second, not last"] = by_dialect(True, paddle=False)
    scale_all_sizes: Annotated[
        bool,
        "if false (MXNet), sizes and steps are fractions of the image's height, and only the first size has ratios",
    ] = True
    fixed_sizes: Annotated[Sequence[int], AtLeast(1), "sizes of boxes repeated on a grid within each cell"] = ()
    densities: Annotated[Sequence[int], AtLeast(1), "that grid's side, for each fixed size"] = ()
    fixed_ratios: Annotated[Sequence[float], Above(0), "ratios of the fixed sizes, in place of `aspect_ratios`"] = ()

    def check(self) -> None:
        if bool(self.min_sizes) == bool(self.fixed_sizes):
            raise GraphError("exactly one of the attributes 'min_sizes' and 'fixed_sizes' must be given")
        if self.max_sizes and len(self.max_sizes) != len(self.min_sizes):
            raise GraphError(f"'max_sizes' has {len(self.max_sizes)} values, expected one per min size")
        if any(large < small for small, large in zip(self.min_sizes, self.max_sizes)):
            raise GraphError(f"'max_sizes' is {list(self.max_sizes)}, expected each >= {list(self.min_sizes)}")
        if not self.scale_all_sizes and (self.max_sizes or not self.min_sizes):
            raise GraphError("'scale_all_sizes: false' needs 'min_sizes' and forbids 'max_sizes'")
        if len(self.densities) != len(self.fixed_sizes):
            raise GraphError(f"'densities' has {len(self.densities)} values, expected one for each of 'fixed_sizes'")
        if self.fixed_ratios and not self.fixed_sizes:
            raise GraphError("'fixed_ratios' needs 'fixed_sizes'")

    @property
    def ratios(self) -> list[float]:
        ratios = [1.0]
        for ratio in self.aspect_ratios:
            if all(abs(ratio - other) >= 1e-6 for other in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        return ratios

    @property
    def boxes_per_cell(self) -> int:
        if self.fixed_sizes:
            return len(self.fixed_ratios or self.ratios) * sum(density**2 for density in self.densities)
        if not self.scale_all_sizes:
            return len(self.min_sizes) + len(self.ratios) - 1
        return len(self.min_sizes) * len(self.ratios) + len(self.max_sizes)


class PriorBoxClustered(_Priors):
    """PriorBox with each cell's boxes listed outright. Inputs and output are PriorBox's."""

    dialect: Literal["openvino"] = "openvino"
    widths: Annotated[Sequence[float], Above(0), NotEmpty, "in pixels"]
    heights: Annotated[Sequence[float], Above(0), NotEmpty, "one for each width"]
    clip: Annotated[bool, "limit the corners to [0, 1]"] = True

    def check(self) -> None:
        if len(self.widths) != len(self.heights):
            raise GraphError(f"'widths' has {len(self.widths)} values and 'heights' {len(self.heights)}")

    @property
    def boxes_per_cell(self) -> int:
        return len(self.widths)


class ComputeAllAnchors(Op):
    """Shifts `anchors [A, 4]` over a map. Row `(h*W + w)*A + a` is `anchors[a] + (w, h, w, h) / spatial_scale`."""

    dialect: Literal["acl"] = "acl"
    feat_width: Annotated[int, AtLeast(1), "W, the width of the map in cells"]
    feat_height: Annotated[int, AtLeast(1), "H, the height of the map in cells"]
    spatial_scale: Annotated[float, Above(0), "cells per pixel"] = 1.0

    def infer(self, anchors: Tensor) -> Tensor:
        count, _ = expect(anchors, "anchors", ("A", 4))
        if count == 0:
            raise GraphError("input 'anchors' has no rows")
        return Tensor((count * (self.feat_height * self.feat_width), 4))
