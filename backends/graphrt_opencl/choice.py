"""Finds the device that the user means."""

from typing import Any

import pyopencl as cl

from graphrt import BackendError
from graphrt_opencl.failures import refuse_forked_child

_HOW_TO_GET_A_DRIVER = (
    "install the OpenCL driver for your GPU, or PoCL to run on the CPU (on Debian: apt install pocl-opencl-icd); "
    "`clinfo -l` then lists the devices"
)
_POCL_NEEDS = "PoCL has a device only if it can write to the home folder, or to POCL_CACHE_DIR"


def choose_device(word: str | None) -> Any:
    """The first GPU, or else the first device. With a `word`, only those whose name or platform has it."""
    devices = _all_devices()
    matching = [device for device in devices if word is None or word.casefold() in describe(device).casefold()]
    if not matching:
        listed = "".join(f"\n  {describe(device)}" for device in devices)
        raise BackendError(f"no OpenCL device has {word!r} in its name or platform; use a word from these:{listed}")
    gpus = [device for device in matching if device.type & cl.device_type.GPU]
    return (gpus or matching)[0]


def describe(device: Any) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()})"


def _all_devices() -> list[Any]:
    refuse_forked_child()
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise BackendError(f"there is no OpenCL driver ({error}); {_HOW_TO_GET_A_DRIVER}") from None
    devices = [device for platform in platforms for device in platform.get_devices() if device.available]
    if not devices:
        names = ", ".join(platform.name for platform in platforms)
        raise BackendError(f"the OpenCL drivers ({names}) have no device; {_HOW_TO_GET_A_DRIVER}. {_POCL_NEEDS}")
    return devices
