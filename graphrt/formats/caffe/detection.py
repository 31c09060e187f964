"""The detection layers of Caffe's forks."""

from collections.abc import Sequence
from typing import Any

from graphrt import ops
from graphrt.errors import GraphError, unknown
from graphrt.formats.caffe.layer import Layer, Layers
from graphrt.formats.calls import ints, take, without_image_column
from graphrt.formats.yaml_document import read_value
from graphrt.tensor import Tensor


def prior_box(layer: Layer) -> Tensor:
    param = layer.spec.prior_box_param
    image_size = (param.img_h or param.img_size, param.img_w or param.img_size)
    common = {
        "variances": list(param.variance) or [0.1],
        "clip": param.clip,
        "offset": param.offset,
        "step_w": param.step_w or param.step,
        "step_h": param.step_h or param.step,
        "image_size": image_size if all(image_size) else None,
    }
    if param.width or param.height:
        if param.min_size or param.max_size or param.aspect_ratio:
            raise GraphError("give 'width' and 'height', or sizes and aspect ratios, not both")
        return ops.PriorBoxClustered(widths=list(param.width), heights=list(param.height), **common)(*layer.bottoms)
    return ops.PriorBox(
        dialect="caffe",
        min_sizes=list(param.min_size),
        max_sizes=list(param.max_size),
        aspect_ratios=list(param.aspect_ratio),
        flip=param.flip,
        **common,
    )(*layer.bottoms)


def detection_output(layer: Layer) -> Tensor:
    param = layer.spec.detection_output_param
    # A fourth bottom is the picture, which Caffe reads only to draw on.
    loc, conf, priors = layer.expect_bottoms(3, 4)[:3]
    # Intel's fork says `normalized`, and then takes rois as priors.
    if not param.normalized:
        priors = without_image_column(priors)
    op = ops.DetectionOutput(
        dialect="caffe" if param.normalized else "openvino",
        image_size=(param.input_height, param.input_width) if param.input_height or param.input_width else None,
        num_classes=param.num_classes,
        share_location=param.share_location,
        background_label=param.background_label_id,
        code_type=("corner", "center_size")[param.code_type],
        variance_encoded_in_target=param.variance_encoded_in_target,
        score_threshold=param.confidence_threshold,
        iou_threshold=param.nms_param.nms_threshold,
        eta=param.nms_param.eta,
        nms_top_k=param.nms_param.top_k,
        keep_top_k=param.keep_top_k,
        clip_before_nms=param.clip,
        normalized=param.normalized and param.normalized_bbox,
    )
    loc, conf = (x if x.rank == 2 else ops.Flatten()(x) for x in (loc, conf))
    return op(loc, conf, priors).detections


def _propose(layer: Layer, **attributes: Any) -> Sequence[Tensor]:
    scores, deltas, im_info = layer.expect_bottoms(3)
    rois, roi_scores, _ = ops.Proposal(dialect="caffe", **attributes)(scores, deltas, take(im_info, -1, 0, 3))
    return rois, ops.Unsqueeze()(roi_scores, ints(1))


def proposal(layer: Layer) -> Sequence[Tensor]:
    param = layer.spec.proposal_param
    same = ("feat_stride", "base_size", "min_size", "pre_nms_topn", "post_nms_topn")
    lists = {name: list(values) for name, values in (("ratios", param.ratio), ("scales", param.scale)) if values}
    return _propose(layer, iou_threshold=param.nms_thresh, **{name: getattr(param, name) for name in same}, **lists)


def python_proposal(layer: Layer) -> Sequence[Tensor]:
    """py-faster-rcnn's, whose other settings are in its Python configuration; its test defaults are Proposal's."""
    settings = read_value(layer.spec.python_param.param_str.replace("!!python/tuple", ""), "param_str") or {}
    if not isinstance(settings, dict):
        raise GraphError(f"'param_str' is {settings!r}, expected a mapping")
    for key in settings.keys() - {"feat_stride", "scales", "ratios"}:
        raise GraphError(unknown("key of param_str", key, ("feat_stride", "scales", "ratios")))
    return _propose(layer, **settings)


def roi_pooling(layer: Layer) -> Tensor:
    param = layer.spec.roi_pooling_param
    return ops.RoIPool(output_size=(param.pooled_h, param.pooled_w), spatial_scale=param.spatial_scale)(
        *_with_rois(layer)
    )


def psroi_pooling(layer: Layer) -> Tensor:
    param = layer.spec.psroi_pooling_param
    pooled = ops.PSROIPooling(group_size=param.group_size, spatial_scale=param.spatial_scale)(*_with_rois(layer))
    if pooled.shape[1] != param.output_dim:
        raise GraphError(f"'output_dim' is {param.output_dim}, but the channels make {pooled.shape[1]}")
    return pooled


def _with_rois(layer: Layer) -> tuple[Tensor, Tensor]:
    features, rois = layer.expect_bottoms(2)
    return features, rois if rois.rank == 2 else ops.Reshape()(rois, ints(-1, 5))


LAYERS: Layers = {
    "DetectionOutput": detection_output,
    "PriorBox": prior_box,
    "Proposal": proposal,
    "PSROIPooling": psroi_pooling,
    "Python ProposalLayer": python_proposal,
    "ROIPooling": roi_pooling,
}
