"""Chooses among rotated boxes by comparing Gaussians in their place."""

from typing import Annotated, Literal

from graphrt.attributes import AtLeast, AtMost
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops.suppression import ClassDetections, MulticlassNMS
from graphrt.tensor import Tensor, expect


class GaussianNMS(Op):
    """Suppresses rotated boxes within each class, as Ultralytics does, and keeps each image's best.

    Inputs and outputs are MulticlassNMS's, with E `extras` a row in place of the landmarks. A box is the rectangle
    before it is turned about its centre. The first of the extras, which are required, is the angle in radians; a
    positive one turns +x towards +y. A row whose box or angle is not finite is never a candidate.

    Each box stands for the Gaussian with the rectangle's mean and covariance. The probabilistic IoU of two is 1 minus
    their Hellinger distance. A candidate is dropped if it overlaps a better one of its class, even one that is itself
    dropped. The formula's guard against division by zero is 1e-7, so boxes should be in pixels, not fractions.
    """

    score_threshold: Annotated[float, "a candidate scores more than this"] = 0.0
    iou_threshold: Annotated[float, AtLeast(0), AtMost(1), "a larger probabilistic IoU suppresses"] = 0.5
    nms_top_k: Annotated[int, AtLeast(-1), "candidates of a class that reach NMS; -1 is all"] = -1
    keep_top_k: Annotated[int, AtLeast(-1), "rows kept of an image; -1 is all"] = -1
    background_label: Annotated[int, AtLeast(-1), "the class that is never reported; -1 is none"] = -1
    sort_by: Annotated[Literal["score", "class"], "the order of an image's rows"] = "score"
    class_agnostic: Annotated[bool, "all classes suppress each other, and share one `nms_top_k`"] = False

    def infer(
        self, boxes: Tensor, scores: Tensor, row_counts: Tensor | None = None, extras: Tensor | None = None
    ) -> ClassDetections:
        upright = MulticlassNMS(**self.attributes).infer(boxes, scores, row_counts)
        if extras is None:
            raise GraphError("input 'extras' is required: its first column is the angle")
        columns = expect(extras, "extras", (*scores.shape[:-1], "E"))[-1]
        if columns == 0:
            raise GraphError("input 'extras' has no columns; the first is the angle")
        return upright._replace(detections=Tensor((upright.detections.shape[0], 6 + columns)))
