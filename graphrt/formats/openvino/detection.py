"""The layers that decode and suppress boxes. Their results come without OpenVINO's padding rows."""

from collections.abc import Sequence

from graphrt import ops
from graphrt.dims import capacity
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, call, without_image_column
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.operands import FLOAT32, only_on
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import Tensor

_NO_LIMIT = 2**31 - 1


def _detection_output(attributes: Attributes) -> Build:
    attributes.ignore("visualize", "objectness_score", "eta")  # OpenVINO reads none of these with three inputs.
    normalized = attributes.flag("normalized")
    image_size = [attributes.integer("input_height", 1), attributes.integer("input_width", 1)]
    code_type = attributes.choice("code_type", "caffe.priorboxparameter.corner", "caffe.priorboxparameter.center_size")
    keep_top_k = attributes.ints("keep_top_k")  # A list, of which only the first value is read.
    if not keep_top_k:
        raise GraphError("attribute 'keep_top_k' is empty")
    declared_classes = attributes.integer("num_classes", 0)
    background = attributes.integer("background_label_id", 0)
    op = ops.DetectionOutput(
        dialect="openvino",
        num_classes=declared_classes or 1,
        code_type="corner" if code_type.endswith("corner") else "center_size",
        variance_encoded_in_target=attributes.flag("variance_encoded_in_target"),
        share_location=attributes.flag("share_location", True),
        score_threshold=attributes.real("confidence_threshold", 0.0),
        iou_threshold=attributes.real("nms_threshold"),
        nms_top_k=attributes.integer("top_k", -1),
        keep_top_k=keep_top_k[0],
        clip_before_nms=attributes.flag("clip_before_nms"),
        clip_after_nms=attributes.flag("clip_after_nms"),
        decrease_label_id=attributes.flag("decrease_label_id"),
        normalized=normalized,
        image_size=None if normalized else image_size,
    )
    if op.decrease_label_id and background != 0:
        raise NotSupported("attribute 'decrease_label_id' with a 'background_label_id' other than 0")

    def build(loc: Tensor, conf: Tensor, priors: Tensor, *refinements: Tensor) -> Tensor:
        if refinements:
            raise NotSupported("its form with five inputs")
        if not normalized:
            priors = without_image_column(priors)
        classes = declared_classes or _implied_classes(conf, priors)
        # Files converted from TensorFlow say that there is no background by naming a class beyond the last.
        background_label = background if 0 <= background < classes else -1
        return call(op.replace(num_classes=classes, background_label=background_label), loc, conf, priors)

    return build


def _implied_classes(conf: Tensor, priors: Tensor) -> int:
    """From opset 8 the file does not say: there is a score for each prior and class, and a prior has four values."""
    scores = capacity(conf.shape[1])
    prior_values = capacity(priors.shape[2])
    if not scores or not prior_values:
        raise NotSupported("a variable number of priors without the attribute 'num_classes'")
    return 4 * scores // prior_values


def _proposal(attributes: Attributes) -> Build:
    if attributes.flag("for_deformable"):
        raise NotSupported("attribute 'for_deformable'")
    pre_nms_topn = attributes.integer("pre_nms_topn")
    op = ops.Proposal(
        base_size=attributes.integer("base_size"),
        feat_stride=attributes.integer("feat_stride"),
        ratios=attributes.floats("ratio"),
        scales=attributes.floats("scale"),
        min_size=attributes.integer("min_size"),
        pre_nms_topn=pre_nms_topn if pre_nms_topn > 0 else _NO_LIMIT,
        post_nms_topn=attributes.integer("post_nms_topn"),
        iou_threshold=attributes.real("nms_thresh"),
        box_coordinate_scale=attributes.real("box_coordinate_scale", 1.0),
        box_size_scale=attributes.real("box_size_scale", 1.0),
        clip_before_nms=attributes.flag("clip_before_nms", True),
        clip_after_nms=attributes.flag("clip_after_nms"),
        normalize=attributes.flag("normalize"),
        framework="tensorflow" if attributes.choice("framework", "", "tensorflow") else "",
    )

    def build(scores: Tensor, deltas: Tensor, im_info: Tensor) -> Sequence[Tensor]:
        proposals = op(scores, deltas, im_info)
        return proposals.rois, proposals.roi_scores

    return build


ADAPTERS: Adapters = {
    "DetectionOutput": only_on(FLOAT32, _detection_output),
    "Proposal": only_on(FLOAT32, _proposal),
}
