"""What adapters do with their inputs.

Sizes are computed with ops. Where they are fixed, `call` makes the result a constant at once; otherwise it becomes one
when the graph is planned for a set of input shapes.
"""

from collections.abc import Sequence

from graphrt import ops
from graphrt.formats.calls import (
    Build,
    call,
    cast,
    ints,
    reshape,
)
from graphrt.formats.openvino.attributes import Adapter, Attributes
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import INT64, Tensor

BOOLEANS = ("bool",)
FLOAT32 = ("float32",)
REALS = ("float32", "float64")


def read_broadcasting(attributes: Attributes) -> None:
    """Without broadcasting the shapes are equal, and NumPy's rule gives the same."""
    attributes.choice("auto_broadcast", "numpy", "none", "explicit")


def int64_vector(x: Tensor) -> Tensor:
    """OpenVINO takes axes and sizes in any integer type, and one of them as a scalar."""
    return cast(x if x.rank == 1 else reshape(x, -1), INT64)


def with_new_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    return call(ops.Unsqueeze(), x, ints(*axes)) if axes else x


def only_on(dtypes: Sequence[str], adapter: Adapter) -> Adapter:
    """For a layer that OpenVINO also defines on other element types, each with its own rounding."""

    def adapt(attributes: Attributes) -> Build:
        build = adapter(attributes)

        def checked_build(x: Tensor, *others: Tensor) -> Tensor | Sequence[Tensor]:
            if x.dtype.name not in dtypes:
                raise NotSupported(f"the element type {x.dtype}")
            return build(x, *others)

        return checked_build

    return adapt
