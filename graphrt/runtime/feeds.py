"""Checks the arrays given to a run against the graph's inputs."""

import operator
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from graphrt.dims import Unknown, show
from graphrt.errors import InputError, unknown
from graphrt.tensor import Array, Input, fits

_CONVERTIBLE_KINDS = {"f": "fiu", "i": "iu", "u": "iu", "b": "b"}
"""For each of NumPy's kinds of dtype, those that may be given in its place."""


def as_array(declared: Input, given: ArrayLike) -> Array:
    """`given` as a dense array of the input's dtype; the same object if it already is one."""
    dtype = declared.dtype
    if type(given) is np.ndarray and given.dtype == dtype and (flags := given.flags).c_contiguous and flags.aligned:
        return given
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise InputError(f"input {declared.name!r} is not an array: {error}") from None
    message = f"input {declared.name!r} has dtype {array.dtype}, expected {dtype}"
    if array.dtype == np.uint8 and dtype.kind == "f":
        raise InputError(f"{message}; raw pixels need the model's mean and scale first")
    if array.size and array.dtype.kind not in _CONVERTIBLE_KINDS[dtype.kind]:
        raise InputError(message)
    with np.errstate(over="ignore"):
        converted = array.astype(dtype, order="C")
    if dtype.kind != "f" and array.dtype != dtype and not np.array_equal(converted, array):
        raise InputError(f"{message}, and its values do not fit")
    return converted


def as_shapes(given: Mapping[str, Sequence[int]] | None) -> dict[str, tuple[int, ...]]:
    try:
        return {name: tuple(map(operator.index, shape)) for name, shape in (given or {}).items()}
    except (AttributeError, TypeError):
        raise InputError(f"shapes is {given!r}, expected a mapping from an input's name to whole numbers") from None


def resolve_shapes(declared: Mapping[str, Input], given: Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
    """A shape for every input: the given one, else its default. A named size is the same wherever it stands."""
    sizes = _given_sizes(declared, given)
    for tensor in declared.values():
        for size, dim in zip(tensor.default or (), tensor.shape):
            if isinstance(dim, Unknown) and dim.name:
                sizes.setdefault(dim.name, size)
    for tensor in declared.values():  # A batch that nothing has decided is 1.
        if tensor.rank > 1 and isinstance(batch := tensor.shape[0], Unknown) and batch.name:
            sizes.setdefault(batch.name, 1)
    return {name: tuple(given[name]) if name in given else _filled(x, sizes) for name, x in declared.items()}


def _given_sizes(declared: Mapping[str, Input], given: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """Check the given shapes, and return the named sizes that they decide."""
    sizes: dict[str, int] = {}
    decided_by: dict[str, str] = {}
    for name, shape in given.items():
        if name not in declared:
            raise InputError(unknown("input", name, declared))
        pattern = declared[name].shape
        if not fits(shape, pattern):
            raise InputError(
                f"input {name!r} has shape {show(shape)}, expected {show(pattern)}{_hint(shape, declared[name])}"
            )
        for size, dim in zip(shape, pattern):
            if isinstance(dim, Unknown) and dim.name:
                earlier = sizes.setdefault(dim.name, size)
                source = decided_by.setdefault(dim.name, name)
                if earlier != size:
                    raise InputError(
                        f"input {name!r} has shape {show(shape)}, so {dim.name} is {size}, "
                        f"but {dim.name} is {earlier} in input {source!r}"
                    )
    return sizes


def _filled(declared: Input, sizes: Mapping[str, int]) -> tuple[int, ...]:
    missing = [str(dim) for dim in declared.shape if isinstance(dim, Unknown) and dim.name not in sizes]
    if missing:
        raise InputError(f"input {declared.name!r} is {show(declared.shape)} with no default for {', '.join(missing)}")
    return tuple(dim if isinstance(dim, int) else sizes[str(dim)] for dim in declared.shape)


def _hint(shape: Sequence[int], declared: Input) -> str:
    if fits((1, *shape), declared.shape):
        return "; the batch axis is missing"
    if len(shape) == 4 and fits([shape[axis] for axis in (0, 3, 1, 2)], declared.shape):
        return "; it looks like NHWC where NCHW is needed"
    if len(shape) == 4 and fits([shape[axis] for axis in (0, 2, 3, 1)], declared.shape):
        return "; it looks like NCHW where NHWC is needed"
    return ""
