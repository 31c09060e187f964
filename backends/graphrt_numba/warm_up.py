"""Compiles every kernel, in every variant that a function can ask for."""

from collections.abc import Iterator

from graphrt_numba.discovery import all_kernels
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.native.loading import load


def variants() -> Iterator[tuple[Kernel[...], dict[str, object]]]:
    for kernel in all_kernels():
        for variant in kernel.variants():
            yield kernel, variant


def warm_up() -> None:
    load(kernel.variant(values) for kernel, values in variants())
