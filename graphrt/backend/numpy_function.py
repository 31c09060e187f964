"""Turns a plain function of NumPy arrays into a backend's function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.backend.api import Buffer, Context, Factory, Function, Run, Validate
from graphrt.dims import show
from graphrt.errors import BackendError
from graphrt.op import Node
from graphrt.tensor import Array, Tensor, fits


def from_numpy(function: Callable[..., Any], validate: Validate | None = None) -> Factory:
    """A factory for `function(op, *arrays)`, which returns an array or a tuple of them. Its inputs are read-only."""
    return Factory(lambda node, context: NumpyFunction(function, node.op, node, context), validate)


class NumpyFunction(Function):
    """Calls `function(settings, *arrays)` and holds its results to what the node declares."""

    def __init__(self, function: Callable[..., Any], settings: object, node: Node, context: Context) -> None:
        self._function = function
        self._settings = settings
        self._declared = node.outputs
        self._backend = context.backend

    def bind(self, inputs: Sequence[Buffer | None], outputs: Sequence[Buffer], scratch: Buffer) -> Run:
        are_static = [tensor.is_static for tensor in self._declared]

        def run() -> list[Array] | None:
            arrays = []
            # NaN and infinity are data with a specified meaning, not accidents to warn of.
            with np.errstate(all="ignore"):
                for result, tensor, buffer, is_static in zip(self._call(inputs), self._declared, outputs, are_static):
                    array = self._checked(np.asarray(result), tensor)
                    if is_static:
                        np.copyto(buffer.array, array, casting="unsafe")
                        arrays.append(buffer.array)
                    else:  # A copy, because the result may be a view of an input whose memory is about to be reused.
                        arrays.append(array.astype(tensor.dtype, order="C"))
            return None if all(are_static) else arrays

        return run

    def _call(self, inputs: Sequence[Buffer | None]) -> Sequence[Any]:
        arrays = [None if buffer is None else _read_only(buffer.array) for buffer in inputs]
        result = self._function(self._settings, *arrays)
        results = result if isinstance(result, tuple | list) else (result,)
        if len(results) != len(self._declared):
            raise self._wrong(f"{len(results)} array(s), expected {len(self._declared)}")
        return results

    def _checked(self, array: Array, tensor: Tensor) -> Array:
        same_kind = array.dtype.kind == tensor.dtype.kind or {array.dtype.kind, tensor.dtype.kind} == {"i", "u"}
        if not (same_kind and fits(array.shape, tensor.shape)):
            raise self._wrong(f"{array.dtype}{show(array.shape)}, expected {tensor}")
        return array

    def _wrong(self, what: str) -> BackendError:
        return BackendError(f"backend {self._backend!r} returned {what}")


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
