"""Tests that need an OpenCL device."""

import os

import pytest

import graphrt
from graphrt.backend.registry import find_backend


def _why_there_is_no_device():
    try:
        find_backend("opencl")
    except graphrt.BackendError as error:
        return str(error)
    return None


_REASON = _why_there_is_no_device()

# .ci/run installs a driver, so there nothing is skipped for the lack of one.
needs_opencl = pytest.mark.skipif(bool(_REASON) and not os.environ.get("GRAPHRT_FULL_TESTS"), reason=str(_REASON))
OPENCL = pytest.param("opencl", marks=needs_opencl)
"""For a list of backends to parametrize by."""
