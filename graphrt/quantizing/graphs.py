"""A bare graph as the subject: it is calibrated on tensors, and checked by its outputs."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from graphrt.errors import InputError
from graphrt.formats import load, zoo
from graphrt.formats.compacting import compacted
from graphrt.formats.files import make_folder, noting_reads
from graphrt.formats.saving import check_graph_file_target
from graphrt.formats.yaml_reader import is_detector_file
from graphrt.formats.yaml_writer import write_compactly
from graphrt.graph import Graph
from graphrt.model import Model, compile
from graphrt.quantizing.agreement import relative_errors
from graphrt.quantizing.preparing import prepare
from graphrt.quantizing.samples import Inputs, Tensors
from graphrt.quantizing.subject import HELD_BACK_EVERY, Subject, size_of

_MOST_HELD_BYTES = 256 << 20


class GraphSubject(Subject[Inputs]):
    def __init__(
        self,
        model: str | PathLike[str] | Graph,
        entries: Sequence[Any],
        output: Path,
        *,
        weights: str | PathLike[str] | None,
        values: Mapping[str, object],
        imgsz: int | Sequence[int] | None,
        threads: int | None,
    ) -> None:
        super().__init__(threads)
        sources: list[Path] = []
        place = None
        if isinstance(model, Graph):
            if weights or values or imgsz:
                raise InputError("weights, parameters and imgsz are for a file; give them to graphrt.load")
            graph = model
            self.size = sum(constant.nbytes for constant in graph.constants)
        else:
            path = zoo.locate(model)
            place = str(path)
            if is_detector_file(path):
                raise InputError(
                    f"{model} is a detector, which is calibrated on pictures; tensors are for a bare graph"
                )
            with noting_reads() as sources:
                graph = load(model, weights, parameters=values, imgsz=imgsz)
            self.size = size_of(sources)
        self.samples = tensors = Tensors(entries, graph)
        check_graph_file_target(output, [*sources, *tensors.paths])
        self.prepared = prepare(graph, graph, {}, place)
        self._float = compile(graph, threads=threads)
        self._expected: list[Inputs] = []
        self._count = 0
        self._held_bytes = 0

    def _holds_back(self, sample: Inputs) -> bool:
        self._count += 1
        if self._count % HELD_BACK_EVERY != 2 or self._held_bytes > _MOST_HELD_BYTES:
            return False
        self.held_back.append({name: array.copy() for name, array in sample.items()})  # It may be part of a large file.
        self._expected.append(self._float.run(sample))
        self._held_bytes += sum(array.nbytes for array in (*sample.values(), *self._expected[-1].values()))
        return True

    def inputs(self, sample: Inputs) -> Inputs:
        return sample

    def write(self, graph: Graph, path: Path) -> None:
        make_folder(path.parent)
        write_compactly(compacted(graph), path, {})

    def open(self, path: Path) -> Model:
        return compile(load(path), threads=self.threads)

    def agreement(self, written: Model) -> float:
        return 1 - max(relative_errors(self._expected, [written.run(inputs) for inputs in self.held_back]))

    def _runs(self, written: Model) -> Sequence[Callable[[Inputs], object]]:
        return self._float.run, written.run
