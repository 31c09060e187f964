"""The two layers that stand for Darknet's in YOLOv2 to v4."""

from graphrt import ops
from graphrt.dims import differ, is_multiple, normalize_axis
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, call, call_all, ints, reshape, sizes_along
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.operands import FLOAT32, only_on
from graphrt.tensor import Tensor


def _region_yolo(attributes: Attributes) -> Build:
    """Activates a head, and decodes no box. With `do_softmax` it is YOLOv2's, and its result is flattened."""
    attributes.ignore("anchors")  # They are there for the application to read.
    coords = attributes.integer("coords")
    classes = attributes.integer("classes")
    all_anchors = attributes.integer("num")
    masked_anchors = len(attributes.ints("mask", []))
    has_softmax = attributes.flag("do_softmax")
    first_axis = attributes.integer("axis")
    last_axis = attributes.integer("end_axis")
    if coords < 2 or classes < 1:
        raise GraphError(f"attributes 'coords' and 'classes' are {coords} and {classes}, expected at least 2 and 1")
    anchors = all_anchors if has_softmax else masked_anchors
    fields = coords + 1 + classes

    def build(x: Tensor) -> Tensor:
        if x.rank != 4 or differ(x.shape[1], anchors * fields):
            raise GraphError(f"its input is {x}, expected [N, C, H, W] with {anchors} anchors of {fields} channels")
        by_anchor = reshape(x, 0, anchors, fields, -1)
        centre, size, objectness, scores = call_all(ops.Split(axis=2), by_anchor, ints(2, coords - 2, 1, classes))
        centre = call(ops.Sigmoid(), centre)
        objectness = call(ops.Sigmoid(), objectness)
        scores = call(ops.Softmax(axis=2) if has_softmax else ops.Sigmoid(), scores)
        activated = call(ops.Concat(axis=2), centre, size, objectness, scores)
        shape = _flattened_shape(x, first_axis, last_axis) if has_softmax else call(ops.Shape(), x)
        return call(ops.Reshape(), activated, shape)

    return build


def _flattened_shape(x: Tensor, first_axis: int, last_axis: int) -> Tensor:
    before = sizes_along(x, range(normalize_axis(first_axis, x.rank)))
    after = sizes_along(x, range(normalize_axis(last_axis, x.rank) + 1, x.rank))
    return call(ops.Concat(axis=0), before, ints(-1), after)


def _reorg_yolo(attributes: Attributes) -> Build:
    """It has the shape of SpaceToDepth, but reads its input as if that were `stride` times as high and wide."""
    strides = attributes.ints("stride")
    if not strides or strides[0] < 1:
        raise GraphError(f"attribute 'stride' is {strides}, expected a positive number")
    stride = strides[0]  # OpenVINO reads no other.

    def build(x: Tensor) -> Tensor:
        shape = call(ops.Shape(), call(ops.SpaceToDepth(blocksize=stride), x))
        if not is_multiple(x.shape[1], stride**2):
            raise GraphError(f"its input has {x.shape[1]} channels, expected a multiple of {stride**2}")
        blocks = reshape(x, 0, -1, stride, 0, stride)  # [N, rows of blocks, stride, W, stride]
        return call(ops.Reshape(), call(ops.Transpose(perm=(0, 2, 4, 1, 3)), blocks), shape)

    return build


ADAPTERS: Adapters = {
    "RegionYolo": only_on(FLOAT32, _region_yolo),
    "ReorgYolo": _reorg_yolo,
}
