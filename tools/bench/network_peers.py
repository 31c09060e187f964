"""Whole networks in the peers, each set up for its lowest latency in float32."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino

Peers = dict[str, Callable[[], Sequence[np.ndarray]]]
ONNX_PEERS = ("onnxruntime", "OpenVINO")


def at_its_best(path: Path, inputs: dict[str, np.ndarray]) -> bytes:
    """With fixed input sizes, and no initializer among the inputs, where it would keep the peers from folding it."""
    model = onnx.load(path)
    kept = [value for value in model.graph.input if value.name in inputs]
    del model.graph.input[:]
    model.graph.input.extend(kept)
    model.ir_version = max(model.ir_version, 4)
    for value in model.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape):
            dim.dim_value = size
    return model.SerializeToString()


def onnx_peers(path: Path, inputs: dict[str, np.ndarray], threads: int) -> Peers:
    model = at_its_best(path, inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return {
        "onnxruntime": partial(session.run, None, inputs),
        "OpenVINO": lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple(),
    }


def opencv_peers(path: Path, inputs: dict[str, np.ndarray], threads: int) -> Peers:
    def prepared(winograd: bool) -> Callable[[], Sequence[np.ndarray]]:
        net = cv2.dnn.readNet(str(path), str(path.with_suffix(".weights" if path.suffix == ".cfg" else ".caffemodel")))
        net.enableWinograd(winograd)
        outputs = net.getUnconnectedOutLayersNames()
        return lambda: net.setInput(*inputs.values()) or net.forward(outputs)

    cv2.setNumThreads(threads)
    return {"OpenCV": prepared(True), "without Winograd": prepared(False)}
