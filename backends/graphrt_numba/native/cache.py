"""Keeps compiled kernels on disk.

A kernel's key covers all that its machine code depends on: its bytecode and that of every helper it reaches, the
constants, records and enums they name, the compiler's sources, the versions of Python, Numba and llvmlite, and the
CPU. So an entry cannot go stale; a damaged one fails its checksum and is compiled again.
"""

import functools
import gc
import hashlib
import logging
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite

from graphrt import BackendError, FileError
from graphrt.formats.files import cache_folder, write_bytes
from graphrt.garbage import collecting_later
from graphrt.lazy import cached_attribute
from graphrt_numba.native import cpu
from graphrt_numba.native.signature import fields, is_enum, is_record

log = logging.getLogger("graphrt.kernels")

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Variant:
    """A kernel's function with values for the parameters that are compiled in: what one piece of code is made from."""

    def __init__(self, function: Callable[..., Any], values: Mapping[str, Any]) -> None:
        self.function = function
        self.values = values
        self.address: int | None = None
        """Of its code, once this process has loaded that."""

    @cached_attribute
    def symbol(self) -> str:
        """Its name in its object code, and that of its file in the cache."""
        key = hashlib.sha256(repr((_toolchain(), fingerprint(self.function), self.values)).encode()).hexdigest()
        return f"{self.function.__name__}_{key[:32]}"

    def compile(self) -> bytes:
        import numba

        if numba.config.DISABLE_JIT:
            raise BackendError("NUMBA_DISABLE_JIT is set")
        from graphrt_numba.native.compiler import object_code

        with collecting_later():
            code = object_code(self.function, self.values, self.symbol)
            gc.collect(0)  # A plan holds the collector back too, and each kernel leaves megabytes of garbage.
        return code


def fingerprint(value: Any) -> str:
    """A text that changes whenever `value` would give a kernel other code."""
    if is_record(value):
        return _record_fingerprint(value)
    if is_enum(value):
        return repr(dict(value.__members__))
    if isinstance(value, ModuleType):
        raise TypeError(
            f"a kernel names the module {value.__name__}; import from it, so that the cache sees what is used"
        )
    if hasattr(value, "__code__"):
        return _function_fingerprint(value)
    return repr(value)


@functools.cache
def _record_fingerprint(record: type) -> str:
    return repr([(name, fingerprint(kind)) for name, kind in fields(record).items()])


@functools.cache
def _function_fingerprint(function: Any) -> str:
    code = function.__code__
    names = function.__globals__
    used = [(name, fingerprint(names[name])) for name in code.co_names if name in names]
    parameters = [fingerprint(kind) for kind in function.__annotations__.values()]
    parts = function.__name__, code.co_code, code.co_consts, code.co_names, function.__defaults__, parameters, used
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def _toolchain() -> tuple[object, ...]:
    """What the code of every kernel depends on."""
    here = Path(__file__).parent
    sources = [here / name for name in ("compiler.py", "cpu.py", "frontend.py", "signature.py", "vector_types.py")]
    sources += [here.parent / "simd.py", here.parent / "integer_simd.py"]
    sources += sorted(here.glob("lowering/*.py"))
    sources += [cpu.NUMBA_FOLDER / "_version.py"]  # Asking Numba or `importlib.metadata` would slow a warm start.
    sources_digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    machine = cpu.TRIPLE, cpu.NAME, cpu.FEATURES, cpu.LANES, cpu.REGISTERS
    return sources_digest, sys.version, llvmlite.__version__, machine


def _checksum(symbol: str, code: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + code).digest()


def read(symbol: str) -> bytes | None:
    try:
        data = (cache_folder("kernels") / symbol).read_bytes()
    except (OSError, FileError):
        return None
    checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(symbol, code) else None


def write(symbol: str, code: bytes) -> None:
    try:
        write_bytes(cache_folder("kernels") / symbol, _checksum(symbol, code) + code)
    except FileError:
        _warn_unwritable()


@functools.cache
def _warn_unwritable() -> None:
    log.warning(
        "Cannot save compiled kernels, so each start compiles them again; set GRAPHRT_CACHE to a writable folder"
    )
