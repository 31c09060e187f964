"""The Numba backend with everything that a kernel points to next to a page that cannot be touched.

That is each input, output, table, set of packed weights and part of the scratch. A read or write past either end kills
the process. Each step runs on such copies twice, once against each page, and then as usual.
"""

import ctypes
import dataclasses
import mmap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import graphrt_numba
from graphrt import Node
from graphrt.backend import Buffer, Context, Factory, Function, Run
from graphrt_numba.function import NativeFunction
from graphrt_numba.native.cache import Variant
from graphrt_numba.native.kernel import Call, Place

REACHED: set[Variant] = set()
"""The kernels that have run against the pages in this process."""

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)

_usual_scratch = NativeFunction.scratch
_usual_block = Call.block


def _guarded_copy(array: np.ndarray, at_end: bool) -> Buffer:
    page, room = mmap.PAGESIZE, array.nbytes + -array.nbytes % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        if _protect(memory.ctypes.data + start, page, 0):
            raise OSError("mprotect failed")
    copy = np.ndarray(array.shape, array.dtype, memory, page + (room - array.nbytes) * at_end)
    copy[...] = array
    return Buffer(copy)


class _ScratchPart(str):
    """The scratch's name, with the bytes of it that one call of `NativeFunction.scratch` gave out."""

    span: slice


def _noted_scratch(f: NativeFunction, count: int, dtype: type = np.float32) -> Place:
    place = _usual_scratch(f, count, dtype)
    place.base = _ScratchPart(place.base)
    place.base.span = slice(place.offset, f.scratch_bytes)
    return place


class _Copies:
    """The memory for one guarded run of some calls."""

    def __init__(self, buffers: Mapping[str, Buffer], at_end: bool) -> None:
        self._buffers = buffers
        self._at_end = at_end
        self._copies: dict[int, Buffer] = {}

    def run(self, calls: Sequence[Call], threads: int) -> None:
        for call in calls:
            # A call may hold others, and makes their blocks too.
            with patch.object(Call, "block", lambda call, buffers: self._block(call, buffers)):
                block = call.block(self._buffers)
            # It is the last thread's share of the scratch that lies at the end.
            thread = threads - 1 if self._at_end and call.work.items > 1 else 0
            REACHED.update(call.variants)
            if _KERNEL(call.address)(block.ctypes.data, 0, call.work.items, thread):
                return

    def _block(self, call: Call, buffers: Mapping[str, Buffer]) -> np.ndarray:
        block = _usual_block(call, buffers)
        for index, place in call._places.items():
            base = place.base
            if isinstance(base, np.ndarray):
                block[index : index + 2] = self._copy(base, base).pointer, place.offset
            elif isinstance(base, _ScratchPart):
                part = buffers[base].array[base.span]
                block[index : index + 2] = self._copy(base, part).pointer, place.offset - base.span.start
            elif base in self._buffers:
                block[index] = self._copy(buffers[base], buffers[base].array).pointer
        return block

    def _copy(self, owner: Any, array: np.ndarray) -> Buffer:
        if id(owner) not in self._copies:
            self._copies[id(owner)] = _guarded_copy(array, self._at_end)
        return self._copies[id(owner)]


class _Guarded(Function):
    def __init__(self, inner: NativeFunction) -> None:
        self._inner = inner
        self.scratch_bytes = inner.scratch_bytes
        self.in_place = inner.in_place
        self.kernel = inner.kernel
        for filling in inner._fillings:
            for at_end in (False, True):
                _Copies({}, at_end).run(filling.calls_left, threads=1)

    def bind(self, inputs: Sequence[Buffer | None], outputs: Sequence[Buffer], scratch: Buffer) -> Run:
        plain = self._inner.bind(inputs, outputs, scratch)
        buffers = {"scratch": scratch}
        buffers |= {f"input {position}": buffer for position, buffer in enumerate(inputs) if buffer}
        buffers |= {f"output {position}": buffer for position, buffer in enumerate(outputs)}

        def run() -> Sequence[np.ndarray] | None:
            for at_end in (False, True):
                _Copies(buffers, at_end).run(self._inner.calls, self._inner.context.threads)
            return plain()

        return run


def _configure(factory: Factory, node: Node, context: Context) -> Function:
    with patch.object(NativeFunction, "scratch", _noted_scratch):
        function = factory.configure(node, context)
    return _Guarded(function) if isinstance(function, NativeFunction) else function


def _guarding(factory: Factory | Sequence[Factory]) -> Factory | list[Factory]:
    if not isinstance(factory, Factory):
        return list(map(_guarding, factory))
    return Factory(partial(_configure, factory), factory.validate)


GUARDED = dataclasses.replace(
    graphrt_numba.backend,
    functions={op: _guarding(factory) for op, factory in graphrt_numba.backend.functions.items()},
    chain=None,
)
