"""Finds the backend's functions and kernels by their folders, so that a new file needs no entry in any list."""

import functools
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from graphrt import BackendError, Op
from graphrt.backend import Factory
from graphrt.backend.api import FunctionTable, LazyFunctions
from graphrt_numba.native import walk
from graphrt_numba.native.kernel import Kernel

_PARTS = ("common", "layers", "detection", "quantized")
"""In the order in which they are searched for an op."""


def _modules_in(part: str, folder: str) -> Iterator[ModuleType]:
    package = import_module(f"graphrt_numba.{part}.{folder}")
    for found in pkgutil.walk_packages(package.__path__, prefix=f"{package.__name__}."):
        yield import_module(found.name)


def _functions_of(part: str) -> FunctionTable:
    """The `FUNCTIONS` tables of all modules in its `functions` folder, as one.

    Two of them may list the same op, as for floats and for integers. Each must then refuse the other's nodes.
    """
    functions: dict[type[Op], list[Factory]] = {}
    for module in _modules_in(part, "functions"):
        for op, factory in getattr(module, "FUNCTIONS", {}).items():
            factories = functions.setdefault(op, [])
            factories += [factory] if isinstance(factory, Factory) else factory
            if len(factories) > 1 and not all(each.validate for each in factories):
                raise BackendError(f"{module.__name__} has a function for {op.__name__}, and one takes every node")
    return {op: factories[0] if len(factories) == 1 else factories for op, factories in functions.items()}


def all_functions(given: FunctionTable) -> LazyFunctions:
    """Those that are given, and those of all parts."""
    return LazyFunctions(lambda: given, *(functools.partial(_functions_of, part) for part in _PARTS))


def all_kernels() -> list[Kernel[...]]:
    """Those of the walk, and of all modules in the `kernels` folders."""
    modules = [walk, *(module for part in _PARTS for module in _modules_in(part, "kernels"))]
    values = (value for module in modules for value in vars(module).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Kernel)))
