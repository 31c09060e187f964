"""Imports the libraries that only some features need."""

from importlib import import_module
from typing import Any

from graphrt.errors import Error


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(f"{purpose} needs {module} ({error}); install it with: pip install 'graphrt[{extra}]'") from error
