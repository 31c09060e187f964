"""An OpenCL device: its limits, its memory, and the programs built for it."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import pyopencl as cl

from graphrt import BackendError
from graphrt.backend import MemorySpace
from graphrt_opencl.choice import describe
from graphrt_opencl.failures import ANOTHER_BACKEND, LESS_MEMORY, driver_failure, refuse_forked_child
from graphrt_opencl.programs import Kernel, source
from graphrt_opencl.queue import CommandQueue

_Result = TypeVar("_Result")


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
        self._context = self.call(cl.Context, [device])
        self._programs: dict[object, Any] = {}
        self._building = threading.Lock()

    def call(self, function: Callable[..., _Result], *arguments: object, **keywords: object) -> _Result:
        """Any call to the driver that may wait or fail."""
        refuse_forked_child()
        try:
            return function(*arguments, **keywords)
        except cl.Error as error:
            raise driver_failure(error, self.name) from None

    def allocate(self, size: int) -> Any:
        most = self._device.max_mem_alloc_size
        if size > most:
            raise BackendError(
                f"a run needs {size:,} bytes in one piece, but {self.name} gives at most {most:,}; {LESS_MEMORY}"
            )
        flags = cl.mem_flags.READ_WRITE
        if self.is_cpu:
            flags |= cl.mem_flags.ALLOC_HOST_PTR  # Or PoCL allocates at the first use, and aborts if it cannot.
        return self.call(cl.Buffer, self._context, flags, size)

    def open_queue(self) -> CommandQueue:
        return CommandQueue(self, self.call(cl.CommandQueue, self._context))

    def new_kernel(self, kernel: Kernel) -> Any:
        """A kernel object holds its arguments, so each launch has its own."""
        refuse_forked_child()  # Before the lock, which a thread of the parent may have held.
        key = kernel.file, kernel.defines
        try:
            with self._building:
                if key not in self._programs:
                    self._programs[key] = self._build(kernel)
                return self.call(cl.Kernel, self._programs[key], kernel.name)
        except OSError as error:
            raise BackendError(
                f"pyopencl cannot write its cache ({error}); set XDG_CACHE_HOME to a folder that it can write to"
            ) from None

    def check_group(self, kernel: Any, size: int) -> None:
        """A kernel that takes many registers may get smaller work groups than the device's largest."""
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        if size > most:
            raise BackendError(
                f"kernel {kernel.function_name} needs work groups of {size}, but {self.name} allows it only {most}; "
                f"{ANOTHER_BACKEND}"
            )

    def _build(self, kernel: Kernel) -> Any:
        options = ["-cl-std=CL1.2", "-w", *(f"-D{name}={value}" for name, value in kernel.defines)]
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        try:
            return cl.Program(self._context, source(kernel.file)).build(options)
        except cl.Error as error:
            raise BackendError(
                f"{kernel.file} does not build on {self.name}; it needs a driver with OpenCL C 1.2, so update that, "
                f"or {ANOTHER_BACKEND}\n{error}"
            ) from None
