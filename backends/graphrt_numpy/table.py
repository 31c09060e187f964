"""The types that the modules here have in common."""

from typing import Any, TypeAlias

from graphrt import Op

Array: TypeAlias = Any
"""A NumPy array. NumPy's own annotations lose the type at every operator, so they would check nothing here."""

Table: TypeAlias = dict[type[Op], Any]
"""For each op, its function of `(op, *arrays)`."""
