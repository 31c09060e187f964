"""Arithmetic on int64, one element at a time. Narrower integers are widened first, and wrap around on the way back."""

from graphrt.backend.params.elementwise import Operation
from graphrt_numba.common.kernels.strided import Loops, Strided, block_of, corner_of
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import Window, as_ints, inline


@inline
def _divides(operation: Operation) -> bool:
    return operation == Operation.DIVIDE or operation == Operation.REMAINDER or operation == Operation.MODULO


@inline
def _divide(operation: Operation, a: int, b: int) -> int:
    """`b` is not 0."""
    if b == -1:  # The processor would trap on the lowest integer, whose quotient does not fit.
        return -a if operation == Operation.DIVIDE else 0
    quotient, rest = divmod(a, b)
    # Python's division rounds down. The other two operations round towards zero.
    if operation != Operation.MODULO and rest != 0 and quotient < 0:
        quotient += 1
        rest -= b
    return quotient if operation == Operation.DIVIDE else rest


@inline
def combine_integers(operation: Operation, a: int, b: int) -> int:
    """The operations that cannot fail."""
    if operation == Operation.ADD:
        return a + b
    if operation == Operation.SUBTRACT:
        return a - b
    if operation == Operation.MULTIPLY:
        return a * b
    if operation == Operation.MAXIMUM:
        return max(a, b)
    return min(a, b)


@Kernel
def integer_binary(
    window: Window, loops: Loops, result: Strided, first: Strided, second: Strided, operation: Operation
) -> bool:
    """Fails on a division by zero. The result's columns are adjacent."""
    for item in range(window.start, window.stop):
        block = block_of(loops, item)
        y = as_ints(result.data) + corner_of(result, loops, block)
        a = as_ints(first.data) + corner_of(first, loops, block)
        b = as_ints(second.data) + corner_of(second, loops, block)
        for _ in range(block.rows):
            for column in range(block.columns):
                left = a[column * first.column_stride]
                right = b[column * second.column_stride]
                if not _divides(operation):
                    y[column] = combine_integers(operation, left, right)
                elif right != 0:
                    y[column] = _divide(operation, left, right)
                else:
                    return True
            y += result.row_stride
            a += first.row_stride
            b += second.row_stride
    return False
