"""ONNX Runtime itself: its import, its execution providers and its sessions."""

import os
import shlex
import sys
from typing import Any

from graphrt import BackendError, Graph

CPU = "CPUExecutionProvider"

# It reads this as it is imported. The call is for a process that has imported it already.
_is_silenced = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") != "0"
try:
    import onnxruntime
except ImportError as error:
    _install = f"{shlex.quote(sys.executable)} -m pip install 'graphrt[onnxruntime]'"
    raise BackendError(f"{error}; install it with: {_install}") from error
if _is_silenced:
    onnxruntime.disable_telemetry_events()


def find_provider(name: str) -> str:
    """From its full name, or one such as `cuda`."""
    available: list[str] = onnxruntime.get_available_providers()
    short = [provider.removesuffix("ExecutionProvider").lower() for provider in available]
    wanted = name.lower().removesuffix("executionprovider")
    if wanted not in short:
        raise BackendError(f"this build of onnxruntime has no execution provider {name!r}; it has {', '.join(short)}")
    return available[short.index(wanted)]


def open_session(graph: Graph, provider: str, settings: dict[str, str], threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Fatal only: its other complaints reach us as exceptions.
    # Other backends' steps come next, and need the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # TensorRT leaves what it cannot build to CUDA, and any provider to the CPU.
    providers: list[object] = [(provider, settings)]
    if provider == "TensorrtExecutionProvider":
        providers.append("CUDAExecutionProvider")
    if provider != CPU:
        providers.append(CPU)
    session = onnxruntime.InferenceSession(graph.to_onnx(), options, providers, enable_fallback=False)
    if provider not in session.get_providers():
        raise BackendError(f"onnxruntime could not start {provider}; are its libraries and drivers installed?")
    return session
