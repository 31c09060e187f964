"""Makes a detector file, and the network that it wraps, agree on the picture's size."""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from graphrt.formats import fitting
from graphrt.formats.yaml_document import Section
from graphrt.graph import Graph
from graphrt.op import Node, building
from graphrt.tensor import Input, Tensor


def set_size(document: Section, size: Sequence[int]) -> None:
    """Puts `size` in place of the file's own, in `picture` and in each node's `image_size` that repeats it."""
    picture = document.section("picture", required=True)
    old_size = picture.get("size")
    picture["size"] = sorted(size) if picture.get("resize") == "shorter_side" else list(size)
    for node in _mappings(document.get("nodes")):
        attributes = node.section("attrs")
        if "image_size" in attributes and old_size in (None, attributes["image_size"]):
            attributes["image_size"] = list(size)


def fit_network(document: Section, graph: Graph) -> Graph:
    """The graph for one picture of the file's size, whatever batch and size it declares."""
    picture = document.section("picture", required=True)
    x = _picture_input(picture, graph)
    if x is None:
        return graph
    layout = picture.get("layout", "NCHW")
    size = picture.get("size")
    with building(picture.place("size")):
        graph = fitting.for_one_picture(graph, x, list(_tensors_read(document)))
        x = graph.inputs[x.name]
        # A wrong `layout` or `size` is reported where the picture's preparation is made.
        if _is_size(size) and layout == fitting.layout_of(x) and fitting.has_fixed_size(x, layout):
            graph = fitting.for_size(graph, x, size, layout)
    return graph


def fit_own_input(document: Section, graph: Graph, size: Sequence[int]) -> None:
    """Declares the picture's input at `size`, where the file wraps no network. `graph` is the file's as it stands."""
    picture = document.section("picture", required=True)
    x = _picture_input(picture, graph)
    if x is None:
        return
    layout = fitting.layout_of(x)
    # A graph is planned for an open size's default, which must therefore be the size that its nodes are told.
    is_default_bound = x.default is not None and any(map(_has_image_size, graph.nodes))
    if not (fitting.has_fixed_size(x, layout) or is_default_bound):
        return
    with building(picture.place("size")):
        fitted = fitting.for_size(_before_image_sizes(graph), x, size, layout).inputs[x.name]
    declared = document.section("inputs").section(x.name)
    declared["shape"] = list(fitted.shape)
    declared["default"] = fitted.default and list(fitted.default)


def _has_image_size(node: Node) -> bool:
    return "image_size" in node.op.attributes


def _before_image_sizes(graph: Graph) -> Graph:
    """Without the nodes that `set_size` tells of the size, and all that follows them."""
    later: set[Tensor] = set()
    for node in graph.nodes:
        if _has_image_size(node) or later.intersection(node.operands):
            later.update(node.outputs)
    earlier = {name: tensor for name, tensor in graph.tensors.items() if tensor not in later}
    return Graph(earlier, inputs=graph.inputs.values())


def _picture_input(picture: Section, graph: Graph) -> Input | None:
    named = picture.take("input", str, None)
    return graph.inputs.get(named) if named else fitting.picture_input(graph, picture.section("fill"))


def _is_size(size: object) -> TypeGuard[list[int]]:
    return isinstance(size, list) and len(size) == 2 and all(type(side) is int and side > 0 for side in size)


def _tensors_read(document: Section) -> Iterator[str]:
    for node in _mappings(document.get("nodes")):
        yield from filter(None, node.names("inputs", [], gaps=True))
    outputs = document.get("outputs")
    if isinstance(outputs, Section | list):
        yield from map(str, outputs.values() if isinstance(outputs, Section) else outputs)
    for columns in _mappings(list(document.section("detections").values())):
        yield from (str(columns[key]) for key in ("tensor", "prototypes") if key in columns)


def _mappings(values: object) -> list[Section]:
    """Anything else is reported when the graph is built."""
    return [value for value in values if isinstance(value, Section)] if isinstance(values, list) else []
