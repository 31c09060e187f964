"""Brings kernels into this process through LLVM alone: from the cache, or by compiling all that it lacks together."""

import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from llvmlite import binding

from graphrt import Error
from graphrt.backend import forks
from graphrt.backend.api import BackendUnusable
from graphrt_numba.native import cache, cpu
from graphrt_numba.native.cache import Variant

_addresses: dict[str, int] = {}
"""Of the kernels that this process has loaded, by their symbols."""


def address_of(variant: Variant) -> int:
    """Where a kernel's machine code is, once it has been loaded or compiled."""
    if variant.address is None:
        load([variant])
    assert variant.address is not None
    return variant.address


def load(variants: Iterable[Variant]) -> None:
    """Gives each its address."""
    wanted = [variant for variant in dict.fromkeys(variants) if variant.address is None]
    if not wanted:
        return
    with forks.loading_code:
        missing = [variant for variant in wanted if not _load_cached(variant)]
        if missing:
            _compile(missing)


def _load_cached(variant: Variant) -> bool:
    with _blaming(variant):
        if variant.symbol in _addresses:
            variant.address = _addresses[variant.symbol]
        elif code := cache.read(variant.symbol):
            _link(variant, code)
    return variant.address is not None


def _compile(variants: Sequence[Variant]) -> None:
    """This thread works from the front of the list, and the assistants from its end."""
    from graphrt_numba.native.assistants import Assistants
    from graphrt_numba.native.progress import progress

    with progress.counting(len(variants)), Assistants(variants, on_done=progress.advance) as assistants:
        for variant in variants:
            with _blaming(variant):
                _link(variant, assistants.code_of(variant))


@contextmanager
def _blaming(variant: Variant) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The compiler overrides private parts of Numba, so another build of that can fail in any way.
        cause = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise BackendUnusable(f"the kernel {variant.function.__name__} cannot be compiled: {cause}") from error


def _link(variant: Variant, code: bytes) -> None:
    if variant.symbol not in _addresses:
        engine = _engine()
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _addresses[variant.symbol] = int(engine.get_function_address(variant.symbol))
    variant.address = _addresses[variant.symbol]


@functools.cache
def _engine() -> binding.ExecutionEngine:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), cpu.target_machine())
    # Never freed: a worker may still be spinning in this code while the interpreter shuts down.
    engine.close = lambda: None
    return engine


def _take_library_locks(held: ExitStack) -> None:
    """Threads hold these outside `load` too: for the program's own use of Numba, and to free LLVM's objects."""
    numba_lock = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    llvmlite_lock = getattr(binding.ffi.lib, "_lock", None)
    for lock in (numba_lock, llvmlite_lock):  # The order in which Numba takes them.
        if lock is not None:
            held.enter_context(lock)


forks.before_fork.append(_take_library_locks)
