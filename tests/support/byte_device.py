"""The manual's pretend device, with all of the NumPy backend's functions and a log of what is copied."""

import dataclasses

import numpy as np

import graphrt_numpy
from graphrt import ops
from graphrt.backend import Backend, Buffer, DeviceFunction, Factory
from graphrt_example.pretend import ByteArrays, LazyQueue, on_device


class LoggingQueue(LazyQueue):
    def __init__(self, log):
        super().__init__()
        self._log = log

    def upload(self, array, target):
        self._log.append(("up", array.shape))
        super().upload(array, target)

    def download(self, source, array):
        self._log.append(("down", array.shape))
        super().download(source, array)


class LoggingMemory(ByteArrays):
    def __init__(self):
        self.log = []

    def open_queue(self):
        return LoggingQueue(self.log)


class Wrapped(DeviceFunction):
    def __init__(self, function, node, memory):
        self._function = function
        self._node = node
        self._memory = memory

    def bind(self, inputs, outputs, scratch, queue):
        arrays = [_as_array(tensor, buffer) for tensor, buffer in zip(self._node.inputs, inputs)]
        compute = self._function.bind(
            [None if array is None else Buffer(array) for array in arrays],
            [Buffer(on_device(buffer)) for buffer in outputs],
            Buffer(on_device(scratch)),
        )
        if all(tensor.is_static for tensor in self._node.outputs):
            return lambda: queue.pending.append(compute)

        def run():
            queue.finish()
            return [self._stored(array, room) for array, room in zip(compute(), outputs)]

        return run

    def _stored(self, array, room):
        buffer = dataclasses.replace(room, shape=array.shape)
        if buffer.nbytes > room.nbytes:
            buffer = dataclasses.replace(buffer, handle=self._memory.allocate(buffer.nbytes), offset=0)
        on_device(buffer)[...] = array
        return buffer


def _as_array(tensor, buffer):
    if buffer:
        return on_device(buffer)
    if tensor is None:
        return None
    return np.zeros(tensor.sizes, tensor.dtype) if tensor.value is None else tensor.value


def byte_device(name="bytes", *, takes=lambda node: True, memory=None):
    memory = memory or LoggingMemory()
    reference = graphrt_numpy.backend

    def configure(node, context):
        return Wrapped(reference.offer(node).configure(node, context), node, memory)

    def validate(node):
        offer = reference.offer(node)
        if isinstance(offer, str):
            return offer
        return None if takes(node) else "is not meant for it"

    kinds = set(reference.functions) - {ops.If, ops.Loop}
    return Backend(name, dict.fromkeys(kinds, Factory(configure, validate)), memory=memory, api_version=2)
