"""Nodes that change each box on its own."""

from typing import Literal

from graphrt.dims import show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_im_info
from graphrt.tensor import INT32, Tensor, expect


class BoxClip(Op):
    """Clips boxes to their image.

    `boxes` is `[R, 4k]` or `[R, k, 4]`, with int32 `counts [N]` giving each image's rows unless `im_info` has only
    one; or rois `[R, 5]`, whose first column names the image. The output is shaped like `boxes`.

    `paddle` clips x to `[0, round(width / scale) - 1]`; `torchvision` clips it to `[0, width]` and needs no scale.
    """

    dialect: Literal["paddle", "torchvision"] = "paddle"

    def infer(self, boxes: Tensor, im_info: Tensor, counts: Tensor | None = None) -> Tensor:
        width = expect(boxes, "boxes", ("R", "4k"), ("R", "k", 4), ("R", 5))[-1]
        if isinstance(width, int) and width != 5 and (width % 4 or not width):
            raise GraphError(f"input 'boxes' has shape {show(boxes.shape)}, expected [R, 4k], [R, k, 4] or [R, 5]")
        images = "N" if counts is None else expect(counts, "counts", ["N"], dtype=INT32)[0]
        expect_im_info(im_info, images, *((3,) if self.dialect == "paddle" else (2, 3)))
        several = im_info.rank == 2 and isinstance(im_info.shape[0], int) and im_info.shape[0] > 1
        if several and counts is None and isinstance(width, int) and width != 5:
            raise GraphError(f"input 'counts' is needed, because 'im_info' has {im_info.shape[0]} rows")
        return Tensor(boxes.shape)
