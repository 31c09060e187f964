"""The decoders of one-stage heads, alone and with the NMS that follows."""

import math
from collections.abc import Sequence
from typing import cast

from graphrt import Node, Tensor, ops
from graphrt.backend import Context, Factory
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.heads import Field, Group, HeadParams, HeadRules, head_params, least_passing_value
from graphrt.backend.params.suppression import multiclass_params
from graphrt.ops.heads import HEADS, Candidates
from graphrt_numba.common.functions.strided import fill
from graphrt_numba.detection.functions.suppression import add_multiclass
from graphrt_numba.detection.fused import Suppressed
from graphrt_numba.detection.kernels import heads, multiclass
from graphrt_numba.function import NOWHERE, NativeFunction, Place
from graphrt_numba.native.kernel import Work

_ABSENT = heads.Values(
    NOWHERE, NOWHERE, is_bytes=False, flip=0, cell_step=0, step=0, length=0, scale=1.0, zero_point=0.0, floor=0.0
)


def _values(f: NativeFunction, rules: HeadRules, field: Field | None, length: int, image: int) -> heads.Values:
    if field is None:
        return _ABSENT
    dtype = f.node.operands[field.position].dtype
    data = f.input(field.position) + (field.start + image * field.image_step)
    is_bytes = dtype.itemsize == 1
    flip = 128 if dtype.kind == "i" else 0
    floor = least_passing_value(rules)
    if is_bytes:
        floor = math.ceil(min(max(floor / field.scale + field.zero_point + flip, 0), 255))
    return heads.Values(
        floats=data,
        bytes=data,
        is_bytes=is_bytes,
        flip=flip,
        cell_step=field.cell_step,
        step=field.step,
        length=length,
        scale=field.scale,
        zero_point=field.zero_point + flip,
        floor=floor,
    )


def _fields(f: NativeFunction, rules: HeadRules, group: Group, image: int) -> heads.Fields:
    lengths = {
        "box": 4 * rules.bins,
        "objectness": 1,
        "classes": rules.classes,
        "landmarks": 2 * rules.landmarks,
        "extras": rules.extras,
    }
    return heads.Fields(**{name: _values(f, rules, group.field(name), lengths[name], image) for name in lengths})


def _gate(rules: HeadRules, fields: heads.Fields) -> heads.Values:
    """What is scanned for rows that may pass."""
    if fields.objectness.length:
        return fields.objectness
    classes = fields.classes
    if rules.background == 0 and rules.classes > 1:  # The background would let every row through.
        return classes._replace(
            floats=classes.floats + classes.step, bytes=classes.bytes + classes.step, length=classes.length - 1
        )
    return classes


def _add_decoding(f: NativeFunction, p: HeadParams, outputs: Sequence[Place]) -> None:
    boxes, scores, counts, landmarks = outputs
    found = heads.Candidates(boxes, scores, counts, landmarks)
    f.add(fill(counts, p.images))
    for image in range(p.images):
        for group in p.groups:
            fields = _fields(f, p.rules, group, image)
            f.add(heads.decode_group(Work(), p.rules, group.geometry, _gate(p.rules, fields), fields, found, image))


def _decode(p: HeadParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    _add_decoding(f, p, [f.output(name) for name in heads.Candidates._fields])
    f.counts_at = "counts"
    return f


def _suppressed(node: Node, context: Context) -> NativeFunction:
    """The head writes its candidates into scratch, where the NMS reads them."""
    f = NativeFunction(node, context)
    op = cast(Suppressed, node.op)
    head = Node(op.head, node.inputs, node.site)
    p = head_params(op.head, head)
    boxes, scores, counts, landmarks = (f.scratch(math.prod(t.room), t.dtype.type) for t in head.outputs)
    _add_decoding(f, p, [boxes, scores, counts, landmarks])

    largest_inputs = [Tensor(t.room, t.dtype) for t in op.passed_on(head.outputs)]
    nms_params = multiclass_params(cast(ops.MulticlassNMS, op.layer), Node(op.layer, largest_inputs, node.site))
    rows = multiclass.Rows(
        boxes=boxes,
        boxes_per_row=1,
        scores=scores,
        counts=counts,
        landmarks=landmarks,
        landmarks_per_row=cast(Candidates, head.result).landmarks.room[1] if op.has_landmarks else 0,
    )
    add_multiclass(f, nms_params, rows, most_rows=sum(group.geometry.cells for group in p.groups))
    return f


FUNCTIONS = {**dict.fromkeys(HEADS, helpers.create_head_decode(_decode)), Suppressed: Factory(_suppressed)}
