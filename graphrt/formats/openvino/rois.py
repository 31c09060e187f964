"""Layers that pool a patch of a feature map for each roi."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from graphrt import ops
from graphrt.formats.calls import Build, as_rois, call, ints, reshape
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.operands import FLOAT32, only_on
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import Constant, Tensor

_EDGE = 1 + 1e-6
"""In GridSample's coordinates, with a margin: rounding must not push a point on the map's edge off it."""


def _roi_pooling(attributes: Attributes) -> Build:
    # The size has had three spellings, and OpenVINO writes more than one.
    size = attributes.ints("output_size", attributes.ints("output_roi", [0, 0]))
    if len(size) != 2:
        raise NotSupported(f"an output size of {size}")
    height = attributes.integer("pooled_h", size[0])
    width = attributes.integer("pooled_w", size[1])
    op = ops.RoIPool(output_size=(height, width), spatial_scale=attributes.real("spatial_scale"))
    if attributes.choice("method", "max", "bilinear") == "max":
        return partial(call, op)
    return partial(_crop_and_resize, op.output_size)


def _crop_and_resize(size: Sequence[int], features: Tensor, rois: Tensor) -> Tensor:
    """TensorFlow's pooling: one sample a bin, from corner to corner of a roi in fractions of the map; 0 outside it."""
    if features.shape[0] != 1:
        raise NotSupported("the method 'bilinear' on a batch that is not fixed at one image")
    height, width = size
    Tensor((height, width, 2)).check_size("a roi's grid")
    fractions = Constant(np.stack(np.meshgrid(_sample_fractions(width), _sample_fractions(height)), axis=-1))
    top_left = reshape(call(ops.Gather(axis=1), rois, ints(1, 2)), -1, 1, 1, 2)
    bottom_right = reshape(call(ops.Gather(axis=1), rois, ints(3, 4)), -1, 1, 1, 2)
    points = ops.Add()(top_left, ops.Mul()(ops.Sub()(bottom_right, top_left), fractions))  # [R, height, width, 2]

    grid = ops.Sub()(ops.Mul()(points, Constant(2.0)), Constant(1.0))  # From -1 to 1 over the map.
    samples = ops.GridSample(align_corners=True)(features, reshape(grid, 1, -1, height * width, 2))
    patches = reshape(ops.Transpose(perm=(2, 1, 0, 3))(samples), 0, 0, height, width)  # [R, C, height, width]

    farthest = call(ops.ReduceMax(), ops.Abs()(grid), ints(3))
    is_inside = ops.Cast(to="float32")(ops.LessOrEqual()(farthest, Constant(_EDGE)))
    return ops.Mul()(patches, reshape(is_inside, 0, 1, height, width))


def _sample_fractions(count: int) -> Sequence[float]:
    """How far along a roi's side each sample lies. A single one is in the middle."""
    return list(np.linspace(0, 1, count)) if count > 1 else [0.5]


def _psroi_pooling(attributes: Attributes) -> Build:
    attributes.choice("mode", "average")
    # The first follows from the channels, and the others belong to the mode `bilinear`.
    attributes.ignore("output_dim", "spatial_bins_x", "spatial_bins_y")
    group_size = attributes.integer("group_size", 1)
    return partial(call, ops.PSROIPooling(group_size=group_size, spatial_scale=attributes.real("spatial_scale")))


def _roi_align(attributes: Attributes) -> Build:
    attributes.choice("mode", "avg")
    alignment = attributes.choice("aligned_mode", "asymmetric", "half_pixel_for_nn", "half_pixel")
    op = ops.RoIAlign(
        output_size=(attributes.integer("pooled_h"), attributes.integer("pooled_w")),
        sampling_ratio=attributes.integer("sampling_ratio"),
        spatial_scale=attributes.real("spatial_scale"),
        aligned=alignment != "asymmetric",
    )

    def build(features: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
        if alignment == "half_pixel":  # Half a pixel is added before scaling, as well as taken off after it.
            boxes = call(ops.Add(), boxes, 0.5)
        return op(features, as_rois(boxes, images))

    return build


ADAPTERS: Adapters = {
    "PSROIPooling": only_on(FLOAT32, _psroi_pooling),
    "ROIAlign": only_on(FLOAT32, _roi_align),
    "ROIPooling": only_on(FLOAT32, _roi_pooling),
}
