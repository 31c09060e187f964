from collections.abc import Callable, Sequence

import numpy as np

from graphrt import Node, ops
from graphrt.backend import Backend, Context, DeviceBuffer, DeviceFunction, DeviceRun, Factory, MemorySpace, Queue


def on_device(buffer: DeviceBuffer) -> np.ndarray:  # What a real device's kernel would do with a pointer.
    return np.ndarray(buffer.shape, buffer.dtype, buffer.handle, buffer.offset)


class LazyQueue(Queue):  # Like a real one, it may do nothing until someone waits for it.
    def __init__(self) -> None:
        self.pending: list[Callable[[], object]] = []

    def upload(self, array: np.ndarray, target: DeviceBuffer) -> None:
        staged = array.copy()
        self.pending.append(lambda: np.copyto(on_device(target), staged))

    def download(self, source: DeviceBuffer, array: np.ndarray) -> None:
        self.finish()
        np.copyto(array, on_device(source))

    def finish(self) -> None:
        for work in self.pending:
            work()
        self.pending.clear()


class ByteArrays(MemorySpace):
    alignment = 256

    def allocate(self, size: int) -> bytearray:
        return bytearray(size)

    def open_queue(self) -> LazyQueue:
        return LazyQueue()


class Arithmetic(DeviceFunction):
    def __init__(self, node: Node, context: Context) -> None:
        self.compute = np.add if isinstance(node.op, ops.Add) else np.multiply
        self.in_place = [at for at, x in enumerate(node.operands) if x.shape == node.outputs[0].shape]

    def bind(
        self,
        inputs: Sequence[DeviceBuffer | None],
        outputs: Sequence[DeviceBuffer],
        scratch: DeviceBuffer,
        queue: LazyQueue,
    ) -> DeviceRun:
        a, b = [on_device(buffer) for buffer in inputs if buffer]  # These never move, so they are read here.
        y = on_device(outputs[0])
        return lambda: queue.pending.append(lambda: self.compute(a, b, out=y))


factory = Factory(Arithmetic)
backend = Backend("pretend", functions={ops.Add: factory, ops.Mul: factory}, memory=ByteArrays(), api_version=2)
