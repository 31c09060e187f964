"""Private layers on 8-bit tensors, which this folder's passes put in. Maps are NHWC."""

from graphrt import Op, Tensor, ops
from graphrt.backend.channels_last import as_planar
from graphrt.backend.params.elementwise import Activation
from graphrt.tensor import FLOAT, DType, as_dtype
from graphrt_numba.common.wrapper import Wrapper
from graphrt_numba.quantized.grid import Grid


class Table(Op, private=True):
    """`entries[byte]`: any chain of elementwise ops between a DequantizeLinear and a QuantizeLinear."""

    entries: bytes
    dtype: str

    def infer(self, x: Tensor) -> Tensor:
        return Tensor(x.shape, as_dtype(self.dtype))


class Quantized(Wrapper, private=True):
    """`table(quantize(activation(layer(...))))` of 8-bit inputs. With no `grid`, the result stays in float32."""

    activation: Activation | None = None
    grid: Grid | None = None
    table: Table | None = None

    @property
    def dtype(self) -> DType:
        """Of the output."""
        if self.table:
            return as_dtype(self.table.dtype)
        return self.grid.dtype if self.grid else FLOAT


def _slid(layer: Op, x: Tensor, dtype: DType, *parameters: Tensor | None) -> Tensor:
    images, channels, height, width = layer.infer(as_planar(x), *parameters).shape
    return Tensor((images, height, width, channels), dtype)


class QuantizedConv(Quantized, private=True):
    """The `scale` and `zero_point` are those of `x`. The weights are still floats, which know their steps."""

    layer: ops.Conv

    def infer(
        self, x: Tensor, scale: Tensor, zero_point: Tensor, weights: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        return _slid(self.layer, x, self.dtype, weights, bias)


class QuantizedProduct(Quantized, private=True):
    """A MatMul or Gemm of the rows of `x` with a constant matrix. The inputs are as for QuantizedConv."""

    filter_axis: int = 1

    def infer(
        self, x: Tensor, scale: Tensor, zero_point: Tensor, weights: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        return Tensor((*x.shape[:-1], weights.shape[self.filter_axis]), self.dtype)


class QuantizedMean(Quantized, private=True):
    """An AveragePool or GlobalAveragePool."""

    x_grid: Grid

    def infer(self, x: Tensor) -> Tensor:
        return _slid(self.layer, x, self.dtype)


class QuantizedArithmetic(Quantized, private=True):
    """An Add, Sub or Mul. An operand with no grid is float32."""

    a_grid: Grid | None = None
    b_grid: Grid | None = None

    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        return Tensor(self.layer.infer(Tensor(a.shape), Tensor(b.shape)).shape, self.dtype)


class QuantizedPicture(Wrapper, private=True):
    """`quantize(layer(pixels))`."""

    layer: ops.PreparePicture
    grid: Grid

    def infer(self, pixels: Tensor) -> Tensor:
        return Tensor(self.layer.infer(pixels).shape, self.grid.dtype)


class LargestBytes(Wrapper, private=True):
    """A MaxPool or GlobalMaxPool."""

    def infer(self, x: Tensor) -> Tensor:
        return _slid(self.layer, x, x.dtype)
