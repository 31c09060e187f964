"""A device on which each argument of a kernel has an allocation of its own.

Oclgrind knows only the ends of allocations, so in an arena it cannot see a kernel run from one tensor into the next.
Here the arenas are on the host. A launch copies each argument to an allocation of just its size, and back afterwards.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrt.backend import DeviceBuffer
from graphrt_opencl.device import Device
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue, Launch

_BYTE = np.dtype(np.uint8)


def _bytes_of(buffer: DeviceBuffer) -> NDArray[np.uint8]:
    arena: NDArray[np.uint8] = buffer.handle
    if buffer.offset < 0 or buffer.offset + buffer.nbytes > len(arena):
        raise ValueError(f"{buffer.nbytes} bytes at {buffer.offset} are not within the {len(arena)} allocated")
    return arena[buffer.offset : buffer.offset + buffer.nbytes]


def _overlapping_groups(buffers: Sequence[DeviceBuffer]) -> list[list[DeviceBuffer]]:
    """Arguments that overlap must stay in one allocation, or a race between them would be hidden."""
    groups: list[list[DeviceBuffer]] = []
    for buffer in sorted(buffers, key=lambda buffer: (id(buffer.handle), buffer.offset)):
        if groups and any(np.may_share_memory(_bytes_of(buffer), _bytes_of(other)) for other in groups[-1]):
            groups[-1].append(buffer)
        else:
            groups.append([buffer])
    return groups


class _IsolatingQueue(CommandQueue):
    device: "IsolatingDevice"

    def __init__(self, device: "IsolatingDevice", real: CommandQueue) -> None:
        self.device = device
        self._real = real

    def upload(self, array: NDArray[Any], target: DeviceBuffer) -> None:
        _bytes_of(target)[:] = array.reshape(-1).view(_BYTE)

    def download(self, source: DeviceBuffer, array: NDArray[Any]) -> None:
        array.reshape(-1).view(_BYTE)[:] = _bytes_of(source)

    def finish(self) -> None:
        self._real.finish()

    def prepare(self, kernel: Kernel, items: Sequence[int], group: Sequence[int], *arguments: Argument) -> Launch:
        buffers = [argument for argument in arguments if isinstance(argument, DeviceBuffer)]
        moved: dict[DeviceBuffer, DeviceBuffer] = {}
        copies = []
        for members in _overlapping_groups([buffer for buffer in buffers if buffer.size]):
            start = members[0].offset
            size = max(member.offset + member.nbytes for member in members) - start
            allocation = self.device.allocate_on_device(size)
            copies.append((members[0].handle[start : start + size], DeviceBuffer(allocation, 0, (size,), _BYTE)))
            moved |= {member: replace(member, handle=allocation, offset=member.offset - start) for member in members}
        for buffer in buffers:
            if not buffer.size:  # It must not be a null pointer, so it points at the end of an allocation.
                moved[buffer] = replace(buffer, handle=self.device.allocate_on_device(8), offset=8)
        isolated = [moved[argument] if isinstance(argument, DeviceBuffer) else argument for argument in arguments]
        real_launch = self._real.prepare(kernel, items, group, *isolated)

        def launch() -> None:
            for on_host, on_device in copies:
                self._real.upload(on_host, on_device)
            real_launch()
            for on_host, on_device in copies:
                self._real.download(on_device, on_host)
            if 0 not in items:
                self.device.launched.add(kernel.name)

        return launch


class IsolatingDevice(Device):
    def __init__(self, device: Any, rubbish: int) -> None:
        """`rubbish` is the byte that fills new memory, so that a kernel which trusts it goes wrong."""
        super().__init__(device)
        self.launched: set[str] = set()
        self._rubbish = rubbish

    def allocate(self, size: int) -> NDArray[np.uint8]:
        return np.full(size, self._rubbish, _BYTE)

    def allocate_on_device(self, size: int) -> Any:
        return super().allocate(size)

    def open_queue(self) -> CommandQueue:
        return _IsolatingQueue(self, super().open_queue())
