"""Layers that interpolate."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np

from graphrt.dims import Dim, Unknown, differ, normalize_axes
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_indices, expect_real
from graphrt.tensor import Tensor, expect


class Resize(Op, onnx=True):
    """`x` resampled by `scales` or to `sizes`. `roi` is read only by `tf_crop_and_resize`."""

    value_inputs: ClassVar[tuple[str, ...]] = ("roi", "scales", "sizes")

    mode: Annotated[Literal["nearest", "linear", "cubic"], "the interpolation"] = "nearest"
    coordinate_transformation_mode: Annotated[
        Literal[
            "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
            "tf_half_pixel_for_nn", "tf_crop_and_resize",
        ],
        "where an output element lies in the input",
    ] = "half_pixel"  # fmt: skip
    nearest_mode: Annotated[
        Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"], "how `nearest` rounds"
    ] = "round_prefer_floor"
    cubic_coeff_a: Annotated[float, "the coefficient of Keys' cubic kernel"] = -0.75
    antialias: Annotated[bool, "widen the kernel when shrinking"] = False
    exclude_outside: Annotated[bool, "taps outside the input weigh nothing, and do not repeat the edge"] = False
    extrapolation_value: Annotated[float, "what `tf_crop_and_resize` gives outside the input"] = 0.0
    axes: Annotated[Sequence[int] | None, "what `roi`, `scales` and `sizes` refer to; by default all"] = None
    keep_aspect_ratio_policy: Annotated[
        Literal["stretch", "not_larger", "not_smaller"], "other than `stretch`, one scale serves all `sizes`"
    ] = "stretch"

    def resized_axes(self, rank: int) -> tuple[int, ...]:
        return normalize_axes(range(rank) if self.axes is None else self.axes, rank)

    def targets(self, lengths: Sequence[int], values: Sequence[float], are_sizes: bool) -> list[tuple[int, float]]:
        """The new length and the scale of each resized axis."""
        if not are_sizes:
            return [
                (math.floor(np.float32(length) * np.float32(scale)), scale) for length, scale in zip(lengths, values)
            ]
        scales = [size / length if length else 1.0 for length, size in zip(lengths, values)]
        if self.keep_aspect_ratio_policy == "stretch":
            return [(int(size), scale) for size, scale in zip(values, scales)]
        scale = (min if self.keep_aspect_ratio_policy == "not_larger" else max)(scales)
        return [(math.floor(length * scale + 0.5), scale) for length in lengths]

    def infer(
        self, x: Tensor, roi: Tensor | None = None, scales: Tensor | None = None, sizes: Tensor | None = None
    ) -> Tensor:
        axes = self.resized_axes(x.rank)
        given = [tensor for tensor in (scales, sizes) if tensor and tensor.shape != (0,)]  # Empty means left out.
        if len(given) != 1:
            raise GraphError("needs exactly one of the inputs 'scales' and 'sizes'")
        (amounts,) = given
        are_sizes = amounts is sizes
        if are_sizes:
            expect(amounts, "sizes", [len(axes)], dtype=None)
            expect_indices(amounts, "sizes")
        else:
            expect(amounts, "scales", [len(axes)])
        if self.mode != "nearest":
            expect_real(x)
        if self.coordinate_transformation_mode == "tf_crop_and_resize":
            expect(expect_real(roi or Tensor([0]), "roi"), "roi", [2 * len(axes)], dtype=None)

        lengths = [x.shape[axis] for axis in axes]
        shape = list(x.shape)
        for axis, old, new in zip(axes, lengths, self._new_lengths(lengths, amounts, are_sizes)):
            if old == 0 and differ(new, 0):
                raise GraphError("cannot stretch an empty axis")
            shape[axis] = new
        return Tensor(shape, x.dtype)

    def _new_lengths(self, lengths: Sequence[Dim], amounts: Tensor, are_sizes: bool) -> list[Dim]:
        """Of the resized axes, as far as they are known."""
        if amounts.value is None:
            return [Unknown() for _ in lengths]
        values = amounts.value.tolist()
        if not all(0 <= value < 2**31 and (value or are_sizes) for value in values):
            raise GraphError(f"cannot resize by {values}")
        known = [length for length in lengths if isinstance(length, int)]
        if known and len(known) == len(lengths):
            return [length for length, _ in self.targets(known, values, are_sizes)]
        if not are_sizes:
            return [length if scale == 1 else Unknown() for length, scale in zip(lengths, values)]
        return list(values) if self.keep_aspect_ratio_policy == "stretch" else [Unknown() for _ in lengths]


class GridSample(Op, onnx=True):
    """`x [N, C, H, W]` read at `grid [N, h, w, 2]`, whose (x, y) run from -1 to 1 over the map; any rank."""

    mode: Annotated[Literal["linear", "nearest", "cubic"], "the interpolation"] = "linear"
    padding_mode: Annotated[Literal["zeros", "border", "reflection"], "what lies outside"] = "zeros"
    align_corners: Annotated[bool, "-1 and 1 are the outer cells' centres, not their edges"] = False

    def infer(self, x: Tensor, grid: Tensor) -> Tensor:
        if len(expect(x, "x")) < 3 or 0 in x.shape[2:]:
            raise GraphError("input 'x' must be [N, C, H, W] or the like, and its map not empty")
        positions = expect(grid, "grid", (x.shape[0], *["size"] * (x.rank - 2), x.rank - 2))[1:-1]
        return Tensor((*x.shape[:2], *positions))
