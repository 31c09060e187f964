"""Nodes that choose among overlapping boxes."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from graphrt.attributes import Above, AtLeast, AtMost, Length
from graphrt.dims import Dim, Unknown, at_most, differ, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.tensor import INT32, Tensor, expect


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
    code_type: Annotated[Literal["center_size", "corner"], "what `loc` moves"] = "center_size"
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
        if differ(values // 4 * 4, values):
            raise GraphError(f"input 'priors' has shape {show(priors.shape)}, expected four values a prior")
        try:
            expect(loc, "loc", (images, values * (1 if self.share_location else self.num_classes)))
            expect(conf, "conf", (images, values // 4 * self.num_classes))
        except GraphError as error:
            error.message += f" for {values // 4} priors and {self.num_classes} classes"
            raise
        rows = self._rows_per_image(values // 4, self.num_classes) * images
        return SsdDetections(Tensor((rows, 7)), Tensor((images,), INT32))
