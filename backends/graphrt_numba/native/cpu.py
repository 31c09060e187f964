"""The machine that kernels are compiled for."""

import os
from importlib.util import find_spec

from llvmlite import binding

from graphrt import BackendError

# Numba itself is imported only when something must be compiled, which would be too late to fall back.
if find_spec("numba") is None:
    raise ModuleNotFoundError("No module named 'numba'")

binding.initialize_native_target()
binding.initialize_native_asmprinter()

TRIPLE: str = binding.get_process_triple()
NAME: str = binding.get_host_cpu_name()
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))
IS_X86 = TRIPLE.startswith("x86_64")

try:
    FEATURES: str = binding.get_host_cpu_features().flatten()
except RuntimeError:  # LLVM cannot ask some systems; the CPU's name then implies them.
    FEATURES = ""


def _lanes() -> tuple[int, int]:
    forced = os.environ.get("GRAPHRT_LANES")
    if forced:
        if forced not in ("4", "8", "16"):
            raise BackendError(f"GRAPHRT_LANES is {forced!r}, expected 4, 8 or 16")
        return int(forced), 16 if forced == "8" else 32
    features = FEATURES.split(",")
    return (16, 32) if "+avx512f" in features else (8, 16) if "+avx2" in features else (4, 32 if IS_ARM else 16)


LANES, REGISTERS = _lanes()
"""Floats in a vector, and vector registers. Forcing the width gives the tiles of NEON, AVX2 or AVX-512 anywhere."""


def target_machine() -> binding.TargetMachine:
    target = binding.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=NAME, features=FEATURES, opt=3, codemodel="jitdefault", jit=True)
