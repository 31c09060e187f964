"""SSD's default boxes. In IR their inputs are the sizes of the feature map and the image, not the tensors."""

import numpy as np

from graphrt import ops
from graphrt.formats.calls import Build, constant_list, reshape
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import Constant, Tensor


def _prior_box(attributes: Attributes) -> Build:
    step = attributes.real("step", 0.0)
    op = ops.PriorBox(
        dialect="openvino",
        min_sizes=attributes.floats("min_size", []),
        max_sizes=attributes.floats("max_size", []),
        aspect_ratios=attributes.floats("aspect_ratio", []),
        flip=attributes.flag("flip"),
        clip=attributes.flag("clip"),
        offset=attributes.real("offset"),
        variances=attributes.floats("variance", []) or [0.1],
        scale_all_sizes=attributes.flag("scale_all_sizes", True),
        min_max_aspect_ratios_order=attributes.flag("min_max_aspect_ratios_order", True),
        fixed_sizes=_whole_numbers(attributes, "fixed_size"),
        densities=_whole_numbers(attributes, "density"),
        fixed_ratios=attributes.floats("fixed_ratio", []),
    )

    def build(map_size: Tensor, image_size: Tensor) -> Tensor:
        map_height, _ = constant_list(map_size, "output_size")
        # With relative sizes, a step of -1 is one cell.
        cell_step = 1 / max(map_height, 1) if step == -1 else step
        return _lay_out(op.replace(step_w=cell_step, step_h=cell_step), map_size, image_size)

    return build


def _whole_numbers(attributes: Attributes, key: str) -> list[int]:
    values = attributes.floats(key, [])
    if not all(value.is_integer() for value in values):
        raise NotSupported(f"attribute {key!r} with a fraction")
    return [int(value) for value in values]


def _prior_box_clustered(attributes: Attributes) -> Build:
    if attributes.real("img_h", 0.0) or attributes.real("img_w", 0.0):
        raise NotSupported("attributes 'img_h' and 'img_w' other than 0")
    step = attributes.real("step", 0.0)
    step_w = attributes.real("step_w", 0.0) or step
    step_h = attributes.real("step_h", 0.0) or step
    if (step_w == 0) != (step_h == 0):
        raise NotSupported("just one of the attributes 'step_w' and 'step_h'")
    op = ops.PriorBoxClustered(
        widths=attributes.floats("width"),
        heights=attributes.floats("height"),
        clip=attributes.flag("clip", True),
        offset=attributes.real("offset"),
        variances=attributes.floats("variance", []) or [0.1],
        step_w=step_w,
        step_h=step_h,
    )
    return lambda map_size, image_size: _lay_out(op, map_size, image_size)


def _lay_out(op: ops.PriorBox | ops.PriorBoxClustered, map_size: Tensor, image_size: Tensor) -> Tensor:
    """The boxes and their variances as two rows, without the op's batch axis."""
    height, width = constant_list(map_size, "output_size")
    Tensor((height, width)).check_size("its feature map")
    feature_map = Constant(np.zeros((1, 1, height, width), np.uint8))  # Only its shape is read.
    return reshape(op.replace(image_size=constant_list(image_size, "image_size"))(feature_map), 2, -1)


ADAPTERS: Adapters = {"PriorBox": _prior_box, "PriorBoxClustered": _prior_box_clustered}
