"""NonMaxSuppression. Every version gives just the selected rows, as OpenVINO's CPU plug-in does, with no padding."""

from collections.abc import Sequence

from graphrt import ops
from graphrt.formats.calls import Build, call, call_all, cast, constant_number, ints, sizes_along, take
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.operands import FLOAT32, int64_vector, only_on
from graphrt.formats.strict_limits import strict_limits
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import FLOAT, Constant, Tensor, as_dtype

_ZERO = Constant(0.0)


def _non_max_suppression(attributes: Attributes) -> Build:
    op = ops.NonMaxSuppression(center_point_box=attributes.choice("box_encoding", "corner", "center") == "center")
    sorts_by_score = attributes.flag("sort_result_descending", True)
    index_dtype = as_dtype(attributes.dtype("output_type", "i64"))

    def build(
        boxes: Tensor,
        scores: Tensor,
        most_per_class: Tensor = _ZERO,
        iou_threshold: Tensor = _ZERO,
        score_threshold: Tensor = _ZERO,
        soft_nms_sigma: Tensor = _ZERO,
    ) -> Sequence[Tensor]:
        if constant_number(soft_nms_sigma, "soft_nms_sigma") != 0:
            raise NotSupported("the input 'soft_nms_sigma' other than 0")
        most, threshold = strict_limits(int64_vector(most_per_class), cast(iou_threshold, FLOAT))
        selected = call(op, boxes, scores, most, threshold, cast(score_threshold, FLOAT))  # (image, class, box)
        selected_scores = call(ops.GatherND(), scores, selected)
        count = sizes_along(selected, [0])
        if sorts_by_score:
            selected_scores, order = call_all(ops.TopK(), selected_scores, count)
            selected = call(ops.Gather(), selected, order)
        image_and_class = cast(take(selected, axis=1, start=0, stop=2), FLOAT)
        score_column = call(ops.Unsqueeze(), selected_scores, ints(1))
        score_rows = call(ops.Concat(axis=1), image_and_class, score_column)
        return cast(selected, index_dtype), score_rows, cast(count, index_dtype)

    return build


ADAPTERS: Adapters = {"NonMaxSuppression": only_on(FLOAT32, _non_max_suppression)}
