"""Does only the first work items of another kernel's call, as many as an earlier call found to be needed."""

from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import Ints, Window, call_address


@Kernel
def run_shortened(window: Window, kernel: int, arguments: int, needed: Ints, out_of: int) -> bool:
    """Every window shrinks alike, so the threads still have equal shares: for 1 out of 4, items 40-79 become 10-19."""
    start = window.start * needed[0] // out_of
    stop = window.stop * needed[0] // out_of
    return start < stop and call_address(kernel, arguments, start, stop, window.thread) != 0
