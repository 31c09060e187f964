"""The scales and zero point of a QuantizeLinear or DequantizeLinear node."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphrt import Constant, Node, Tensor, ops
from graphrt.tensor import Array, DType

HIGHEST_LEVEL = 255

SMALLEST_SCALE = 1e-18
LARGEST_SCALE = 1e18
"""Between these two, a product or a ratio of two scales is an ordinary float32."""


class Grid(NamedTuple):
    """A byte stands for `(byte - zero_point) * scale`."""

    scales: tuple[float, ...]
    """One for all of the tensor, or one for each position along its last axis."""
    zero_point: int
    dtype: DType

    @property
    def is_uniform(self) -> bool:
        return len(self.scales) == 1

    @property
    def zero_level(self) -> int:
        return self.zero_point + flip_of(self.dtype)

    def constants(self) -> tuple[Constant, Constant]:
        """The scale and the zero point of a uniform grid, as a node's inputs."""
        return Constant(self.scales[0]), Constant(self.zero_point, self.dtype)

    def dequantized(self, data: Array) -> Array:
        return (data.astype(np.float32) - np.float32(self.zero_point)) * np.float32(self.scales[0])

    @np.errstate(all="ignore")
    def quantized(self, values: Array) -> Array:
        """A NaN becomes 0, as in the kernel."""
        steps = np.rint(values / np.float32(self.scales[0])) + self.zero_point
        limits = np.iinfo(self.dtype)
        return np.asarray(np.nan_to_num(steps.clip(limits.min, limits.max)).astype(self.dtype))


def flip_of(dtype: DType) -> int:
    """What turns its bytes into levels."""
    return 128 if dtype.kind == "i" else 0


def all_bytes(dtype: DType) -> Array:
    """Its 256 values, in the order of their bits, which is that of a table."""
    return np.arange(256, dtype=np.uint8).view(dtype)


def grid_of(node: Node) -> Grid | None:
    """None unless the node is to or from 8 bits, on a constant grid that kernels can take."""
    if not isinstance(node.op, ops.QuantizeLinear | ops.DequantizeLinear):
        return None
    x, scale, *given = node.operands
    dtype = (node.outputs[0] if isinstance(node.op, ops.QuantizeLinear) else x).dtype
    scales = scale.value
    zero_points = given[0].value if given else np.zeros(1, int)
    if dtype.itemsize != 1 or scales is None or zero_points is None or not scales.size:
        return None
    if not (scales.min() >= SMALLEST_SCALE and scales.max() <= LARGEST_SCALE) or zero_points.min() != zero_points.max():
        return None
    zero_point = int(zero_points.min())
    if scales.min() == scales.max():
        return Grid((float(scales.min()),), zero_point, dtype)
    return Grid(tuple(scales.tolist()), zero_point, dtype) if node.op.axis % x.rank == x.rank - 1 else None


def uniform_grid_of(node: Node | None) -> Grid | None:
    grid = grid_of(node) if node else None
    return grid if grid and grid.is_uniform else None


def dequantizer_of(tensor: Tensor) -> Node | None:
    """The node that made these floats of bytes, if one did."""
    node = tensor.node
    is_dequantizer = node and isinstance(node.op, ops.DequantizeLinear) and node.operands[0].dtype.itemsize == 1
    return node if is_dequantizer else None


def as_stored(tensor: Tensor, is_mine: Callable[[Node], bool]) -> tuple[Tensor, Grid | None]:
    """The bytes that this backend makes these floats of, with their uniform grid. Failing that, the tensor itself."""
    source = dequantizer_of(tensor)
    grid = uniform_grid_of(source)
    return (source.operands[0], grid) if source and grid and is_mine(source) else (tensor, None)
