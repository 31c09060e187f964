"""Reads a kernel's assembly."""

from graphrt_numba.native import cpu
from graphrt_numba.native.compiler import optimised_module
from machine_code import loops_in


def inner_loops(kernel, variant):
    return loops_in(cpu.target_machine().emit_assembly(optimised_module(kernel.function, variant, "kernel")))
