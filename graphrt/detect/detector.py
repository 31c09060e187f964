"""A graph, with how pictures go in and what comes out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from graphrt.backend import Backend
from graphrt.detect import batches
from graphrt.detect.byte_input import taking_bytes
from graphrt.detect.cores import Cores
from graphrt.detect.detections import Detections
from graphrt.detect.labels import as_labels, class_ids
from graphrt.detect.masks import Compiling
from graphrt.detect.pictures import Picture, lasting, read_picture
from graphrt.detect.preparation import Preparation
from graphrt.detect.readout import Readout
from graphrt.detect.results import Results
from graphrt.detect.row_limits import row_limits
from graphrt.detect.sanity import SanityChecks
from graphrt.detect.summary import summary
from graphrt.detect.thresholds import Network, Thresholds, with_values
from graphrt.detect.yaml_description import describe
from graphrt.dims import Unknown
from graphrt.errors import Error, GraphError, InputError
from graphrt.formats import zoo
from graphrt.formats.calls import with_known_shapes
from graphrt.formats.edge_grids import input_grid
from graphrt.formats.files import as_path
from graphrt.formats.fitting import as_size
from graphrt.formats.head_checks import check_heads
from graphrt.formats.parameters import as_values
from graphrt.formats.yaml_reader import GraphFile
from graphrt.graph import Graph
from graphrt.lazy import cached_attribute
from graphrt.model import Model, compile
from graphrt.ops.heads import Head
from graphrt.tensor import FLOAT, Array

Backbone: TypeAlias = Callable[[Array], Mapping[str, ArrayLike] | Sequence[ArrayLike]]
_SMALLEST_TILE = 32

log = logging.getLogger("graphrt")


class Detector:
    """Finds objects in pictures. Any number of threads may use it at once, and it pickles with its weights.

    model: a zoo name, a detector's YAML file, or a bare network whose family can be told.
    weights: the network's file, or the folder that holds its files.
    conf, iou, parameters: values for the parameters that the file declares.
    classes: names or numbers of the only classes to report.
    max_det: the most detections to report for a picture.
    labels: the classes' names, or a file with one a line, in place of the detector's own.
    imgsz: the input's side or (height, width), for a network that allows another than its file records.
    tile: cuts a larger picture into overlapping tiles of this many pixels, and merges what they find.
    backbone: for a tail, runs the network elsewhere: from the prepared picture to the tail's inputs.
    The other arguments are those of `compile`.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        weights: str | PathLike[str] | None = None,
        *,
        conf: float | None = None,
        iou: float | None = None,
        classes: Iterable[str | int] | None = None,
        max_det: int | None = None,
        labels: str | PathLike[str] | Sequence[str] | None = None,
        parameters: Mapping[str, object] | None = None,
        imgsz: int | Sequence[int] | None = None,
        tile: int | None = None,
        backbone: Backbone | None = None,
        backend: str | Backend | Sequence[str | Backend] = "numba",
        threads: int | None = None,
        fallback: bool = True,
        optimize: bool = True,
    ) -> None:
        max_det = _as_count("max_det", max_det, least=1)
        self._tile = _as_count("tile", tile, least=_SMALLEST_TILE)
        if backbone is not None and not callable(backbone):
            raise Error(f"backbone is {backbone!r}, expected a function from the prepared picture to the tail's inputs")
        file = _open(model, weights, as_size(imgsz))
        description = describe(file, as_labels(labels), has_backbone=backbone is not None)
        self.labels = description.labels
        wanted_classes = None if classes is None else class_ids(classes, self.labels)
        self._backbone = backbone

        values = as_values(parameters)
        if conf is not None:
            values["conf"] = conf
        if iou is not None:
            values["iou"] = iou
        limits = row_limits(description, values, max_det, has_filter=classes is not None, has_tiles=tile is not None)
        if "max_det" in description.parameters:
            values["max_det"] = limits.in_graph
        self._description, self._bindings = with_values(description, values)
        """What runs, with the parameters' values in it."""
        graph = self._description.graph

        self._preparation = Preparation(description.picture, None if backbone else graph)
        sized = graph
        if backbone is None and _has_open_widths(graph):
            sized = with_known_shapes(graph, self._preparation.shapes)
        if file.network:
            check_heads(sized, file.network)
        self._readout = Readout(description.detections, sized.outputs)
        self._sanity = SanityChecks(description, sized)
        if file.is_assumed:
            log.info("%s", summary(file.document["about"]["job"], description, values))

        self._compile = partial(compile, backend=backend, threads=threads, fallback=fallback)
        self._optimize = optimize
        # A model of its own, so that a new size of picture plans one node and not the network.
        self._preparing = self._compile(self._preparation.graph)
        self._preparing_for_network, graph = self._in_bytes() or (self._preparing, graph)
        bindings = self._bindings.for_backends(self._preparing._preference.backends)
        self._network = Network(graph, bindings, partial(self._compile, optimize=optimize))
        if backbone is None and self._preparation.op.has_fixed_frame:
            self._network.model.plan(self._preparation.shapes)
        self._cores = Cores(self._network.model, has_backbone=backbone is not None, has_tiles=tile is not None)
        self._limits = limits
        self._results = Results(
            rows=self._description.detections,
            labels=self.labels,
            classes=wanted_classes,
            compiling=Compiling(backend if isinstance(backend, str | Backend) else tuple(backend), threads, fallback),
        )

    @cached_attribute
    def model(self) -> Model:
        """The compiled graph, with the inputs that its file declares."""
        return self._compile(self._description.graph, optimize=self._optimize)

    def _in_bytes(self) -> tuple[Model, Graph] | None:
        """For a network that starts by quantising the picture: a preparation that does so, and the graph after it."""
        graph = self._description.graph
        name = self._preparation.input
        if name is None or not self._optimize or graph.inputs[name].dtype != FLOAT:
            return None
        grid = input_grid(graph, name)
        if grid is None or grid.dtype.itemsize != 1:
            return None
        preparing = Graph({"x": grid.quantize(self._preparation.graph.outputs["x"])})
        return self._compile(preparing), taking_bytes(graph, name, grid)

    def __call__(self, picture: Picture, *, conf: float | None = None, iou: float | None = None) -> Detections:
        """`picture` is a path, a PIL image, a uint8 RGB array, or a picture's file as bytes or as a file object.

        conf, iou: for this call alone. They may be lower or higher than the detector's own, and compile nothing.
        """
        return self._detect_picture(self._bindings.checked(conf=conf, iou=iou), picture)

    def batch(
        self, pictures: Iterable[Picture], *, conf: float | None = None, iou: float | None = None
    ) -> list[Detections]:
        """What a call gives for each of the pictures, which may be of any sizes. Each core takes one at a time."""
        detect = partial(self._detect_pixels, self._bindings.checked(conf=conf, iou=iou))
        return list(self._cores.map_pictures(partial(batches.detect_entry, detect), batches.entries(pictures)))

    def stream(
        self,
        *sources: Any,
        conf: float | None = None,
        iou: float | None = None,
        track: bool = False,
        vid_stride: int = 1,
        timeout: float = 10.0,
    ) -> Iterator[Detections]:
        """For each picture or frame of these files, folders, globs, videos, live sources and iterables of pictures.

        A video's bad packet is skipped with a warning. A file that cannot be read, or is cut short, raises.
        """
        from graphrt.detect.streaming import stream

        thresholds = self._bindings.checked(conf=conf, iou=iou)  # Once, or a warning would come with each frame.
        detect = partial(self._detect_picture, thresholds) if thresholds else self  # A subclass may have its own call.
        return stream(detect, sources, track=track, vid_stride=vid_stride, timeout=timeout)

    def prepare(self, picture: Picture) -> dict[str, Array]:
        """The inputs of `model` for this picture."""
        return self._inputs(self._preparing, read_picture(picture))

    def _inputs(self, preparing: Model, pixels: Array) -> dict[str, Array]:
        preparation = self._preparation
        x = preparing.run({"pixels": pixels[None]})["x"]
        filled = preparation.filled(preparation.op.place(*pixels.shape[:2]))
        inputs = preparation.as_input(x) if preparation.input else self._from_backbone(x, filled)
        return {name: np.asarray(array) for name, array in inputs.items()} | filled

    def _detect_picture(self, thresholds: Thresholds, picture: Picture) -> Detections:
        picture = lasting(picture)
        return self._detect_pixels(thresholds, picture, read_picture(picture))

    def _detect_pixels(self, thresholds: Thresholds, picture: Picture, pixels: Array) -> Detections:
        if self._tile is None or max(pixels.shape[:2]) <= self._tile:
            found = self._run(thresholds, self._limits.in_picture, pixels)
        else:
            from graphrt.detect.tiling import detect_in_tiles

            detect = partial(self._run, thresholds, self._limits.in_tile)
            found = detect_in_tiles(detect, pixels, self._tile, self._cores.map_tiles)[: self._limits.in_all_tiles]
        return replace(found, source=str(picture) if isinstance(picture, str | PathLike) else None, picture=picture)

    def _run(self, thresholds: Thresholds, max_det: int | None, pixels: Array) -> Detections:
        outputs = self._network.run(self._inputs(self._preparing_for_network, pixels), thresholds)
        values = self._readout.read(outputs)
        self._sanity.check(values["scores"], outputs)
        placement = self._preparation.op.place(*pixels.shape[:2])
        return self._results.detections(values, outputs, placement, conf=thresholds.get("conf"), max_det=max_det)

    def _from_backbone(self, x: Array, filled: Mapping[str, Array]) -> Mapping[str, ArrayLike]:
        tensors = self._backbone(x) if self._backbone else ()
        if isinstance(tensors, Mapping):
            return tensors
        names = [name for name in self._description.graph.inputs if name not in filled]
        if not isinstance(tensors, list | tuple) or len(tensors) != len(names):
            got = f"{len(tensors)} array(s)" if isinstance(tensors, list | tuple) else f"a {type(tensors).__name__}"
            raise InputError(f"the backbone returned {got}, expected a list or mapping of {names}")
        return dict(zip(names, tensors))


def _as_count(name: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int | np.integer) or value < least:
        raise Error(f"{name} is {value!r}, expected a whole number of at least {least}")
    return int(value)


def _has_open_widths(graph: Graph) -> bool:
    """Whether the form of the results, or a head's number of classes, waits for the input's size."""
    tensors = [*graph.outputs.values()]
    tensors += [tensor for node in graph.nodes if isinstance(node.op, Head) for tensor in node.outputs]
    return any(tensor.rank > 2 or Unknown in map(type, tensor.shape[1:]) for tensor in tensors)


def _open(model: str | PathLike[str], weights: str | PathLike[str] | None, size: Sequence[int] | None) -> GraphFile:
    path = zoo.locate(model)
    file = GraphFile(path, None if weights is None else as_path(weights, "weights"), size, for_pictures=True)
    if "picture" not in file.document:
        raise GraphError(
            "takes tensors, not pictures; a detector is a YAML file with 'picture' and 'detections'\n"
            f"  `graphrt init {path} --output detector.yaml` writes one for you to complete",
            str(path),
        )
    return file
