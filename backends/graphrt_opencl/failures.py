"""The driver's failures, as errors that say what to do."""

import os
from typing import Any

import pyopencl as cl

from graphrt import BackendError

ANOTHER_BACKEND = "run on the CPU with --backend numba"
LESS_MEMORY = f"use a smaller input or batch, or {ANOTHER_BACKEND}"

_LACK_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)
_STARTED_IN = os.getpid()


def refuse_forked_child() -> None:
    """The driver's threads do not exist in a child, so a call that waits for them would never return."""
    if os.getpid() != _STARTED_IN:
        raise BackendError(
            "OpenCL cannot be used in a process that was forked after the backend was loaded; start workers with "
            "multiprocessing's 'spawn' method, or load the backend only after the fork"
        )


def driver_failure(error: Any, device_name: str) -> BackendError:
    """A driver may allocate only when memory is first used, so any call can be the one that finds too little."""
    if error.code in _LACK_OF_MEMORY:
        return BackendError(f"{device_name} is out of memory or other resources ({error}); {LESS_MEMORY}")
    return BackendError(f"the driver of {device_name} failed ({error}); update it, or {ANOTHER_BACKEND}")
