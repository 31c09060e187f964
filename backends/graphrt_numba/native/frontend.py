"""Numba, cut down to what a kernel needs: from a function's bytecode to LLVM IR that is not yet optimised.

Most of Numba's time goes to things that kernels do not have: closures, exceptions, arrays and counted references.
Leaving those out uses private parts of Numba, which is why pyproject.toml allows only the versions that were tested.
"""

import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler import CompilerBase, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack


class _IrLibrary(CPUCodeLibrary):
    """Only gathers IR. Numba would optimise and generate code for each helper, which triples the time."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(CompilerBase):
    """A third of Numba's passes, without the analysis of lifetimes that it would repeat after each."""

    _PASSES = (
        untyped_passes.TranslateByteCode,
        untyped_passes.FixupArgs,
        untyped_passes.ReconstructSSA,
        typed_passes.NopythonTypeInference,
        typed_passes.PreLowerStripPhis,
        typed_passes.NativeLowering,
        typed_passes.NoPythonBackend,
    )

    def _compile_core(self) -> Any:
        with ConfigStack().enter(self.state.flags):
            for kind in self._PASSES:
                kind().run_pass(self.state)
        return self.state.cr


class _Operator(types.Function):
    """Remembers its signatures. For each `+`, Numba would try dozens of meanings, and do so several times."""

    def get_call_type(self, context: Any, kinds: Sequence[Any], keywords: object) -> Any:
        return self._signature(tuple(kinds))

    @functools.cache  # noqa: B019 (there is one of each operator)
    def _signature(self, kinds: tuple[Any, ...]) -> Any:
        return super().get_call_type(cpu_target.typing_context, kinds, {})


class _Typing:
    """Numba's typing context with those operators. The context itself stays as it is, for the program's own use."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_value_type(self, value: object) -> Any:
        kind = cpu_target.typing_context.resolve_value_type(value)
        return _operator(kind) if getattr(value, "__module__", None) == "_operator" else kind


@functools.cache
def _operator(kind: Any) -> _Operator:
    return _Operator(kind.templates)


def _flags() -> Flags:
    flags = Flags()
    # Only IR is wanted, and nothing calls it from Python.
    flags.no_compile = True
    flags.no_cpython_wrapper = True
    flags.no_cfunc_wrapper = True
    flags.forceinline = True
    flags.error_model = "numpy"  # A division by zero does not raise.
    flags.nrt = False  # Nothing is allocated, so Numba's runtime is not linked.
    return flags


def to_ir(function: FunctionType, argument_types: tuple[Any, ...], return_type: Any) -> Any:
    """Numba's result, whose `library` holds the IR. A `return_type` of None is inferred."""
    library = _IrLibrary(cpu_target.target_context.codegen(), function.__name__)
    typing = _Typing()
    with global_compiler_lock:
        compiled = compile_extra(
            typing,
            cpu_target.target_context.subtarget(typing_context=typing),
            function,
            args=argument_types,
            return_type=return_type,
            flags=_flags(),
            locals={},
            library=library,
            pipeline_class=_Compiler,
        )
        library.finalize()
    return compiled
