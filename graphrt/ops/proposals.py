"""Nodes that turn a region-proposal network's maps into boxes."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from graphrt.attributes import Above, AtLeast, AtMost, Length, NotEmpty, by_dialect
from graphrt.dims import Dim, at_most, total
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import Layout, expect_im_info, map_dims
from graphrt.tensor import INT32, Tensor, expect


class Proposals(NamedTuple):
    rois: Tensor
    roi_scores: Tensor
    counts: Tensor


def _proposals(rows: Dim, images: Dim) -> Proposals:
    return Proposals(Tensor((rows, 5)), Tensor((rows,)), Tensor((images,), INT32))


class _Proposing(Op):
    pre_nms_topn: Annotated[int, AtLeast(1), "candidates of an image that reach NMS"] = 6000
    post_nms_topn: Annotated[int, AtLeast(1), "rows kept of an image"] = by_dialect(300, paddle=1000)
    iou_threshold: Annotated[float, Above(0), AtMost(1), "a larger IoU suppresses"] = by_dialect(0.7, paddle=0.5)
    min_size: Annotated[float, AtLeast(0), "least side of a box, before scaling"] = by_dialect(16.0, paddle=0.1)

    def _outputs(self, images: Dim, candidates: Dim) -> Proposals:
        return _proposals(at_most(self.pre_nms_topn, self.post_nms_topn, candidates) * images, images)


class Proposal(_Proposing):
    """Faster R-CNN's proposal layer, which makes its own anchors.

    Inputs: `scores [N, 2A, H, W]`, whose second half are the object scores; `deltas [N, 4A, H, W]`; and `im_info`,
    one row or one per image of `(height, width, scale)` or `(height, width, scale_h, scale_w)`.
    A is `len(ratios) * len(scales)`.

    Outputs: `rois [R, 5]` as `(image, x1, y1, x2, y2)`, image after image and best first; `roi_scores [R]`;
    int32 `counts [N]`.
    """

    dialect: Literal["openvino", "caffe"] = "openvino"
    base_size: Annotated[int, AtLeast(1), "side of the anchor with ratio 1 and scale 1"] = 16
    feat_stride: Annotated[int, AtLeast(1), "pixels from cell to cell"] = 16
    ratios: Annotated[Sequence[float], Above(0), NotEmpty, "height / width of the anchors"] = (0.5, 1.0, 2.0)
    scales: Annotated[Sequence[float], Above(0), NotEmpty, "sizes of the anchors, in base sizes"] = (8.0, 16.0, 32.0)
    box_coordinate_scale: Annotated[float, Above(0), "divides dx and dy"] = 1.0
    box_size_scale: Annotated[float, Above(0), "divides dw and dh"] = 1.0
    clip_before_nms: Annotated[bool, "clip decoded boxes to the image"] = True
    clip_after_nms: Annotated[bool, "clip kept boxes to [0, width] and [0, height]"] = False
    normalize: Annotated[bool, "give corners as fractions of the image"] = False
    framework: Annotated[
        Literal["", "tensorflow"], "`tensorflow`: unrounded, clipped anchors, no pixel offset, y before x"
    ] = ""

    def infer(self, scores: Tensor, deltas: Tensor, im_info: Tensor) -> Proposals:
        n, _, h, w = map_dims(scores, "scores")
        anchors = len(self.ratios) * len(self.scales)
        try:
            expect(scores, "scores", (n, 2 * anchors, h, w))
            expect(deltas, "deltas", (n, 4 * anchors, h, w))
        except GraphError as error:
            error.message += f" for {len(self.ratios)} ratios x {len(self.scales)} scales"
            raise
        expect_im_info(im_info, n, 3, 4)
        return self._outputs(n, h * w * anchors)


class GenerateProposals(_Proposing):
    """Detectron's proposal step, which is given its anchors.

    Inputs: `scores [N, A, H, W]` and `deltas [N, 4A, H, W]` (channels last with `layout: NHWC`); `anchors`, either
    `[A, 4]` to be shifted over the map or all of them as `[H, W, A, 4]` or `[H*W*A, 4]`; `im_info` with 2, 3 or 4
    columns; and `variances`, `[4]` or shaped like all the anchors, which multiply the deltas. Outputs are Proposal's.

    `acl` tests `min_size` on the intersection of two boxes, so with `min_size > 0` all its proposals gather around
    the best one. That is what Arm Compute Library computes; trained detectors want `caffe2`.
    """

    dialect: Literal["caffe2", "acl", "paddle", "openvino"] = "caffe2"
    image_size: Annotated[Sequence[float] | None, Above(0), Length(2), "[height, width], in place of `im_info`"] = None
    image_scale: Annotated[float, Above(0), "the scale that goes with `image_size`"] = 1.0
    spatial_scale: Annotated[float, Above(0), "cells per pixel, for `[A, 4]` anchors"] = by_dialect(1.0, caffe2=0.0625)
    pixel_offset: Annotated[bool, "a box is x2 - x1 + 1 wide"] = by_dialect(True, paddle=False, openvino=False)
    eta: Annotated[float, Above(0), AtMost(1), "multiplies a threshold above 0.5 after each kept box"] = 1.0
    layout: Annotated[Layout, "the order of the axes of `scores` and `deltas`"] = "NCHW"

    def infer(
        self,
        scores: Tensor,
        deltas: Tensor,
        anchors: Tensor,
        im_info: Tensor | None = None,
        variances: Tensor | None = None,
    ) -> Proposals:
        n, a, h, w = map_dims(scores, "scores", self.layout)
        expect(scores, "scores")
        if a == 0:
            raise GraphError("input 'scores' has no channels; there must be at least one anchor")
        expect(deltas, "deltas", (n, a * 4, h, w) if self.layout == "NCHW" else (n, h, w, a * 4))
        every_anchor = (h, w, a, 4), (h * w * a, 4)
        expect(anchors, "anchors", (a, 4), *every_anchor)
        if (im_info is None) == (self.image_size is None):
            raise GraphError("needs either the input 'im_info' or the attribute 'image_size', and not both")
        if im_info is not None:
            expect_im_info(im_info, n, 2, 3, 4)
            if self.image_scale != 1:
                raise GraphError("the attribute 'image_scale' goes with 'image_size', not with the input 'im_info'")
        if variances is not None:
            expect(variances, "variances", (4,), *every_anchor)
        return self._outputs(n, h * w * a)


class CollectProposals(Op):
    """Joins the proposals of a pyramid's levels, and keeps the best.

    The inputs are a proposal node's three outputs for each level in turn, and the outputs are those three again. Rows
    come by image and then by falling score; ties go to the earlier level, then to the earlier row.
    """

    keep_top_k: Annotated[int, AtLeast(-1), "rows kept; -1 is all"]
    per_image: Annotated[bool, "`keep_top_k` counts for each image, not for the batch"] = True

    def infer(self, *inputs: Tensor) -> Proposals:
        if len(inputs) % 3:
            raise GraphError(f"got {len(inputs)} inputs, expected rois, scores and counts for each level")
        (images,) = expect(inputs[2], "counts", ["N"], dtype=INT32)
        for rois, scores, counts in zip(inputs[::3], inputs[1::3], inputs[2::3]):
            expect(scores, "scores", expect(rois, "rois", ("R", 5))[:1])
            expect(counts, "counts", [images], dtype=INT32)
        most: Dim | None = None
        if self.keep_top_k >= 0:
            most = images * self.keep_top_k if self.per_image else self.keep_top_k
        return _proposals(at_most(total(rois.shape[0] for rois in inputs[::3]), most), images)
