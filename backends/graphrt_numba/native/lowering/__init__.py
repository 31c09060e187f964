"""The LLVM code of each primitive that `simd.py` declares. Importing a family registers it."""

from graphrt_numba.native.lowering import machine, tiles, vectors
from graphrt_numba.native.lowering.intrinsics import INTRINSICS, as_intrinsic

__all__ = ["INTRINSICS", "as_intrinsic", "machine", "tiles", "vectors"]
