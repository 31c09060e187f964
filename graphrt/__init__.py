"""A graph-inference framework for object detectors."""

from importlib import import_module
from typing import TYPE_CHECKING

from graphrt.errors import BackendError, Error, FileError, GraphError, InputError
from graphrt.garbage import collecting_later

if TYPE_CHECKING:
    from graphrt import ops
    from graphrt.detect.detections import Detections
    from graphrt.detect.detector import Detector
    from graphrt.dims import Unknown
    from graphrt.formats import load
    from graphrt.formats.network import Network
    from graphrt.graph import Graph
    from graphrt.model import Model, compile
    from graphrt.op import Node, Op
    from graphrt.quantizing.report import AgreementError, Quantization
    from graphrt.quantizing.search import quantize
    from graphrt.tensor import Constant, Input, Tensor

__all__ = [
    "AgreementError",
    "BackendError",
    "Constant",
    "Detections",
    "Detector",
    "Error",
    "FileError",
    "Graph",
    "GraphError",
    "Input",
    "InputError",
    "Model",
    "Network",
    "Node",
    "Op",
    "Quantization",
    "Tensor",
    "Unknown",
    "compile",
    "load",
    "ops",
    "quantize",
]

# Imported on first use, so that `graphrt --help` does not wait for NumPy.
_HOMES = {
    "detect.detections": ("Detections",),
    "detect.detector": ("Detector",),
    "dims": ("Unknown",),
    "formats": ("load",),
    "formats.network": ("Network",),
    "graph": ("Graph",),
    "model": ("Model", "compile"),
    "op": ("Node", "Op"),
    "quantizing.report": ("AgreementError", "Quantization"),
    "quantizing.search": ("quantize",),
    "tensor": ("Constant", "Input", "Tensor"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("ops", "backend", "testing"):
            return import_module(f"graphrt.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version("graphrt")
        for module, names in _HOMES.items():
            if name in names:
                with collecting_later():
                    return getattr(import_module(f"graphrt.{module}"), name)
        raise AttributeError(f"module 'graphrt' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
