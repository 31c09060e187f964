"""Nodes that cut a fixed-size patch out of a feature map for each roi."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Literal

from graphrt.attributes import Above, AtLeast, AtMost, Length, NotEmpty
from graphrt.dims import Dim, is_multiple
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import map_dims
from graphrt.tensor import Tensor, expect


def _rows_and_channels(features: Tensor, rois: Tensor) -> tuple[Dim, Dim]:
    expect(features, "features")
    return expect(rois, "rois", ("R", 5))[0], map_dims(features, "features")[1]


class _RoiPooling(Op):
    output_size: Annotated[Sequence[int], AtLeast(1), Length(2), "[oh, ow], the number of bins down and across a roi"]


class _Sampling(_RoiPooling):
    sampling_ratio: Annotated[
        int, AtLeast(0), AtMost(1024), "samples along each side of a bin; 0 is one a cell, rounded up"
    ] = 0
    aligned: Annotated[bool, "shift by half a cell, and allow rois under one cell (ONNX's `half_pixel`)"] = False


class RoIAlign(_Sampling):
    """Pools bilinear samples of `features [N, C, H, W]` over `rois [R, 5]`, giving `[R, C, oh, ow]`.

    A sample more than one cell outside the map is worth 0, and still counts. `max` is onnxruntime's: the largest of
    the weighted terms, four a sample, not of the blended samples.
    """

    spatial_scale: Annotated[float, Above(0), "cells per pixel"] = 1.0
    mode: Annotated[Literal["avg", "max"], "how a bin's samples combine"] = "avg"

    def infer(self, features: Tensor, rois: Tensor) -> Tensor:
        return Tensor((*_rows_and_channels(features, rois), *self.output_size))


class RoIPool(_RoiPooling):
    """Fast R-CNN's pooling of `features [N, C, H, W]` over `rois [R, 5]`, giving `[R, C, oh, ow]`.

    The roi is rounded to whole cells. Each bin is the maximum of the cells it touches, or 0 if there are none.
    """

    spatial_scale: Annotated[float, Above(0), "cells per pixel"] = 1.0

    def infer(self, features: Tensor, rois: Tensor) -> Tensor:
        return Tensor((*_rows_and_channels(features, rois), *self.output_size))


class PSROIPooling(Op):
    """R-FCN's position-sensitive pooling of `features [N, D*g*g, H, W]` over `rois [R, 5]`, giving `[R, D, g, g]`.

    Output `(d, y, x)` is the mean of bin `(y, x)` in channel `(d*g + y)*g + x`, or 0 if the bin has no cells.
    """

    group_size: Annotated[int, AtLeast(1), "g, the number of bins along each side of a roi"]
    spatial_scale: Annotated[float, Above(0), "cells per pixel"] = 1.0

    def infer(self, features: Tensor, rois: Tensor) -> Tensor:
        rows, channels = _rows_and_channels(features, rois)
        bins = self.group_size**2
        if not is_multiple(channels, bins):
            raise GraphError(f"input 'features' has {channels} channels, expected a multiple of group_size^2 = {bins}")
        return Tensor((rows, channels // bins, self.group_size, self.group_size))


class MultiScaleRoIAlign(_Sampling):
    """RoIAlign on the pyramid level that suits each roi's size.

    The inputs are the maps `[N, C, H, W]`, finest first, and then `rois [R, 5]`. The output `[R, C, oh, ow]` is in the
    rois' order. A map's level is `-log2(scale)`, and a roi's
    `floor(canonical_level + log2(sqrt(area) / canonical_scale) + 1e-6)`. A flipped roi goes to the finest.
    """

    scales: Annotated[
        Sequence[float], Above(0), NotEmpty, "cells per pixel of each map: powers of two, each half the last"
    ]
    canonical_scale: Annotated[float, Above(0), "the side of a roi that goes to `canonical_level`"] = 224.0
    canonical_level: Annotated[int, "the level of a roi whose side is `canonical_scale`"] = 4
    pixel_offset: Annotated[bool, "a roi is x2 - x1 + 1 wide, when its level is chosen"] = False

    def check(self) -> None:
        mantissa, _ = math.frexp(self.scales[0])
        is_power_of_two = mantissa == 0.5
        if not is_power_of_two or any(finer != 2 * coarser for finer, coarser in itertools.pairwise(self.scales)):
            raise GraphError(f"'scales' is {list(self.scales)}, expected powers of two, each half the one before")

    def infer(self, *inputs: Tensor) -> Tensor:
        *maps, rois = inputs
        if len(maps) != len(self.scales):
            raise GraphError(
                f"got {len(maps)} feature map(s) before the rois, expected one for each of {len(self.scales)} 'scales'"
            )
        for features in maps:
            rows, channels = _rows_and_channels(features, rois)
            expect(features, "features", (*maps[0].shape[:2], "H", "W"))
        return Tensor((rows, channels, *self.output_size))
