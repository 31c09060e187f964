"""Nodes that change each box on its own."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from graphrt.attributes import Above, Length, by_dialect
from graphrt.dims import show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_im_info
from graphrt.tensor import INT32, Tensor, expect

LOG_SCALE_LIMIT = math.log(1000 / 16)
"""Detectron's: a box of 16 pixels may grow to 1000."""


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


class BoxDecode(Op):
    """Moves and scales boxes by predicted deltas.

    Inputs: `boxes [M, 4]`, or rois `[M, 5]` whose first column is ignored; `deltas [M, 4K]` or `[N, M, 4K]`, K sets of
    `(dx, dy, dw, dh)` a box; and `variances [M, 4]`, which multiply the deltas. The output is shaped like `deltas`.
    """

    dialect: Literal["torchvision", "paddle", "acl"] = "torchvision"
    weights: Annotated[Sequence[float], Above(0), Length(4), "divide the deltas; not with `variances`"] = (1.0,) * 4
    image_size: Annotated[
        Sequence[float] | None, Above(0), Length(2), "[height, width] to clip to, divided by `scale`; `acl` needs it"
    ] = None
    scale: Annotated[float, Above(0), "divides the boxes first"] = 1.0
    apply_scale: Annotated[bool, "multiply the result by `scale`"] = False
    pixel_offset: Annotated[bool, "a box is x2 - x1 + 1 wide"] = by_dialect(False, acl=True)
    correct_coords: Annotated[bool, "take the pixel offset off x2 and y2 again"] = by_dialect(True, acl=False)
    max_log_scale: Annotated[float | None, "caps dw and dh"] = by_dialect(LOG_SCALE_LIMIT, paddle=None)

    def check(self) -> None:
        if self.dialect == "acl" and self.image_size is None:
            raise GraphError("the dialect 'acl' needs the attribute 'image_size'")

    def infer(self, boxes: Tensor, deltas: Tensor, variances: Tensor | None = None) -> Tensor:
        count, _ = expect(boxes, "boxes", ("M", 4), ("M", 5))
        width = expect(deltas, "deltas", (count, "4K"), ("N", count, "4K"))[-1]
        if isinstance(width, int) and (width % 4 or not width):
            raise GraphError(f"input 'deltas' has shape {show(deltas.shape)}, expected a last axis of 4K")
        if variances is not None:
            expect(variances, "variances", (count, 4))
            if "weights" in self.attributes:
                raise GraphError("give the input 'variances' or the attribute 'weights', not both")
        return Tensor(deltas.shape)
