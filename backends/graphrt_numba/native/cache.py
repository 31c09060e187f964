"""Keeps compiled kernels on disk, and loads them through LLVM alone.

A kernel's key covers all that its machine code depends on: its bytecode and that of every helper it reaches, the
constants and records they name, the compiler's sources, the versions of Python, Numba and llvmlite, and the CPU.
So an entry cannot go stale; a damaged one fails its checksum and is compiled again.
"""

import functools
import hashlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

from llvmlite import binding

from graphrt import FileError
from graphrt.formats.files import cache_folder, write_bytes
from graphrt_numba.native import cpu
from graphrt_numba.native.signature import fields, is_record

log = logging.getLogger("graphrt.kernels")

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_lock = threading.Lock()
_addresses: dict[str, int] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def address_of(function: Callable[..., Any], variant: Mapping[str, Any]) -> int:
    """Where a kernel's machine code is, once it has been loaded or compiled."""
    key = hashlib.sha256(repr((_toolchain(), fingerprint(function), variant)).encode()).hexdigest()
    symbol = f"{function.__name__}_{key[:32]}"
    with _lock:
        if symbol not in _addresses:
            code = _read(symbol)
            if code is None:
                log.info("Compiling the kernel %s; this is done once", function.__name__)
                from graphrt_numba.native.compiler import object_code

                code = object_code(function, variant, symbol)
                _write(symbol, code)
            _engine().add_object_file(binding.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[symbol] = _engine().get_function_address(symbol)
        return _addresses[symbol]


def fingerprint(value: Any) -> str:
    if is_record(value):
        return repr([(name, fingerprint(kind)) for name, kind in fields(value).items()])
    if isinstance(value, ModuleType):
        raise TypeError(
            f"a kernel names the module {value.__name__}; import from it, so that the cache sees what is used"
        )
    return _function_fingerprint(value) if hasattr(value, "__code__") else repr(value)


@functools.cache
def _function_fingerprint(function: Any) -> str:
    code, names = function.__code__, function.__globals__
    used = [(name, fingerprint(names[name])) for name in code.co_names if name in names]
    parameters = [fingerprint(kind) for kind in function.__annotations__.values()]
    parts = function.__name__, code.co_code, code.co_consts, code.co_names, function.__defaults__, parameters, used
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@functools.cache
def _toolchain() -> tuple[object, ...]:
    here = Path(__file__).parent
    lowerings = (f"lowering/{name}.py" for name in ("intrinsics", "machine", "tiles", "vectors"))
    names = "../simd.py", "compiler.py", "cpu.py", "signature.py", "vector_types.py", *lowerings
    sources = hashlib.sha256(b"".join((here / name).read_bytes() for name in names)).hexdigest()
    machine = cpu.TRIPLE, cpu.NAME, cpu.FEATURES, cpu.LANES, cpu.REGISTERS
    return sources, sys.version, version("numba"), version("llvmlite"), machine


@functools.cache
def _engine() -> binding.ExecutionEngine:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), cpu.target_machine())
    # Never freed: a worker may still be spinning in this code while the interpreter shuts down.
    engine.close = lambda: None
    return engine


def _checksum(symbol: str, code: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + code).digest()


def _read(symbol: str) -> bytes | None:
    try:
        data = (cache_folder("kernels") / symbol).read_bytes()
    except (OSError, FileError):
        return None
    code = data[_CHECKSUM_BYTES:]
    return code if data[:_CHECKSUM_BYTES] == _checksum(symbol, code) else None


def _write(symbol: str, code: bytes) -> None:
    try:
        write_bytes(cache_folder("kernels") / symbol, _checksum(symbol, code) + code)
    except FileError:
        _warn_unwritable()


@functools.cache
def _warn_unwritable() -> None:
    log.warning(
        "Cannot save compiled kernels, so each start compiles them again; set GRAPHRT_CACHE to a writable folder"
    )
