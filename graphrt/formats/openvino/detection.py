"""OpenVINO's detection layers as op calls."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, as_rois, call, reshape, value_of, without_image_column
from graphrt.formats.openvino.data import Adapters, Data
from graphrt.tensor import Constant, Tensor


def _priors(data: Data, make: Any, step_w: float, step_h: float, **attributes: Any) -> Build:
    attributes |= {"variances": data.floats("variance", []) or [0.1], "offset": data.number("offset", float)}
    op = make(dialect="openvino", **attributes)

    def build(map_size: Tensor, image_size: Tensor) -> Tensor:
        """The inputs are sizes, not maps."""
        height, width = value_of(map_size, "the size of the feature map")
        # With relative sizes, a step of -1 is one cell.
        steps = {name: 1 / height if step == -1 else step for name, step in (("step_w", step_w), ("step_h", step_h))}
        sized = op.replace(image_size=value_of(image_size, "the size of the image"), **steps)
        return reshape(sized(Constant(np.zeros((1, 1, height, width), np.uint8))), 2, -1)

    return build


def _prior_box(data: Data) -> Build:
    step = data.number("step", float, 0.0)
    lists = {"min_size": "min_sizes", "max_size": "max_sizes", "aspect_ratio": "aspect_ratios", "density": "densities"}
    lists |= {"fixed_size": "fixed_sizes", "fixed_ratio": "fixed_ratios"}
    flags = {"flip": False, "clip": False, "scale_all_sizes": True, "min_max_aspect_ratios_order": True}
    attributes: dict[str, Any] = {name: data.floats(key, []) for key, name in lists.items()}
    return _priors(
        data, ops.PriorBox, step, step, **attributes, **{key: data.flag(key, on) for key, on in flags.items()}
    )


def _prior_box_clustered(data: Data) -> Build:
    step = data.number("step", float, 0.0)
    step_w, step_h = data.number("step_w", float, 0.0) or step, data.number("step_h", float, 0.0) or step
    if data.number("img_h", float, 0.0) or data.number("img_w", float, 0.0):
        raise GraphError("attributes 'img_h' and 'img_w' other than 0")
    sizes = {"widths": data.floats("width"), "heights": data.floats("height")}
    return _priors(data, ops.PriorBoxClustered, step_w, step_h, clip=data.flag("clip", True), **sizes)


def _detection_output(data: Data) -> Build:
    data.ignore("visualize", "objectness_score", "eta")  # OpenVINO reads none of these with three inputs.
    normalized, size = (
        data.flag("normalized"),
        (data.number("input_height", int, 1), data.number("input_width", int, 1)),
    )
    classes = data.number("num_classes", int, 0)
    code = data.choice("code_type", "caffe.priorboxparameter.corner", "caffe.priorboxparameter.center_size")
    attributes: dict[str, Any] = {
        "background_label": data.number("background_label_id", int, 0),
        "code_type": code.rpartition(".")[2],
        "score_threshold": data.number("confidence_threshold", float, 0.0),
        "iou_threshold": data.number("nms_threshold", float),
        "nms_top_k": data.number("top_k", int, -1),
        "keep_top_k": data.number("keep_top_k", int),
        "share_location": data.flag("share_location", True),
        "normalized": normalized,
        "image_size": None if normalized else size,
    }
    flags = "variance_encoded_in_target", "clip_before_nms", "clip_after_nms", "decrease_label_id"
    attributes |= {key: data.flag(key) for key in flags}

    def build(loc: Tensor, conf: Tensor, priors: Tensor, *refinements: Tensor) -> Tensor:
        if refinements:
            raise GraphError("the form with five inputs is not supported")
        priors = priors if normalized else without_image_column(priors)
        # From opset 8 the number of classes is implied by the sizes.
        count = classes or 4 * conf.room[1] // max(priors.room[2], 1)
        return call(ops.DetectionOutput(dialect="openvino", num_classes=count, **attributes), loc, conf, priors)

    return build


def _proposal(data: Data) -> Build:
    data.choice("for_deformable", "0", "false")
    whole = "base_size", "feat_stride", "min_size", "pre_nms_topn", "post_nms_topn"
    attributes: dict[str, Any] = {key: data.number(key, int) for key in whole}
    attributes |= {key: data.number(key, float, 1.0) for key in ("box_coordinate_scale", "box_size_scale")}
    attributes |= {
        key: data.flag(key, key == "clip_before_nms") for key in ("clip_before_nms", "clip_after_nms", "normalize")
    }
    attributes |= {
        "ratios": data.floats("ratio"),
        "scales": data.floats("scale"),
        "framework": data.text("framework", ""),
    }
    if attributes["pre_nms_topn"] <= 0:
        attributes["pre_nms_topn"] = 2**31 - 1
    op = ops.Proposal(iou_threshold=data.number("nms_thresh", float), **attributes)

    def build(scores: Tensor, deltas: Tensor, im_info: Tensor) -> Sequence[Tensor]:
        return op(scores, deltas, im_info)[:2]

    return build


def _roi_pooling(data: Data) -> Build:
    size, scale = data.ints("output_size", data.ints("output_roi", [])), data.number("spatial_scale", float)
    size = [data.number(key, int, given) for key, given in zip(("pooled_h", "pooled_w"), size or (0, 0))]
    if data.choice("method", "max", "bilinear") == "max":
        return partial(call, ops.RoIPool(output_size=size, spatial_scale=scale))
    return partial(_crop_and_resize, size)


def _crop_and_resize(size: Sequence[int], features: Tensor, rois: Tensor) -> Tensor:
    """TensorFlow's pooling: one sample a bin, from corner to corner of a roi in fractions of the map; 0 outside it."""
    if features.shape[0] != 1:
        raise GraphError("bilinear ROIPooling is supported for one image")
    steps = [np.linspace(0, 1, count) if count > 1 else [0.5] for count in size]
    along = Constant(np.stack(np.meshgrid(steps[1], steps[0]), axis=-1))
    near, far = (reshape(call(ops.Gather(axis=1), rois, columns), -1, 1, 1, 2) for columns in ([1, 2], [3, 4]))
    points = ops.Add()(near, ops.Mul()(ops.Sub()(far, near), along))
    grid = ops.Sub()(ops.Mul()(points, Constant(2.0)), Constant(1.0))
    sampled = ops.GridSample(align_corners=True)(features, reshape(grid, 1, -1, size[0] * size[1], 2))
    # Rounding must not push a point on the map's edge off it.
    inside = ops.Cast(to="float32")(ops.LessOrEqual()(call(ops.ReduceMax(), ops.Abs()(grid), [3]), Constant(1 + 1e-6)))
    patches = reshape(ops.Transpose(perm=(2, 1, 0, 3))(sampled), 0, 0, *size)
    return ops.Mul()(patches, reshape(inside, 0, 1, *size))


def _psroi_pooling(data: Data) -> Build:
    data.choice("mode", "average")
    data.ignore("output_dim", "spatial_bins_x", "spatial_bins_y")  # Implied by the channels, or for `bilinear` only.
    op = ops.PSROIPooling(
        group_size=data.number("group_size", int, 1), spatial_scale=data.number("spatial_scale", float)
    )
    return partial(call, op)


def _roi_align(data: Data) -> Build:
    data.choice("mode", "avg")
    op = ops.RoIAlign(
        output_size=(data.number("pooled_h", int), data.number("pooled_w", int)),
        sampling_ratio=data.number("sampling_ratio", int),
        spatial_scale=data.number("spatial_scale", float),
        aligned=data.choice("aligned_mode", "asymmetric", "half_pixel_for_nn") != "asymmetric",
    )
    return lambda features, boxes, images: op(features, as_rois(boxes, images))


ADAPTERS: Adapters = {
    "DetectionOutput": _detection_output,
    "PriorBox": _prior_box,
    "PriorBoxClustered": _prior_box_clustered,
    "Proposal": _proposal,
    "PSROIPooling": _psroi_pooling,
    "ROIAlign": _roi_align,
    "ROIPooling": _roi_pooling,
}
