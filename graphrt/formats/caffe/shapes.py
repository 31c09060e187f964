"""Caffe's layers that only move data."""

from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis, show
from graphrt.errors import GraphError
from graphrt.formats.caffe.layer import Layer, Layers
from graphrt.formats.calls import call, ints, take
from graphrt.tensor import Tensor


def concat(layer: Layer) -> Tensor:
    param = layer.spec.concat_param
    return ops.Concat(axis=param.concat_dim if param.HasField("concat_dim") else param.axis)(*layer.bottoms)


def permute(layer: Layer) -> Tensor:
    order = list(layer.spec.permute_param.order)
    return ops.Transpose(perm=order + [axis for axis in range(layer.x.rank) if axis not in order])(layer.x)


def _reshape(layer: Layer, x: Tensor, shape: Sequence[int]) -> Tensor:
    return ops.Reshape()(x, layer.constant("shape", shape, "int64"))


def _replace_axes(layer: Layer, start: int, stop: int, sizes: Sequence[int]) -> Tensor:
    """Reshape the axes from `start` to before `stop`, and leave the others."""
    x = layer.x
    if not 0 <= start <= stop <= x.rank:
        raise GraphError(f"axes {start} to {stop - 1} are out of range for shape {show(x.shape)}")
    keeps_rank = len(sizes) == stop - start
    rest = [0 if keeps_rank else dim if isinstance(dim, int) else -1 for dim in x.shape[stop:]]
    if -1 in rest:  # Variable sizes that move to other positions.
        return ops.Reshape()(x, ops.Concat(axis=0)(ints(*[0] * start, *sizes), ops.Shape(start=stop)(x)))
    return _reshape(layer, x, [*[0] * start, *sizes, *rest])


def reshape(layer: Layer) -> Tensor:
    param, rank = layer.spec.reshape_param, layer.x.rank
    start = param.axis if param.axis >= 0 else rank + param.axis + 1
    return _replace_axes(layer, start, rank if param.num_axes < 0 else start + param.num_axes, param.shape.dim)


def flatten(layer: Layer) -> Tensor:
    param, rank = layer.spec.flatten_param, layer.x.rank
    start, last = normalize_axis(param.axis, rank), normalize_axis(param.end_axis, rank)
    return ops.Flatten()(layer.x) if (start, last) == (1, rank - 1) else _replace_axes(layer, start, last + 1, [-1])


def slice_(layer: Layer) -> Sequence[Tensor]:
    param = layer.spec.slice_param
    axis, points = param.slice_dim if param.HasField("slice_dim") else param.axis, list(param.slice_point)
    if not points:
        size = layer.x.shape[normalize_axis(axis, layer.x.rank)]
        if isinstance(size, int) and size % max(len(layer.spec.top), 1):
            raise GraphError(f"an axis of {size} does not divide among {len(layer.spec.top)} tops")
        return ops.Split(axis=axis, num_outputs=len(layer.spec.top))(layer.x)
    if len(points) + 1 != len(layer.spec.top) or points != sorted(set(points)):
        raise GraphError(f"'slice_point' is {points}, expected a rising value between each two tops")
    return [take(layer.x, axis, start, stop) for start, stop in zip([0, *points], [*points, 2**63 - 1])]


def crop(layer: Layer) -> Tensor:
    param, (x, like) = layer.spec.crop_param, layer.expect_bottoms(2)
    axes = range(normalize_axis(param.axis, x.rank), x.rank)
    offsets = list(param.offset or [0])
    starts = ints(*offsets * (len(axes) if len(offsets) == 1 else 1))
    ends = call(ops.Shape(start=axes[0]), like)
    if any(offsets):
        x = ops.Slice()(x, starts, ints(*[2**63 - 1] * len(axes)), ints(*axes))
    return ops.Slice()(x, ints(*[0] * len(axes)), ends, ints(*axes))


def tile(layer: Layer) -> Tensor:
    param, rank = layer.spec.tile_param, layer.x.rank
    return ops.Tile()(
        layer.x, ints(*(param.tiles if axis == normalize_axis(param.axis, rank) else 1 for axis in range(rank)))
    )


def shuffle_channel(layer: Layer) -> Tensor:
    groups, channels = layer.spec.shuffle_channel_param.group, layer.channels()
    if not isinstance(channels, int) or not groups or channels % groups:
        raise GraphError(f"'group' is {groups}, which does not divide {channels} channels")
    return ops.Gather(axis=1)(
        layer.x, layer.constant("order", np.arange(channels).reshape(groups, -1).T.ravel(), "int64")
    )


LAYERS: Layers = {
    "Concat": concat,
    "Crop": crop,
    "Flatten": flatten,
    "Permute": permute,
    "Reshape": reshape,
    "ShuffleChannel": shuffle_channel,
    "Silence": lambda layer: [],
    "Slice": slice_,
    "Split": lambda layer: [ops.Identity()(layer.x) for _ in layer.spec.top],
    "Tile": tile,
}
