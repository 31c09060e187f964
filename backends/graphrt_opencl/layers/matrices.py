"""Gemm and MatMul, on the convolution's kernel. Each row of `a` is a pixel, and each column of `b` a filter."""

import math
from itertools import dropwhile
from typing import cast

import numpy as np

from graphrt import Node, Op, Tensor, ops
from graphrt.backend import ActivatedGemm, Context, DeviceBuffer, DeviceRun, Factory
from graphrt.backend.params.elementwise import Activation
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.layers.packing import Steps, Unpacked
from graphrt_opencl.layers.product import CONVOLVE, Operands, Product, TiledProduct, plain_axis
from graphrt_opencl.layers.strided import dense, transposing
from graphrt_opencl.operands import only_float32
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue, Launch
from graphrt_opencl.structs import as_struct

_FINISH_GEMM = Kernel("matrices.cl", "finish_gemm").defining(WIDTH=1)


def _matrices(rows: int, depth: int, columns: int, *, count: int = 1, shares_a: bool = False) -> Product:
    """Each of `count` products is a group."""
    return Product(
        images=1,
        groups=count,
        depth=depth,
        filters=columns,
        x_pixel_stride=depth,
        x_group_stride=0 if shares_a else rows * depth,
        y_pixel_stride=columns,
        y_group_stride=rows * columns,
        down=plain_axis(1),
        across=plain_axis(rows),
    )


def _columns_as_filters(depth: int, columns: int, *, count: int = 1, is_transposed: bool = False) -> Unpacked:
    return Unpacked(
        group=Steps(count, depth * columns),
        filter=Steps(columns, depth if is_transposed else 1),
        tap=Steps(1, 0),
        depth=Steps(depth, 1 if is_transposed else columns),
    )


class Gemm(OpenCLFunction):
    kernel = CONVOLVE.name

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        op = node.op
        self._op = op.layer if isinstance(op, ActivatedGemm) else cast(ops.Gemm, op)
        self._activation = op.activation if isinstance(op, ActivatedGemm) else Activation()
        rows, columns = node.outputs[0].sizes
        depth = node.operands[0].sizes[0 if self._op.transA else 1]
        self.flops = 2 * rows * depth * columns
        if self._op.transA:
            self._a_by_rows = self.reserve(np.float32, rows, depth)

        c = node.input("c")
        is_bias = c is None or (self._op.beta == 1 and c.sizes in ((columns,), (1, columns)))
        self._is_one_kernel = self._op.alpha == 1 and is_bias
        weights = _columns_as_filters(depth, columns, is_transposed=self._op.transB)
        activation = self._activation if self._is_one_kernel else Activation()
        self._product = TiledProduct(self, _matrices(rows, depth, columns), weights, activation)

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        a, _, c, *_ = *inputs, None
        (y,) = outputs
        launches = []
        if self._op.transA:
            by_rows = self._a_by_rows.within(scratch)
            launches.append(transposing(by_rows.shape[::-1], (1, 0)).prepare(self, queue, a, by_rows))
            a = by_rows
        operands = Operands(a, bias=c if self._is_one_kernel else None, residual=None, y=y)
        launches.append(self._product.prepare(operands, inputs, scratch, queue))
        if not self._is_one_kernel:
            launches.append(self._finish(y, c, queue))
        return in_turn(*launches)

    def _finish(self, y: DeviceBuffer, c: DeviceBuffer | None, queue: CommandQueue) -> Launch:
        c_strides = dense((1, 1, *(c.shape if c else ()))[-2:]).strides
        factors = float(self._op.alpha), float(self._op.beta)
        arguments = y, c, y.size, y.shape[1], *c_strides, *factors, as_struct(self._activation)
        return queue.prepare(_FINISH_GEMM, [y.size], [self.group_size()], *arguments)


class MatMul(OpenCLFunction):
    kernel = CONVOLVE.name

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        a, b = node.operands
        # A vector is one row on the left, and one column on the right.
        *a_batch, rows, depth = a.sizes if a.rank > 1 else (1, *a.sizes)
        *b_batch, _, columns = b.sizes if b.rank > 1 else (*b.sizes, 1)
        count = math.prod(b_batch)
        if count == 1:  # All of `a` meets the same matrix, so it is one tall matrix itself.
            rows *= math.prod(a_batch)
        self.flops = 2 * count * rows * depth * columns
        product = _matrices(rows, depth, columns, count=count, shares_a=math.prod(a_batch) == 1)
        self._product = TiledProduct(self, product, _columns_as_filters(depth, columns, count=count), Activation())

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        operands = Operands(inputs[0], bias=None, residual=None, y=outputs[0])
        return self._product.prepare(operands, inputs, scratch, queue)


def _batch_of(matrices: Tensor) -> list[object]:
    return list(dropwhile(lambda size: size == 1, matrices.shape[:-2]))


def _can_multiply(node: Node) -> str | None:
    a_batch, b_batch = map(_batch_of, node.operands)
    if a_batch and b_batch and a_batch != b_batch:
        return "broadcasts only a single matrix, not a part of the batch"
    return only_float32(node)


GEMM = Factory(Gemm, only_float32)
FUNCTIONS: dict[type[Op], Factory] = {ops.Gemm: GEMM, ops.MatMul: Factory(MatMul, _can_multiply)}
