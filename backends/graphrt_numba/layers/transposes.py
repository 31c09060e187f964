"""Makes one Transpose of two that have Reshapes, activations or a Softmax between them.

Follow a YOLO's box distances, which the convolutions leave as [8400, 64]. Each tensor on the way is known as *pieces*
of axes, with their sizes and their strides in that source:

    Transpose to [64, 8400]        64:1  8400:64
    Reshape to [4, 16, 8400]       the same
    Transpose to [16, 4, 8400]     16:1  4:16  8400:64      the first piece was cut, as an axis ends within it
    Softmax along the first axis   the same, and the source becomes its own Softmax along the piece 16:1
    Transpose to [4, 8400, 16]     4:16  8400:64  16:1

So the last tensor is one Transpose of that Softmax, and the nodes between are no longer needed.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphrt import Graph, Node, Tensor, ops
from graphrt.backend.params.elementwise import ACTIVATION_OPS
from graphrt.passes.nodes import VIEWS, rebuilt, reshaped
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.simd import LANES

_BETWEEN = (*VIEWS, *ACTIVATION_OPS, ops.Softmax)


class _Piece(NamedTuple):
    size: int
    stride: int


class _Moved(NamedTuple):
    """The elements of `source`, in the order of the pieces."""

    source: Tensor
    pieces: Sequence[_Piece]


def merge_transposes(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    moved: dict[Tensor, _Moved] = {}

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not isinstance(node.op, (ops.Transpose, *_BETWEEN)):
            return None
        x = node.operands[0]
        y = node.outputs[0]
        if not (x.is_static and y.is_static and y.nbytes and is_mine(node)):
            return None
        after = _passed_through(node, moved[x]) if x in moved and read_once(x) else None
        if isinstance(node.op, ops.Transpose):
            if after:
                y = _as_one_transpose(after, y.sizes)
            else:
                after = _passed_through(node, _Moved(x, [_Piece(math.prod(x.sizes), 1)]))
        if after:
            moved[y] = after
        return y

    return rewrite(graph, rule) if any(map(_is_second_transpose, graph.nodes)) else graph


def _is_second_transpose(node: Node) -> bool:
    if not isinstance(node.op, ops.Transpose):
        return False
    earlier = node.operands[0].node
    while earlier and isinstance(earlier.op, _BETWEEN):
        earlier = earlier.operands[0].node
    return earlier is not None and isinstance(earlier.op, ops.Transpose)


def _passed_through(node: Node, x: _Moved) -> _Moved | None:
    """The node's output, given its first input."""
    op = node.op
    if isinstance(op, VIEWS):
        return x
    if not isinstance(op, ops.Transpose | ops.Softmax):
        if any(bound.rank for bound in node.operands[1:]):
            return None  # A Clip whose bounds have axes.
        return _Moved(rebuilt(node, op, x=x.source).outputs[0], x.pieces)
    axes = _dealt(x.pieces, node.operands[0].sizes)
    if axes is None:
        return None
    if isinstance(op, ops.Transpose):
        return _Moved(x.source, _joined([piece for axis in op.order(len(axes)) for piece in axes[axis]]))
    if len(axes[op.axis]) != 1:
        return None
    ((size, stride),) = axes[op.axis]
    if 1 < stride < LANES:
        return None  # Its kernel would leave lanes empty.
    outer = math.prod(x.source.sizes) // (size * stride)
    return _Moved(ops.Softmax(axis=1)(reshaped(x.source, [outer, size, stride])), x.pieces)


def _dealt(pieces: Sequence[_Piece], shape: Sequence[int]) -> list[list[_Piece]] | None:
    """The pieces of each axis. None if an axis ends where a piece cannot be cut."""
    waiting = list(pieces)
    axes = []
    for lacking in shape:
        axis = []
        while lacking > 1:
            size, stride = waiting.pop(0)
            taken = min(size, lacking)
            if size % taken or lacking % taken:
                return None
            axis.append(_Piece(taken, stride * size // taken))
            if taken < size:
                waiting.insert(0, _Piece(size // taken, stride))
            lacking //= taken
        axes.append(axis)
    return axes


def _joined(pieces: Sequence[_Piece]) -> list[_Piece]:
    """Neighbours become one piece if they are neighbours in the source too."""
    joined: list[_Piece] = []
    for size, stride in pieces:
        if joined and joined[-1].stride == size * stride:
            joined[-1] = _Piece(joined[-1].size * size, stride)
        else:
            joined.append(_Piece(size, stride))
    return joined


def _as_one_transpose(x: _Moved, shape: Sequence[int]) -> Tensor:
    if len(x.pieces) <= 1:
        return reshaped(x.source, shape)
    stored = sorted(x.pieces, key=lambda piece: -piece.stride)
    transpose = ops.Transpose(perm=[stored.index(piece) for piece in x.pieces])
    return reshaped(transpose(reshaped(x.source, [piece.size for piece in stored])), shape)
