"""Nodes that choose among overlapping boxes."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from graphrt.attributes import Above, AtLeast, AtMost, Length
from graphrt.dims import Dim, Unknown, at_most, is_multiple, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_scalar
from graphrt.tensor import FLOAT, INT32, INT64, Tensor, expect


class _ByClass(Op):
    score_threshold: Annotated[float, "a candidate scores more than this"] = 0.0
    iou_threshold: Annotated[float, AtLeast(0), AtMost(1), "a larger IoU suppresses"] = 0.5
    eta: Annotated[float, Above(0), AtMost(1), "multiplies a threshold above 0.5 after each kept box"] = 1.0
    nms_top_k: Annotated[int, AtLeast(-1), "candidates of a class that reach NMS; -1 is all"] = -1
    keep_top_k: Annotated[int, AtLeast(-1), "rows kept of an image; -1 is all"] = -1
    background_label: Annotated[int, AtLeast(-1), "the class that is never reported; -1 is none"] = -1
    sort_by: Annotated[Literal["score", "class"], "the order of an image's rows"] = "score"

    def _rows_per_image(self, boxes: Dim, classes: Dim) -> Unknown:
        if isinstance(classes, int) and self.background_label >= classes:
            raise GraphError(f"'background_label' is {self.background_label}, but there are {classes} classes")
        per_class = at_most(boxes, None if self.nms_top_k < 0 else self.nms_top_k)
        return at_most(per_class * classes, None if self.keep_top_k < 0 else self.keep_top_k)


class SsdDetections(NamedTuple):
    detections: Tensor
    counts: Tensor


class DetectionOutput(_ByClass):
    """SSD's last step: decodes boxes against priors, then suppresses within each class.

    Inputs: `loc [N, P*L*4]`, with L = 1 if `share_location` and else the number of classes; `conf [N, P*C]`, already
    probabilities; `priors [1 or N, 2, 4P]`, boxes and then variances.

    Outputs: `detections [R, 7]` as `(image, class, score, x1, y1, x2, y2)`; int32 `counts [N]`.

    With `normalized: false` priors are in pixels: `caffe` keeps them so, with a pixel offset of 1, and `openvino`
    divides them by `image_size`.
    """

    dialect: Literal["caffe", "openvino"] = "caffe"
    num_classes: Annotated[int, AtLeast(1), "C, the background included"]
    share_location: Annotated[bool, "one box per prior, not one per prior and class"] = True
    background_label: Annotated[int, AtLeast(-1), "the class that is never reported; -1 is none"] = 0
    code_type: Annotated[
        Literal["center_size", "corner"], "whether `loc` changes a prior's centre and size, or its corners"
    ] = "center_size"
    variance_encoded_in_target: Annotated[bool, "`loc` needs no variances, and their row may be absent"] = False
    clip_before_nms: Annotated[bool, "clip decoded boxes to the image"] = False
    clip_after_nms: Annotated[bool, "clip kept boxes to the image"] = False
    decrease_label_id: Annotated[
        bool, "MXNet's way: a prior offers its best class, `>=` passes, `nms_top_k` is per image, classes are one less"
    ] = False
    normalized: Annotated[bool, "priors are fractions of the image"] = True
    image_size: Annotated[Sequence[float] | None, Above(0), Length(2), "[height, width], for pixel priors"] = None
    sort_by: Annotated[Literal["score", "class"], "the order of an image's rows"] = "class"

    def check(self) -> None:
        if self.decrease_label_id and self.background_label != 0:
            raise GraphError(f"'decrease_label_id' needs 'background_label' 0, got {self.background_label}")
        clips = self.clip_before_nms or self.clip_after_nms
        if not self.normalized and self.image_size is None and (clips or self.dialect == "openvino"):
            raise GraphError(f"'normalized: false' needs 'image_size' {'to clip' if clips else 'in this dialect'}")

    def infer(self, loc: Tensor, conf: Tensor, priors: Tensor) -> SsdDetections:
        images, _ = expect(loc, "loc", ("N", "P*L*4"))
        planes = (1, 2) if self.variance_encoded_in_target else (2,)
        values = expect(priors, "priors", *((n, rows, "4P") for rows in planes for n in (1, images)))[2]
        if not is_multiple(values, 4):
            raise GraphError(f"input 'priors' has shape {show(priors.shape)}, expected four values a prior")
        try:
            expect(loc, "loc", (images, values * (1 if self.share_location else self.num_classes)))
            expect(conf, "conf", (images, values // 4 * self.num_classes))
        except GraphError as error:
            error.message += f" for {values // 4} priors and {self.num_classes} classes"
            raise
        rows = self._rows_per_image(values // 4, self.num_classes) * images
        return SsdDetections(Tensor((rows, 7)), Tensor((images,), INT32))


class ClassDetections(NamedTuple):
    detections: Tensor
    indices: Tensor
    counts: Tensor


class MulticlassNMS(_ByClass):
    """Suppresses within each class, by one of six methods, and keeps each image's best.

    Inputs: `boxes [N, M, 4 or 4C]` and `scores [N, M, C]`; or `boxes [T, 4 or 4C]`, `scores [T, C]` and int32
    `row_counts [N]`, which add up to T. A last axis of 4C holds a box for each class. `landmarks` has E values a row,
    which are passed on with it: points, or any others, such as a mask's coefficients.

    Outputs: `detections [R, 6 + E]` as `(x1, y1, x2, y2, score, class, landmarks)`; int32 `indices [R]`, the input row
    counted through the batch; int32 `counts [N]`.

    `weighted` is BlazeFace's: it keeps what `hard` does, but a box and its landmarks become the mean, weighted by
    score, of itself and those that it was the first to suppress.

    The soft methods take the best remaining candidate and multiply the others' scores by `1 - iou` (above
    `iou_threshold`) or by `exp(-iou^2 / sigma)`, dropping those that fall to `score_threshold`. The matrix methods
    multiply each score by the least, over better candidates j, of `(1 - iou) / (1 - m)` or
    `exp((m^2 - iou^2) / sigma)`, where m is j's own largest IoU with a better one.
    """

    method: Annotated[
        Literal["hard", "weighted", "soft_linear", "soft_gaussian", "matrix_linear", "matrix_gaussian"],
        "only `hard` uses `eta`",
    ] = "hard"
    pixel_offset: Annotated[bool, "a box is x2 - x1 + 1 wide"] = False
    class_agnostic: Annotated[bool, "all classes suppress each other, and share one `nms_top_k`"] = False
    min_size: Annotated[float | None, AtLeast(0), "least side of a candidate"] = None
    sigma: Annotated[float, Above(0), "the larger, the less the Gaussian methods lower a score"] = 0.5
    post_threshold: Annotated[float, AtLeast(0), "the matrix methods keep what then scores more"] = 0.0

    def check(self) -> None:
        if self.method == "weighted" and self.score_threshold < 0:
            raise GraphError(f"'score_threshold' is {self.score_threshold}, but the method 'weighted' needs scores > 0")

    def infer(
        self, boxes: Tensor, scores: Tensor, row_counts: Tensor | None = None, landmarks: Tensor | None = None
    ) -> ClassDetections:
        if row_counts is None and scores.rank == 2:
            raise GraphError("'scores' of shape [T, C] need the input 'row_counts'; without it, expected [N, M, C]")
        *rows, classes = expect(scores, "scores", "NMC" if row_counts is None else "TC")
        if classes == 0:
            raise GraphError("input 'scores' has no classes")
        expect(boxes, "boxes", (*rows, 4), (*rows, classes * 4))
        images = rows[0] if row_counts is None else expect(row_counts, "row_counts", ["N"], dtype=INT32)[0]
        found = self._rows_per_image(rows[-1], classes) * images
        extra = 0 if landmarks is None else expect(landmarks, "landmarks", (*rows, "2L"))[-1]
        return ClassDetections(Tensor((found, 6 + extra)), Tensor((found,), INT32), Tensor((images,), INT32))


class Selected(NamedTuple):
    selected: Tensor
    counts: Tensor


class _Selecting(Op):
    max_output_boxes_per_class: Annotated[int, "0 or less selects nothing"] = 0
    iou_threshold: Annotated[float, AtLeast(0), AtMost(1), "a larger IoU suppresses"] = 0.0
    score_threshold: Annotated[float | None, "a candidate scores more than this"] = None

    def _outputs(self, boxes: Tensor, scores: Tensor, width: int, most: int | None) -> Selected:
        images, count, _ = expect(boxes, "boxes", ("N", "M", width))
        _, classes, _ = expect(scores, "scores", (images, "C", count))
        rows = at_most(count, None if most is None else max(most, 0)) * classes * images
        return Selected(Tensor((rows, 3), INT64), Tensor((images,), INT32))


class NonMaxSuppression(_Selecting):
    """ONNX's NMS, for each image and class.

    Inputs: `boxes [N, M, 4]`, each any two opposite corners; `scores [N, C, M]`; and optionally three tensors of one
    element that override the attributes of their names.

    Outputs: int64 `selected [R, 3]` as `(image, class, box)`, in that order and then best first; int32 `counts [N]`.
    """

    center_point_box: Annotated[bool, "a box is (cx, cy, w, h)"] = False

    def infer(
        self,
        boxes: Tensor,
        scores: Tensor,
        max_output_boxes_per_class: Tensor | None = None,
        iou_threshold: Tensor | None = None,
        score_threshold: Tensor | None = None,
    ) -> Selected:
        most: int | None = self.max_output_boxes_per_class
        if (given := max_output_boxes_per_class) is not None:
            most = expect_scalar(given, "max_output_boxes_per_class", INT64)
        for role, tensor in (("iou_threshold", iou_threshold), ("score_threshold", score_threshold)):
            if tensor is not None:
                expect_scalar(tensor, role, FLOAT)
        return self._outputs(boxes, scores, 4, most)


class NMSRotated(_Selecting):
    """NonMaxSuppression for rotated rectangles: `boxes [N, M, 5]` as `(cx, cy, w, h, angle in radians)`.

    A rectangle whose width or height is not positive overlaps nothing.
    """

    clockwise: Annotated[bool, "a positive angle turns +x towards +y"] = True

    def infer(self, boxes: Tensor, scores: Tensor) -> Selected:
        return self._outputs(boxes, scores, 5, self.max_output_boxes_per_class)
