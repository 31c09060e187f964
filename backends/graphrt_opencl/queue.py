"""A workspace's queue: copies to and from the device, and launches of kernels."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from graphrt.backend import DeviceBuffer, Queue, round_up
from graphrt_opencl.programs import Kernel

if TYPE_CHECKING:
    from graphrt_opencl.device import Device

Argument: TypeAlias = DeviceBuffer | int | float | np.generic | NDArray[Any] | None
"""For a kernel's parameter. A buffer, or None for a null pointer, is for `IN`, `OUT` or `INOUT` of `common.cl`.

A Python int or bool is an `int`, and a Python float a `float`. A NumPy value goes as its bytes, as for a struct.
"""

Launch: TypeAlias = Callable[[], None]


class CommandQueue(Queue):
    def __init__(self, device: Device, queue: Any) -> None:
        self.device = device
        self._queue = queue
        self._idle_kernels: dict[Kernel, list[Any]] = defaultdict(list)
        """A late step prepares its launches in each run, and a new kernel object takes longer than a launch."""

    def upload(self, array: NDArray[Any], target: DeviceBuffer) -> None:
        self.device.call(cl.enqueue_copy, self._queue, target.handle, array, dst_offset=target.offset)

    def download(self, source: DeviceBuffer, array: NDArray[Any]) -> None:
        self.device.call(cl.enqueue_copy, self._queue, array, source.handle, src_offset=source.offset)

    def finish(self) -> None:
        self.device.call(self._queue.finish)

    def read(self, source: DeviceBuffer) -> NDArray[Any]:
        """Waits for the device, so it is for a count, or for data that an error must quote."""
        array = np.empty(source.shape, source.dtype)
        if array.size:
            self.download(source, array)
        return array

    def prepare(self, kernel: Kernel, items: Sequence[int], group: Sequence[int], *arguments: Argument) -> Launch:
        """What puts a kernel on the queue, each time that it is called.

        items: how many work items there are along each axis. They are rounded up to whole work groups, so a kernel
            must test its ids.
        group: the size of a work group. PoCL compiles a kernel again for each, so it should not follow the shapes.
        """
        if 0 in items:
            return _do_nothing
        idle = self._idle_kernels[kernel]
        kernel_object = idle.pop() if idle else self.device.new_kernel(kernel)
        launch = _Launch(self.device, self._queue, kernel_object, items, group, arguments)
        weakref.finalize(launch, idle.append, kernel_object)
        return launch


def _do_nothing() -> None:
    pass


class _Launch:
    def __init__(
        self,
        device: Device,
        queue: Any,
        kernel: Any,
        items: Sequence[int],
        group: Sequence[int],
        arguments: Sequence[Argument],
    ) -> None:
        self._device = device
        self._queue = queue
        self._kernel = kernel
        device.check_group(kernel, math.prod(group))
        self._items = tuple(round_up(count, size) for count, size in zip(items, group, strict=True))
        self._group = tuple(group)
        # They are kept, as a kernel does not keep its buffers alive.
        self._values = [value for argument in arguments for value in _as_values(argument)]
        if len(self._values) != kernel.num_args:
            raise TypeError(f"{kernel.function_name} takes {kernel.num_args} values, got {len(self._values)}")
        kernel.set_args(*self._values)

    def __call__(self) -> None:
        self._device.call(cl.enqueue_nd_range_kernel, self._queue, self._kernel, self._items, self._group)


def _as_values(argument: Argument) -> list[object]:
    if argument is None:
        return [None, np.uint64(0)]
    if isinstance(argument, DeviceBuffer):
        return [argument.handle, np.uint64(argument.offset)]
    if isinstance(argument, np.generic | np.ndarray):
        return [argument.tobytes()]
    if isinstance(argument, int):
        return [np.int32(argument)]
    with np.errstate(over="ignore"):
        return [np.float32(argument)]
