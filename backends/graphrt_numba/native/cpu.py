"""The machine that kernels are compiled for."""

import os
from importlib.util import find_spec
from pathlib import Path

from llvmlite import binding
from numpy._core._multiarray_umath import __cpu_features__

from graphrt import BackendError
from graphrt.errors import unknown

# Numba itself is imported only when something must be compiled. Its absence is found here, before any plan is made.
_numba = find_spec("numba")
if _numba is None or _numba.origin is None:
    raise ModuleNotFoundError("No module named 'numba'")
NUMBA_FOLDER = Path(_numba.origin).parent

binding.initialize_native_target()
binding.initialize_native_asmprinter()

TRIPLE: str = binding.get_process_triple()
NAME: str = binding.get_host_cpu_name()
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))
IS_X86 = TRIPLE.startswith("x86_64")


def _features() -> str:
    """GRAPHRT_WITHOUT lists how the names of some start, which stay unused. So a new CPU can test an old one's code."""
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask some systems; the CPU's name then implies them.
        return ""
    if IS_ARM:  # LLVM does not ask for this one.
        features["dotprod"] = __cpu_features__["ASIMDDP"]
    for start in filter(None, os.environ.get("GRAPHRT_WITHOUT", "").split(",")):
        names = [name for name in features if name.startswith(start)]
        if not names:
            raise BackendError(f"GRAPHRT_WITHOUT has an {unknown('feature', start, sorted(features))}")
        features.update(dict.fromkeys(names, False))
    # LLVM reads them in order, and one that is on would bring back those that it builds on.
    return ",".join(sorted(features.flatten().split(",")))


FEATURES = _features()


def has_feature(name: str) -> bool:
    return f"+{name}" in FEATURES.split(",")


# Floats in a vector, and how many vector registers there are.
_AVX512 = (16, 32)
_AVX2 = (8, 16)
_NEON = (4, 32)
_SSE = (4, 16)


def _vector_unit() -> tuple[int, int]:
    """GRAPHRT_LANES gives the tiles of NEON, AVX2 or AVX-512 on any machine, so that all can be tested on one."""
    if forced := os.environ.get("GRAPHRT_LANES"):
        by_lanes = {"4": _NEON, "8": _AVX2, "16": _AVX512}
        if forced not in by_lanes:
            raise BackendError(f"GRAPHRT_LANES is {forced!r}, expected 4, 8 or 16")
        return by_lanes[forced]
    if has_feature("avx512f"):
        return _AVX512
    if has_feature("avx2"):
        return _AVX2
    return _NEON if IS_ARM else _SSE


LANES, REGISTERS = _vector_unit()

HAS_NEON_TILES = (LANES, REGISTERS) == _NEON

INTEGER_BITS = 512 if has_feature("avx512bw") else 256 if has_feature("avx2") else 128
"""Of the widest registers that have instructions for bytes."""

# Whether one instruction multiplies four bytes in each lane: VNNI or `sdot`, or else `vpmaddubsw`.
HAS_EXACT_QUADS = any(map(has_feature, ("avx512vnni", "dotprod"))) or (has_feature("avxvnni") and INTEGER_BITS == 256)
HAS_SATURATING_QUADS = has_feature("ssse3") and not HAS_EXACT_QUADS


def target_machine() -> binding.TargetMachine:
    target = binding.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=NAME, features=FEATURES, opt=3, codemodel="jitdefault", jit=True)
