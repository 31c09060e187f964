"""`x[...]` as NumPy means it: new axes are added, then slices are cut, then positions are gathered."""

from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import SupportsIndex, TypeAlias

import numpy as np

from graphrt import ops
from graphrt.dims import Dim, broadcast, differ, show
from graphrt.errors import GraphError
from graphrt.operators.operands import as_array, cast, refuse_lookalikes
from graphrt.operators.slices import sliced
from graphrt.tensor import BOOL, INT64, Constant, Tensor

_Item: TypeAlias = Tensor | slice | EllipsisType | None
"""One of the things between the commas. A tensor holds positions, or is a mask."""

_EXPECTED = "an index: a 64-bit integer, a slice, `...`, None, or a list, array or tensor of integers or booleans"


def indexed(x: Tensor, key: object) -> Tensor:
    items = [_read(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare_axes = _spare_axes(x, items)
    new_axes: list[int] = []
    slices: dict[int, slice] = {}
    positions: dict[int, Tensor] = {}
    axis = 0  # Of `x` as it is given. The three above count the new axes too.
    for item in items:
        place = axis + len(new_axes)
        if item is None:
            new_axes.append(place)
        elif isinstance(item, slice):
            slices[place] = item
        elif isinstance(item, Tensor) and item.dtype == BOOL:
            positions.update(enumerate(_true_positions(item, x, axis), place))
        elif isinstance(item, Tensor):
            positions[place] = _checked_positions(item, x.shape[axis], axis)
        axis += spare_axes if item is ... else _axes_taken(item)

    y = ops.Unsqueeze()(x, Constant(new_axes, INT64)) if new_axes else x
    y = _gathered(sliced(y, slices), positions, _are_together(items))
    # Always a new tensor, so that naming it leaves the name of `x` alone.
    return ops.Identity()(x) if y is x else y


def _read(item: object) -> _Item:
    if item is None or isinstance(item, slice | EllipsisType):
        return item
    refuse_lookalikes(item)
    tensor = item if isinstance(item, Tensor) else _as_constant(item)
    if tensor.dtype.kind == "f":
        raise GraphError(f"expected {_EXPECTED}, got {item!r:.60}")
    if tensor.dtype == BOOL and tensor.rank == 0:
        raise GraphError("a mask needs at least one axis")
    return tensor


def _as_constant(item: object) -> Constant:
    if isinstance(item, SupportsIndex) and not isinstance(item, np.ndarray | np.generic):
        item = item.__index__()
    array = as_array(item, _EXPECTED)
    is_empty_list = array.size == 0 and not isinstance(item, np.ndarray)
    return Constant(array, INT64 if is_empty_list else None)


def _axes_taken(item: _Item) -> int:
    if item is None or item is ...:
        return 0
    return item.rank if isinstance(item, Tensor) and item.dtype == BOOL else 1


def _spare_axes(x: Tensor, items: Sequence[_Item]) -> int:
    """How many an ellipsis stands for."""
    if items.count(...) > 1:
        raise GraphError("an index can have only one `...`")
    taken = sum(map(_axes_taken, items))
    if taken > x.rank:
        raise GraphError(f"too many indices: {x} has rank {x.rank}, and the index needs {taken}")
    return x.rank - taken


def _are_together(items: Sequence[_Item]) -> bool:
    """Whether no slice, ellipsis or None stands between the positions."""
    places = [place for place, item in enumerate(items) if isinstance(item, Tensor)]
    return not places or places[-1] - places[0] < len(places)


def _checked_positions(positions: Tensor, size: Dim, axis: int) -> Tensor:
    """As int64. What cannot be checked now is checked by the node that gathers."""
    values = positions.value
    if values is None:
        return cast(positions, INT64)
    if isinstance(size, int):
        outside = values[(values < -size) | (values >= size)]
        if outside.size:
            raise GraphError(f"index {outside[0]} is out of range for axis {axis}, of size {size}")
    return positions if positions.dtype == INT64 else Constant(values, INT64)


def _true_positions(mask: Tensor, x: Tensor, first_axis: int) -> list[Tensor]:
    """Along each axis of a mask, which covers those of `x` from `first_axis`."""
    covered = x.shape[first_axis : first_axis + mask.rank]
    if any(map(differ, mask.shape, covered)):
        raise GraphError(f"the mask is {show(mask.shape)}, but the axes that it covers in {x} are {show(covered)}")
    in_doubt = [axis for axis in range(mask.rank) if mask.shape[axis] != covered[axis]]
    for axis in in_doubt:
        # A Split into one part changes nothing, but fails in a run where that part is not the whole.
        size = ops.Shape(start=first_axis + axis, end=first_axis + axis + 1)(x)
        (mask,) = ops.Split(axis=axis).named("mask_must_be_as_long_as_its_axis")(mask, size)
    if mask.value is not None:
        return [Constant(along_axis, INT64) for along_axis in np.nonzero(mask.value)]
    found = ops.NonZero()(mask)
    return [found[axis] for axis in range(mask.rank)]


def _gathered(x: Tensor, positions: Mapping[int, Tensor], are_together: bool) -> Tensor:
    """`positions` is by axis. Their common shape takes the place of those axes if they are together, or comes first."""
    single = [axis for axis in positions if positions[axis].rank == 0]
    for axis in reversed(single):
        x = ops.Gather(axis=axis)(x, positions[axis])
    arrays = [array for array in positions.values() if array.rank]
    axes = [axis - sum(gone < axis for gone in single) for axis in positions if axis not in single]
    if not arrays:
        return x

    destination = axes[0] if are_together else 0
    if len(arrays) == 1:
        source = axes[0]
        y = ops.Gather(axis=source)(x, arrays[0])
    else:
        source = 0
        y = ops.GatherND()(_moved(x, axes, 0), _stacked(arrays))
    rank = max(array.rank for array in arrays)
    return _moved(y, range(source, source + rank), destination)


def _stacked(arrays: Sequence[Tensor]) -> Tensor:
    """Broadcast against each other, and side by side along a new last axis."""
    shapes = [array.shape for array in arrays]
    broadcast(*shapes)  # For its error, which names them all.
    if len(set(shapes)) > 1:
        zeros = sum(arrays[1:], arrays[0]) * 0  # An Expand to their shape would lose the sizes that are known.
        arrays = [array + zeros for array in arrays]
    return ops.Concat(axis=-1)(*(array[..., None] for array in arrays))


def _moved(x: Tensor, axes: Sequence[int], destination: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis not in axes]
    order[destination:destination] = axes
    return x if order == sorted(order) else ops.Transpose(perm=order)(x)
