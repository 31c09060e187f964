from collections.abc import Callable, Sequence

import numpy as np

from graphrt import Graph, Node, Op, Tensor, ops
from graphrt.backend import Backend, Buffer, Context, Factory, Function, Run, rewrite


class AddRelu(Op, private=True):  # No graph file can name it; only the pass below makes it.
    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.Add().infer(a, b)


class Elementwise(Function):
    def __init__(self, node: Node, context: Context) -> None:  # Configure: the shapes are known.
        self.adds = not isinstance(node.op, ops.Relu)
        self.rectifies = not isinstance(node.op, ops.Add)
        self.in_place = [at for at, x in enumerate(node.operands) if x.shape == node.outputs[0].shape]

    def bind(self, inputs: Sequence[Buffer | None], outputs: Sequence[Buffer], scratch: Buffer) -> Run:
        def run() -> None:  # A buffer's array may be another one in each run, so it is read here.
            (x, *others), y = [buffer.array for buffer in inputs if buffer], outputs[0].array
            if self.adds:
                x = np.add(x, others[0], out=y)
            if self.rectifies:
                np.maximum(x, 0, out=y)

        return run


def only_float32(node: Node) -> str | None:  # Validate: a reason passes the node to the next backend.
    dtype = node.outputs[0].dtype
    return None if dtype == np.float32 else f"computes in float32, not {dtype}"


def fuse(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: Callable[[Tensor], bool]) -> Tensor | None:
        add = node.operands[0].node if isinstance(node.op, ops.Relu) and is_mine(node) else None
        if add and isinstance(add.op, ops.Add) and is_mine(add) and read_once(add.outputs[0]):
            return AddRelu()(*add.operands)
        return None

    return rewrite(graph, rule)


factory = Factory(Elementwise, only_float32)
backend = Backend(
    "fusing", functions={ops.Add: factory, ops.Relu: factory, AddRelu: factory}, passes=[fuse], api_version=1
)
