"""Imports the libraries that only some features need."""

import shlex
import sys
from importlib import import_module
from typing import Any

from graphrt.errors import Error


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        # This Python's pip finds graphrt installed, from whatever source, and adds only the extra's libraries.
        # Any other pip would look for graphrt in the package index.
        command = f"{shlex.quote(sys.executable)} -m pip install 'graphrt[{extra}]'"
        raise Error(f"{purpose} needs {module} ({error}); install it with: {command}") from error
