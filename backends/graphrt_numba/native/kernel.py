"""Kernels, and calls of them. All share one C signature: a block of arguments and a window of work items."""

import ctypes
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

import numpy as np

from graphrt import BackendError
from graphrt.backend import Buffer, forks
from graphrt.backend.api import data_address
from graphrt.lazy import cached_attribute
from graphrt.tensor import Array
from graphrt_numba.native.cache import Variant
from graphrt_numba.native.loading import address_of
from graphrt_numba.native.signature import POINTERS, fields, is_compiled_in, is_enum, is_record, value_type
from graphrt_numba.simd import Bytes, Floats, Int32s, Ints, Window

_Arguments = ParamSpec("_Arguments")
_FLOAT32_MAX = float(np.finfo(np.float32).max)

_ZERO = ctypes.c_int64(0)
"""The base of a pointer that is into no Buffer. Its offset is then the whole address."""
_ZERO_ADDRESS = ctypes.addressof(_ZERO)

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)
"""`failed = kernel(block, start, stop, thread)`"""
_PROTOTYPE_WITH_LOCK = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)


class Place(Floats, Ints, Int32s, Bytes):
    """A pointer argument: into a constant array, or into a Buffer that is named now and given at binding.

    It derives from all the pointer types so that it fits each. What the elements are is the kernel's to say.
    """

    def __init__(
        self, base: Array | str | None, offset: int = 0, itemsize: int = 4, filling: "Filling | None" = None
    ) -> None:
        self.base = base
        self.offset = offset
        """In bytes."""
        self.itemsize = itemsize
        self.filling = filling
        """What must be finished before the array is read."""

    def __add__(self, elements: int) -> "Place":
        return Place(self.base, self.offset + elements * self.itemsize, self.itemsize, self.filling)


class Work(NamedTuple):
    """How much a call has to do."""

    items: int = 1
    """Independent pieces, which threads share out. The kernel is given a window of them at a time."""
    cycles: float = 0
    """A rough total, from which the walk decides whether threads are worth it."""
    flops: int = 0
    """For `graphrt profile`."""


def _float32_word(number: float) -> int:
    if abs(number) > _FLOAT32_MAX:  # `struct` would raise.
        number = math.copysign(math.inf, number)
    word: int = struct.unpack("i", struct.pack("f", number))[0]
    return word


class Call:
    """A kernel with its arguments, as the words that `signature.py` describes."""

    def __init__(self, variant: Variant, work: Work) -> None:
        self.name = variant.function.__name__
        self.variant = variant
        self.variants = [variant]
        """With those that the kernel calls in turn."""
        self.work = work
        self._words: list[int] = []
        self._places: dict[int, Place] = {}
        """By the index of their first word. This also keeps constant arrays alive."""

    @property
    def address(self) -> int:
        """Of the kernel's code. Asking for it compiles that alone, if it was not loaded with the rest of its plan."""
        return address_of(self.variant)

    def append(self, kind: Any, value: Any) -> None:
        """Add an argument, whose parameter has the annotation `kind`."""
        if kind is int:  # Most are, and a late step appends them again for each new size.
            self._words.append(value)
        elif kind in POINTERS:
            self._places[len(self._words)] = value
            start = data_address(value.base) if isinstance(value.base, np.ndarray) else 0
            self._words += [_ZERO_ADDRESS, start + value.offset]
        elif kind is float:
            self._words.append(_float32_word(value))
        elif is_record(kind):
            for field_kind, field_value in zip(fields(kind).values(), value, strict=True):
                self.append(field_kind, field_value)
        else:  # A bool or an IntEnum.
            self._words.append(value)

    def block(self, buffers: Mapping[str, Buffer]) -> Array:
        """The argument block. It is valid while this call and the buffers are alive."""
        words = self._words.copy()
        for index, place in self._places.items():
            if isinstance(place.base, str):
                words[index] = buffers[place.base].pointer
            elif place.filling:
                place.filling.finish()
        return np.array(words, np.int64)

    def from_python(self, *, keeps_lock: bool = False) -> Callable[[], None]:
        """A function that does all the work items of a call with no buffers, by default without Python's lock."""
        return _DirectCall(self, keeps_lock).run


class _DirectCall:
    def __init__(self, call: Call, keeps_lock: bool) -> None:
        # The native code has only addresses, so the call and its block must be kept alive here.
        self._call = call
        self._block = call.block({})
        self._block_address = data_address(self._block)
        self._function = (_PROTOTYPE_WITH_LOCK if keeps_lock else _PROTOTYPE)(call.address)

    def run(self) -> None:
        self._function(self._block_address, 0, self._call.work.items, 0)


class Filling:
    """An array with the calls that fill it. They wait, so that their kernels are compiled with the rest of a plan's."""

    def __init__(self, array: Array, calls: Sequence[Call]) -> None:
        self.array = array
        self.calls_left = calls

    def finish(self) -> None:
        if self.calls_left:
            with forks.loading_code:  # No thread may fill it again while another is already reading it.
                for call in self.calls_left:
                    call.from_python()()
                self.calls_left = ()


class Kernel(Generic[_Arguments]):
    """A decorator for `def name(window, ...)`. Calling the result describes a call; nothing runs yet.

    A kernel cannot raise. One that checks its data returns true when it is bad, which ends the walk.
    One with a tile or a `Static` parameter is declared with `kernel_for_each` instead.
    """

    def __init__(
        self,
        function: Callable[Concatenate[Window, _Arguments], bool | None],
        choices: Mapping[str, Iterable[object]] | None = None,
    ) -> None:
        self.function = function
        self._choices = {name: list(values) for name, values in (choices or {}).items()}
        self.used: dict[tuple[tuple[str, Any], ...], Variant] = {}

    def __call__(self, work: Work, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Call:
        kinds = fields(self.function)
        values = dict(zip(kinds, args)) | kwargs
        if values.keys() != kinds.keys() or len(args) + len(kwargs) != len(kinds):
            raise TypeError(f"the kernel {self.function.__name__} takes its work and then {', '.join(kinds)}")
        compiled_in = {name: values[name] for name in self._compiled_in}
        call = Call(self.variant(compiled_in), work)
        for name, kind in kinds.items():
            if name not in compiled_in:
                call.append(kind, values[name])
        return call

    @cached_attribute
    def _compiled_in(self) -> dict[str, Any]:
        return {name: kind for name, kind in fields(self.function).items() if is_compiled_in(kind)}

    def variant(self, values: Mapping[str, Any]) -> Variant:
        key = tuple(values.items())
        return self.used.get(key) or self.used.setdefault(key, Variant(self.function, values))

    def variants(self) -> Iterator[dict[str, object]]:
        """Each combination of values for the parameters that are compiled in. `graphrt warmup` compiles them all."""
        choices = [self._choices_of(name, kind) for name, kind in self._compiled_in.items()]
        for values in itertools.product(*choices):
            yield dict(zip(self._compiled_in, values))

    def _choices_of(self, name: str, kind: Any) -> list[object]:
        if name in self._choices:
            return self._choices[name]
        if is_enum(value_type(kind)):
            return list(value_type(kind))
        raise BackendError(
            f"the kernel {self.function.__name__} has {name!r} compiled in, so declare it with "
            f"@kernel_for_each({name}=[...])"
        )


def kernel_for_each(
    **choices: Iterable[object],
) -> Callable[[Callable[Concatenate[Window, _Arguments], bool | None]], Kernel[_Arguments]]:
    """`@kernel_for_each(tile=TILES)` is `@Kernel`, with the values that each compiled-in parameter can have.

    A `StaticEnum` needs no list, as its members are one.
    """
    return lambda function: Kernel(function, choices)
