"""The base of this backend's private ops, each of which stands for a public op and more."""

from graphrt import Op


class Wrapper(Op, private=True):
    layer: Op
    """The op that it stands for, and whose name its step has in a plan."""

    @property
    def label(self) -> str:
        return self.layer.op_name
