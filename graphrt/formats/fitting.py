"""Fits a network to one picture of a chosen size, where its file declares another size or a batch."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.dims import Dim
from graphrt.errors import Error, GraphError
from graphrt.formats.calls import take, with_known_shapes
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.rewrite import replaced, rewrite
from graphrt.tensor import INT64, Constant, Input, Tensor


def as_size(imgsz: object) -> list[int] | None:
    """[height, width], from that or from a square's side."""
    if imgsz is None:
        return None
    sides: list[Any] = list(imgsz) if isinstance(imgsz, list | tuple) else [imgsz, imgsz]
    are_whole = all(isinstance(side, int | np.integer) and not isinstance(side, bool) for side in sides)
    if len(sides) != 2 or not are_whole or min(sides) < 1:
        raise Error(f"imgsz is {imgsz!r}, expected a number of pixels, or (height, width)")
    return [int(side) for side in sides]


def picture_input(graph: Graph, others: Collection[str] = ()) -> Input | None:
    """The one input of four axes that may have 1 or 3 channels, or failing that, the one of three axes."""
    for rank in (4, 3):
        candidates = [x for name, x in graph.inputs.items() if x.rank == rank and name not in others]
        candidates = [x for x in candidates if _may_be_channels(x.shape[-3]) or x.shape[-1] in (1, 3)]
        if candidates:
            return candidates[0] if len(candidates) == 1 else None
    return None


def layout_of(x: Input) -> str:
    return "NHWC" if x.shape[-1] in (1, 3) and x.shape[-3] not in (1, 3) else "NCHW"


def declared_size(x: Input, layout: str = "NCHW") -> list[int] | None:
    """[height, width], if the file fixes them or has a default."""
    height, width = (x.default or x.shape)[_sides(layout)]
    if (height, width) == (1, 1) and not has_fixed_size(x, layout):
        return None  # TFLite's converter writes 1 for each size that is open.
    return [height, width] if isinstance(height, int) and isinstance(width, int) else None


def has_fixed_size(x: Input, layout: str = "NCHW") -> bool:
    return all(isinstance(side, int) for side in x.shape[_sides(layout)])


def sized_for(graph: Graph, x: Input, size: Sequence[int], layout: str = "NCHW") -> Graph:
    """The graph with every size known that one picture of this size decides."""
    if all(tensor.is_static for tensor in graph.inputs.values()):
        return graph
    shapes = {name: _usual_shape(tensor) for name, tensor in graph.inputs.items()}
    shapes[x.name][_sides(layout)] = size
    return with_known_shapes(graph, shapes)


def for_size(graph: Graph, x: Input, size: Sequence[int], layout: str) -> Graph:
    """The graph for pictures of this size. Where the file leaves the size open, it only becomes the default."""
    declared = declared_size(x, layout)
    if declared == list(size):
        return graph
    is_bound = any(isinstance(old, int) and old != new for old, new in zip(x.shape[_sides(layout)], size))
    try:
        if is_bound:
            # A Reshape to a constant shape would take another picture of the same area, and scramble it.
            _with_size(graph, x, [2 * side for side in size], layout)
            return _with_size(graph, x, size, layout)
        sized_for(graph, x, size, layout)
        return with_default_size(graph, x, size, layout)
    except GraphError as error:
        message = f"the network does not take {size[0]}x{size[1]}"
        if is_bound and declared:
            message += f"; its file is for {declared[0]}x{declared[1]}, so export it again if its layers need that"
        else:
            message += "; its layers may need a multiple of their stride, such as 32"
        raise GraphError(f"{message}\n  {error.place}: {error.message.splitlines()[0]}") from None


def with_default_size(graph: Graph, x: Input, size: Sequence[int], layout: str) -> Graph:
    default = _usual_shape(x)
    default[_sides(layout)] = size
    return rewrite(graph, substitutes={x: Input(x.name, x.shape, x.dtype, default=default)})


def for_one_picture(graph: Graph, x: Input, wanted: Collection[str]) -> Graph:
    """The graph of a file with a fixed batch, for one picture. `wanted` are the tensors that will be read."""
    batch = x.shape[0]
    if x.rank != 4 or not isinstance(batch, int) or batch <= 1:
        return graph
    singles = {
        tensor: Input(name, [1, *tensor.shape[1:]], tensor.dtype)
        for name, tensor in graph.inputs.items()
        if tensor.shape[:1] == (batch,)
    }
    ends = {name: graph.tensor(name) for name in wanted if name in graph.tensors} or graph.outputs
    whole = Graph(ends, inputs=graph.inputs.values())
    return _with_batch_of_one(whole, singles, batch) or _on_copies(whole, singles, batch)


def for_one_picture_of(graph: Graph, size: Sequence[int]) -> Graph:
    """For a graph that does not say which of its inputs is the picture."""
    x = picture_input(graph)
    if x is None:
        raise GraphError(f"imgsz is a picture's size, but it cannot be told among the inputs {graph.inputs}")
    graph = for_one_picture(graph, x, graph.outputs)
    return for_size(graph, graph.inputs[x.name], size, layout_of(x))


def _may_be_channels(size: Dim) -> bool:
    return size in (1, 3) or not isinstance(size, int)


def _sides(layout: str) -> slice:
    return slice(-3, -1) if layout == "NHWC" else slice(-2, None)


def _usual_shape(x: Input) -> list[int]:
    """An open size beside the picture's is a batch's, or that of a mask which is resampled anyway."""
    return [size if isinstance(size, int) else 1 for size in x.default or x.shape]


def _with_size(graph: Graph, x: Input, size: Sequence[int], layout: str) -> Graph:
    shape = list(x.shape)
    shape[_sides(layout)] = size
    resized = Input(x.name, shape, x.dtype)
    graph = rewrite(graph, substitutes={x: resized})
    sized_for(graph, resized, size, layout)  # With an open batch, some shapes are checked only here.
    return graph


def _with_batch_of_one(graph: Graph, singles: dict[Input, Input], batch: int) -> Graph | None:
    """None unless every tensor that depends on the pictures keeps them apart along its first axis."""
    new: dict[Tensor, Tensor] = dict(singles.items())
    for node in graph.nodes:
        if not any(tensor in new for tensor in node.operands):
            continue
        inputs = replaced(node.inputs, new)
        for position, role in enumerate(node.roles):
            shape = inputs[position]
            if role in ("shape", "sizes") and shape is not None and shape.value is not None:
                inputs[position] = _for_one(shape, batch)
        try:
            single = Node(node.op, inputs, node.site)
        except GraphError:
            return None
        for before, after in zip(node.outputs, single.outputs):
            if not (after.is_static and after.rank and before.shape == (after.sizes[0] * batch, *after.sizes[1:])):
                return None
            after.name = before.name
            new[before] = after
    inputs_for_one = [singles.get(x, x) for x in graph.inputs.values()]
    return Graph({name: new.get(tensor, tensor) for name, tensor in graph.outputs.items()}, inputs=inputs_for_one)


def _for_one(shape: Tensor, batch: int) -> Tensor:
    sizes = np.array(shape.value)
    if sizes.size and sizes[0] > 0 and sizes[0] % batch == 0:
        sizes[0] //= batch
    return Constant(sizes, shape.dtype)


def _on_copies(graph: Graph, singles: dict[Input, Input], batch: int) -> Graph:
    """Fills the batch with copies of the picture, and takes the first one's results."""
    copies: dict[Tensor, Tensor] = {
        x: ops.Tile()(single, Constant([batch] + [1] * (x.rank - 1), INT64)).named(f"{x.name}, repeated")
        for x, single in singles.items()
    }
    outputs = {}
    for name, tensor in rewrite(graph, substitutes=copies).outputs.items():
        if tensor.shape[:1] != (batch,):
            raise GraphError(f"it takes {batch} pictures at once, and its {name!r} does not keep their results apart")
        tensor.name = f"{name}, of the batch"
        outputs[name] = take(tensor, 0, 0, 1).named(name)
    return Graph(outputs, inputs=[singles.get(x, x) for x in graph.inputs.values()])
