"""What a backend with memory of its own supplies: the memory, a queue of work, and functions that bind to both."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from graphrt.errors import BackendError
from graphrt.tensor import Array, DType, Tensor


@dataclass(frozen=True, eq=False)
class DeviceBuffer:
    """Where a dense tensor lies on a device."""

    handle: Any
    """What `MemorySpace.allocate` returned. Many tensors share one."""
    offset: int
    """In bytes. A part of a Concat is aligned only to its dtype."""
    shape: tuple[int, ...]
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def first_rows(self, count: int) -> DeviceBuffer:
        return replace(self, shape=(count, *self.shape[1:]))


class Queue(ABC):
    """Does its work in the order given. It belongs to one workspace, so one thread uses it at a time."""

    @abstractmethod
    def upload(self, array: Array, target: DeviceBuffer) -> None:
        """Copy a dense array, which is never empty, to the device. The array may change once this returns."""

    @abstractmethod
    def download(self, source: DeviceBuffer, array: Array) -> None:
        """Wait for the earlier work, and fill a dense array, which is never empty, from the device."""

    @abstractmethod
    def finish(self) -> None:
        """Wait until all the work is done."""


_uploaded: WeakKeyDictionary[Tensor, dict[Hashable, DeviceBuffer]] = WeakKeyDictionary()
"""Each constant's copies on devices, for as long as a model has the constant."""


class MemorySpace(ABC):
    """A device's memory. Threads share it."""

    alignment: int = 64
    """Each block of an arena starts at a multiple of this many bytes."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A handle to `size` bytes, which is never 0.

        They are to be freed when the handle is dropped, but not before the work that is queued on them is done.
        """

    @abstractmethod
    def open_queue(self) -> Queue: ...

    def constant(
        self, queue: Queue, tensor: Tensor, arrange: Callable[..., Array] | None = None, *settings: Hashable
    ) -> DeviceBuffer:
        """The tensor's value on the device, or else `arrange(value, *settings)`. All plans and threads share it."""
        if tensor.value is None:
            raise BackendError(f"the tensor {tensor} is no constant")
        copies = _uploaded.setdefault(tensor, {})
        key = self, arrange, settings
        if key not in copies:
            array = np.asarray(arrange(tensor.value, *settings), order="C") if arrange else tensor.value
            copy = DeviceBuffer(self.allocate(max(array.nbytes, 1)), 0, array.shape, array.dtype)
            if array.size:
                queue.upload(array, copy)
                queue.finish()  # Other queues will read it.
            copies.setdefault(key, copy)
        return copies[key]


DeviceRun: TypeAlias = Callable[[], Sequence[DeviceBuffer] | None]
"""Gives its queue the work that fills the output buffers, and returns None without waiting.

If an output's shape depends on the data, it downloads the count and returns all the outputs instead, cut to their real
shapes. The buffers have room for the declared capacity.
"""


class DeviceFunction(ABC):
    """A `Function` of a backend that has a `MemorySpace`. Its attributes mean the same."""

    scratch_bytes: int = 0
    in_place: Sequence[int] = ()
    kernel: str = ""
    flops: int = 0
    unread: Sequence[int] = ()
    """Positions of the constant inputs that need no plain copy on the device, such as weights that it rearranges."""

    @abstractmethod
    def bind(
        self, inputs: Sequence[DeviceBuffer | None], outputs: Sequence[DeviceBuffer], scratch: DeviceBuffer, queue: Any
    ) -> DeviceRun:
        """The buffers never move. `queue` is from `open_queue`.

        An input is None if it was left out or is `unread`, and if it is among the op's `shape_inputs` or
        `value_inputs`. The node that was configured has those shapes and values.
        """
