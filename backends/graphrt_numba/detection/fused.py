"""Private detection ops, which this backend's passes put in."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import Op, Tensor, ops
from graphrt.backend.channels_last import as_planar
from graphrt.ops.post_process import PaddedDetections
from graphrt.ops.suppression import ClassDetections
from graphrt_numba.common.wrapper import Wrapper
from graphrt_numba.layers.fused import ChannelsLast
from graphrt_numba.quantized.grid import Grid

READ_CHANNELS_LAST = (ops.RoIAlign, ops.MultiScaleRoIAlign, ops.RoIPool)


class RoisOfChannelsLast(Wrapper, private=True):
    """Roi pooling of NHWC maps with at least a vector of channels. The output keeps its layout."""

    def infer(self, *inputs: Tensor) -> Tensor:
        *maps, rois = inputs
        return Tensor(self.layer.infer(*map(as_planar, maps), rois).shape)


class Suppressed(Wrapper, private=True):
    """The MulticlassNMS `layer` on a `head`'s candidates. Their number then stays inside one native walk."""

    head: Op
    has_landmarks: bool

    @property
    def label(self) -> str:
        return f"{self.head.op_name}+{self.layer.op_name}"

    def infer(self, *tensors: Tensor) -> ClassDetections:
        return ClassDetections(*self.layer.infer(*self.passed_on(self.head.infer(*tensors))))

    def passed_on(self, head_outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Those that the NMS reads. The landmarks come last."""
        return head_outputs if self.has_landmarks else head_outputs[:-1]


class PassingCells(Op, private=True):
    """`[N, cells]`, with 1 where any of the cell's scores, which are along the last axis, may pass `threshold`."""

    threshold: float
    """The head's own number, as a run may exchange it."""
    logits: bool

    def infer(self, scores: Tensor) -> Tensor:
        return Tensor((scores.sizes[0], math.prod(scores.sizes[1:-1])), np.dtype(np.uint8))


class AtCells(Wrapper, private=True):
    """A convolution whose result is right only at most `reach` cells away from one that is `passing`."""

    layer: ChannelsLast
    first_cell: int
    """Where this map's cells begin in `passing`."""
    reach: int
    clears: bool
    """The other cells are read too, though to no effect. They get zeros, as stale bytes could be slow denormals."""

    @property
    def label(self) -> str:
        return self.layer.label

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor | None = None, passing: Tensor | None = None) -> Tensor:
        return self.layer.infer(x, weights, bias)


class BinMeansAtCells(Op, private=True):
    """Each of a cell's sides is the mean of `weights` under the softmax of its bins. It is 0 unless the cell passes."""

    first_cell: int

    @property
    def label(self) -> str:
        return "Softmax+Conv"

    def infer(self, rows: Tensor, weights: Tensor, passing: Tensor) -> Tensor:
        images, cells, values = rows.sizes
        return Tensor((images, values // weights.sizes[1], cells, 1))


class PostProcessOfBytes(Wrapper, private=True):
    """A DetectionPostProcess on bytes. An input that has no grid is floats."""

    layer: ops.DetectionPostProcess
    encodings_grid: Grid | None
    scores_grid: Grid | None

    def infer(self, box_encodings: Tensor, scores: Tensor, anchors: Tensor) -> PaddedDetections:
        return self.layer.infer(Tensor(box_encodings.shape), Tensor(scores.shape), anchors)
