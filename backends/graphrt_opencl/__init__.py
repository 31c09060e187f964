"""The OpenCL backend: layers and detection nodes as kernels for a GPU, in memory that graphrt plans.

It uses nothing but the public backend API. To give it an op, write a kernel in `kernels/`, and a function that launches
it in `layers/` or `detection/`. `function.py` shows how.
"""

import shlex
import sys

from graphrt import BackendError
from graphrt.backend import Backend

try:
    import pyopencl  # noqa: F401
except ImportError as error:
    _install = f"{shlex.quote(sys.executable)} -m pip install 'graphrt[opencl]'"
    raise BackendError(f"it needs pyopencl ({error}); install it with: {_install}") from error

from graphrt_opencl import detection, layers
from graphrt_opencl.choice import choose_device
from graphrt_opencl.device import open_device

__all__ = ["backend"]


def _backend_for(word: str | None) -> Backend:
    return Backend(
        "opencl" if word is None else f"opencl:{word}",
        functions={**layers.FUNCTIONS, **detection.FUNCTIONS},
        passes=layers.PASSES,
        memory=open_device(choose_device(word)),
        with_option=_backend_for,
        api_version=2,
    )


backend = _backend_for(None)
