"""Chooses the reader for another framework's file, and imports only that one."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from graphrt import limits
from graphrt.errors import FileError
from graphrt.formats.network import Network

YAML_SUFFIXES = (".yaml", ".yml")
_READERS = {".onnx": "onnx", ".prototxt": "caffe", ".cfg": "darknet", ".xml": "openvino", ".tflite": "tflite"}
NETWORK_SUFFIXES = tuple(_READERS)
_GRAPH_FOR_WEIGHTS = {".caffemodel": ".prototxt", ".weights": ".cfg", ".bin": ".xml", ".safetensors": ".yaml"}
_NEED_EXPORT = {
    **dict.fromkeys(
        (".pt", ".pth", ".ckpt", ".torchscript"),
        "PyTorch's files; export it to ONNX first, for Ultralytics with `yolo export model=FILE format=onnx`",
    ),
    **dict.fromkeys((".pb", ".h5", ".keras"), "TensorFlow's files; convert it to TFLite or ONNX first"),
    **dict.fromkeys((".engine", ".trt"), "TensorRT's engines; use the ONNX file that it was built from"),
}


@limits.counting_constants()
def read_foreign(path: Path, weights: Path | None) -> Network:
    suffix = path.suffix.lower()
    if suffix in _GRAPH_FOR_WEIGHTS:
        raise FileError(f"this is a weights file; name the {_GRAPH_FOR_WEIGHTS[suffix]} file as the model", str(path))
    if suffix in _NEED_EXPORT:
        raise FileError(f"graphrt does not read {_NEED_EXPORT[suffix]}", str(path))
    if suffix not in _READERS:
        known = ", ".join([*YAML_SUFFIXES, *_READERS])
        raise FileError(f"cannot tell the model's format from {suffix!r}; expected one of {known}", str(path))
    network: Network = import_module(f"graphrt.formats.{_READERS[suffix]}").read(path, weights)
    return replace(network, path=path)
