"""Kernels with a fault each. The check runs them first, to prove that it would see such a fault."""

from typing import Any

import numpy as np
import pyopencl as cl

from graphrt.backend import DeviceBuffer
from graphrt_opencl.programs import Kernel, source
from simulated.isolation import IsolatingDevice
from simulated.settings import FAULTS

_ITEMS = 8


class PlantedDevice(IsolatingDevice):
    def new_kernel(self, kernel: Kernel) -> Any:
        text = f"""{source("common.cl")}
            kernel void planted(IN(int, x), OUT(int, y)) {{
                OPEN(x); OPEN(y);
                local int shared[{_ITEMS}];
                int item = get_global_id(0);
                {FAULTS[kernel.name].statements}
            }}"""
        context = self.allocate_on_device(1).context
        return cl.Kernel(cl.Program(context, text).build(), "planted")

    def commit(self, fault: str) -> None:
        """The two tensors are neighbours in one arena."""
        dtype = np.dtype(np.int32)
        size = _ITEMS * dtype.itemsize
        arena = self.allocate(2 * size)
        x = DeviceBuffer(arena, 0, (_ITEMS,), dtype)
        y = DeviceBuffer(arena, size, (_ITEMS,), dtype)
        self.open_queue().prepare(Kernel("", fault), [_ITEMS], [_ITEMS], x, y)()
