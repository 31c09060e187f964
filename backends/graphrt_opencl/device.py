"""An OpenCL device: its limits, its memory, and the programs built for it."""

import functools
import threading
from typing import Any

import pyopencl as cl

from graphrt import BackendError
from graphrt.backend import MemorySpace
from graphrt_opencl.choice import describe
from graphrt_opencl.programs import Kernel, source
from graphrt_opencl.queue import CommandQueue


@functools.cache
def open_device(device: Any) -> "Device":
    """One for each device, whatever word it was chosen by."""
    return Device(device)


class Device(MemorySpace):
    def __init__(self, device: Any) -> None:
        self.name = describe(device)
        self.is_cpu = bool(device.type & cl.device_type.CPU) and not device.type & cl.device_type.GPU
        self.largest_group: int = min(device.max_work_group_size, device.max_work_item_sizes[0])
        """The most work items of a work group."""
        self.float_lanes: int = device.preferred_vector_width_float
        self.local_bytes: int = device.local_mem_size
        self.alignment = max(MemorySpace.alignment, device.mem_base_addr_align // 8)
        self._device = device
        self._context = cl.Context([device])
        self._programs: dict[object, Any] = {}
        self._building = threading.Lock()

    def allocate(self, size: int) -> Any:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)

    def open_queue(self) -> CommandQueue:
        return CommandQueue(self, cl.CommandQueue(self._context))

    def new_kernel(self, kernel: Kernel) -> Any:
        """A kernel object holds its arguments, so each launch has its own."""
        key = kernel.file, kernel.defines
        with self._building:
            if key not in self._programs:
                self._programs[key] = self._build(kernel)
            return cl.Kernel(self._programs[key], kernel.name)

    def _build(self, kernel: Kernel) -> Any:
        options = ["-cl-std=CL1.2", "-w", *(f"-D{name}={value}" for name, value in kernel.defines)]
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        try:
            return cl.Program(self._context, source(kernel.file)).build(options)
        except cl.Error as error:
            raise BackendError(f"{kernel.file} does not build on {self.name}: {error}") from None
