"""Single detection nodes in the peers, on one thread.

Each peer gives a function that runs it, and one that puts its result into graphrt's form, which is not timed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino
from openvino import opset9

from bench.workloads import Workload
from graphrt import ops

Peer = tuple[str, Callable[[], Any], Callable[[Any], np.ndarray]]


def _openvino(build: Callable[..., Any], *arrays: np.ndarray) -> Callable[[], Any]:
    parameters = [opset9.parameter(array.shape, array.dtype) for array in arrays]
    model = openvino.Model([build(*parameters).output(0)], parameters)
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(list(arrays), share_inputs=True, share_outputs=True)[0]


def _onnxruntime(op: str, *arrays: np.ndarray, **attributes: object) -> Callable[[], Any]:
    feeds = {f"x{at}": array for at, array in enumerate(arrays)}
    kinds = {name: onnx.helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    inputs = [onnx.helper.make_tensor_value_info(name, kinds[name], array.shape) for name, array in feeds.items()]
    node = onnx.helper.make_node(op, list(feeds), ["y"], **attributes)
    graph = onnx.helper.make_graph([node], op, inputs, [onnx.ValueInfoProto(name="y")])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 16)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0]


def _opencv(layer: str, **arrays: np.ndarray) -> Callable[[], Any]:
    shapes = {name: " ".join(f"dim: {size}" for size in array.shape) for name, array in arrays.items()}
    text = "".join(f'input: "{name}" input_shape {{ {shape} }}\n' for name, shape in shapes.items())
    bottoms = " ".join(f'bottom: "{name}"' for name in arrays)
    net = cv2.dnn.readNetFromCaffe(
        np.frombuffer(f'{text}layer {{ name: "y" top: "y" {bottoms} {layer} }}'.encode(), np.uint8)
    )

    def run() -> np.ndarray:
        for name, array in arrays.items():
            net.setInput(array, name)
        return net.forward()

    return run


def _proposal(op: ops.Proposal, scores: np.ndarray, deltas: np.ndarray, im_info: np.ndarray) -> Iterator[Peer]:
    limits = {"pre_nms_topn": op.pre_nms_topn, "post_nms_topn": op.post_nms_topn, "nms_thresh": op.iou_threshold}
    attributes = limits | {"base_size": 16, "feat_stride": 16, "min_size": 16}
    lists = {"ratio": list(op.ratios), "scale": list(op.scales)}
    unsigned = {name: np.uint32(value) for name, value in attributes.items() if isinstance(value, int)}
    build = partial(opset9.proposal, attrs=attributes | unsigned | lists)
    yield "OpenVINO", _openvino(build, scores, deltas, im_info), np.asarray
    fields = [*attributes.items(), *((name, value) for name, values in lists.items() for value in values)]
    layer = f'type: "Proposal" proposal_param {{ {" ".join(f"{name}: {value}" for name, value in fields)} }}'
    yield "OpenCV", _opencv(layer, scores=scores, deltas=deltas, im_info=im_info[None]), np.squeeze


def _generate_proposals(op: ops.GenerateProposals, *arrays: np.ndarray) -> Iterator[Peer]:
    def build(scores: Any, deltas: Any, anchors: Any, im_info: Any) -> Any:
        limits = op.min_size, op.iou_threshold, op.pre_nms_topn, op.post_nms_topn
        return opset9.generate_proposals(im_info, anchors, deltas, scores, *limits, normalized=True)

    yield "OpenVINO", _openvino(build, *arrays), lambda boxes: np.insert(boxes, 0, 0, axis=1)


def _detection_output(op: ops.DetectionOutput, loc: np.ndarray, conf: np.ndarray, priors: np.ndarray) -> Iterator[Peer]:
    def by_class(rows: np.ndarray) -> np.ndarray:
        rows = rows.reshape(-1, 7)
        return rows[np.argsort(rows[:, 1], kind="stable")]

    attributes = {
        "keep_top_k": [op.keep_top_k],
        "top_k": op.nms_top_k,
        "nms_threshold": op.iou_threshold,
        "confidence_threshold": op.score_threshold,
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
        "normalized": True,
    }
    yield "OpenVINO", _openvino(partial(opset9.detection_output, attrs=attributes), loc, conf, priors), by_class
    layer = f"""type: "DetectionOutput" detection_output_param {{ num_classes: {op.num_classes} share_location: true
        background_label_id: 0 nms_param {{ nms_threshold: {op.iou_threshold} top_k: {op.nms_top_k} }}
        code_type: CENTER_SIZE keep_top_k: {op.keep_top_k} confidence_threshold: {op.score_threshold} }}"""
    yield "OpenCV", _opencv(layer, loc=loc, conf=conf, priors=priors), by_class


def _non_max_suppression(op: ops.NonMaxSuppression, boxes: np.ndarray, scores: np.ndarray) -> Iterator[Peer]:
    most = op.max_output_boxes_per_class
    limits = np.array([most]), np.float32([op.iou_threshold]), np.float32([op.score_threshold])
    yield "onnxruntime", _onnxruntime("NonMaxSuppression", boxes, scores, *limits), np.asarray

    def build(*inputs: Any) -> Any:
        return opset9.non_max_suppression(*inputs, *map(opset9.constant, limits), sort_result_descending=False)

    yield "OpenVINO", _openvino(build, boxes, scores), np.asarray
    rectangles = np.hstack([boxes[0, :, :2], boxes[0, :, 2:] - boxes[0, :, :2]]).astype(float)

    def each_class() -> list[np.ndarray]:
        found = []
        for row in scores[0]:
            passing = np.flatnonzero(row > op.score_threshold)
            found.append(passing[cv2.dnn.NMSBoxes(rectangles[passing], row[passing], 0, op.iou_threshold)[:most]])
        return found

    yield "OpenCV", each_class, lambda found: np.array([(0, c, box) for c, kept in enumerate(found) for box in kept])


def _roi_align(op: ops.RoIAlign, features: np.ndarray, rois: np.ndarray) -> Iterator[Peer]:
    arrays = features, rois[:, 1:].copy(), rois[:, 0].astype(np.int64)
    height, width = op.output_size
    sampling = {"sampling_ratio": op.sampling_ratio, "spatial_scale": op.spatial_scale}
    yield (
        "onnxruntime",
        _onnxruntime("RoiAlign", *arrays, output_height=height, output_width=width, **sampling),
        np.asarray,
    )
    build = partial(
        opset9.roi_align, pooled_h=height, pooled_w=width, mode="avg", aligned_mode="half_pixel_for_nn", **sampling
    )
    yield "OpenVINO", _openvino(build, *arrays), np.asarray


def peers_of(workload: Workload) -> Iterator[Peer]:
    cv2.setNumThreads(1)
    table: dict[type, Callable[..., Iterator[Peer]]] = {
        ops.Proposal: _proposal,
        ops.GenerateProposals: _generate_proposals,
        ops.DetectionOutput: _detection_output,
        ops.NonMaxSuppression: _non_max_suppression,
        ops.RoIAlign: _roi_align,
    }
    return table[type(workload.op)](workload.op, *workload.inputs.values())
