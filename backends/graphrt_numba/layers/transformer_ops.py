"""Private ops for the layers of a transformer, which `transformers.py` puts in."""

from graphrt import Op, Tensor, ops
from graphrt.backend.params.elementwise import Activation
from graphrt_numba.common.wrapper import Wrapper


class Linear(Wrapper, private=True):
    """`activation(a @ b + bias + residual)`, for one matrix `b`. The bias has one value a column."""

    layer: ops.MatMul
    activation: Activation | None = None

    def infer(self, a: Tensor, b: Tensor, bias: Tensor | None = None, residual: Tensor | None = None) -> Tensor:
        return self.layer.infer(a, b)


class Attention(Op, private=True):
    """`values @ softmax(scale * keys @ queries)`, with the softmax along the keys.

    The last two axes are [feature, query] for `queries` and the result, [key, feature] for `keys`, and the reverse for
    `values`. Those before them count the heads.
    """

    scale: float

    def infer(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return Tensor((*values.shape[:-1], queries.shape[-1]))


class DeformableAttention(Op, private=True):
    """For each query, the weighted sum of what `sampler` finds at its points in each of several maps.

    `levels` has each map [N, H, W, C], followed by its grid [N, query, point, 2]. `weights` are [N, 1, query, point],
    with the points of one map after another. The result is [N, query, C].
    """

    sampler: ops.GridSample

    def infer(self, weights: Tensor, *levels: Tensor) -> Tensor:
        images, _, queries, _ = weights.shape
        return Tensor((images, queries, levels[0].shape[3]))
