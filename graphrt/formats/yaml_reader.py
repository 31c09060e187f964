"""Reads graph files. docs/graph-files.md describes the format."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import graphrt.ops  # noqa: F401 (declares the built-in ops)
from graphrt import limits
from graphrt.errors import GraphError
from graphrt.formats import zoo
from graphrt.formats.files import note_reads, noting_reads
from graphrt.formats.foreign import YAML_SUFFIXES, read_foreign
from graphrt.formats.head_checks import check_heads
from graphrt.formats.model_files import ModelFiles
from graphrt.formats.network import Network
from graphrt.formats.parameters import Parameter, Parameters
from graphrt.formats.picture_size import fit_network, fit_own_input, set_size
from graphrt.formats.tensor_files import read_tensors
from graphrt.formats.unsupported import without_missing
from graphrt.formats.yaml_document import Section, read_document
from graphrt.formats.yaml_graph import GRAPH_SECTIONS, GraphBuilder
from graphrt.graph import Graph
from graphrt.op import building
from graphrt.passes.cut import cut
from graphrt.tensor import Array

VERSION = 1
_FILE_SECTIONS = ("version", "weights", "network", "parameters", "downloads", "metadata")
_DETECTOR_SECTIONS = ("about", "picture", "detections", "labels")


class GraphFile:
    """A graph file, with the network that it wraps and its weights; or a bare network, with the file assumed for it."""

    @limits.counting_constants()
    def __init__(
        self, path: Path, weights: Path | None, size: Sequence[int] | None = None, *, for_pictures: bool = False
    ) -> None:
        """`size` replaces the picture's. With it, or `for_pictures`, the network is fitted to one picture."""
        self.path = path
        self.network: Network | None = None
        """The wrapped network, whole, as its file has it."""
        self.is_assumed = False
        """Whether the document is a recogniser's."""
        self._stored: tuple[dict[str, Array], Path] | None = None
        with noting_reads() as paths:
            self._read(weights, size, for_pictures)
        note_reads(*paths)
        self.sources = paths
        """Every file that it was read from."""

    def _read(self, weights: Path | None, size: Sequence[int] | None, for_pictures: bool) -> None:
        written = read_document(self.path) if self.path.suffix.lower() in YAML_SUFFIXES else None
        if written is None or (for_pictures and is_described_by_metadata(written)):
            self._read_bare_network(weights, size)
        else:
            self._read_yaml(written, weights, size)
        document = self.document
        document.allow(*_FILE_SECTIONS, *GRAPH_SECTIONS, *_DETECTOR_SECTIONS)
        if size and "picture" in document:
            if self.network is None:
                fit_own_input(document, self._built(fits_network=False), size)
            set_size(document, size)
        self.graph = self._built(fits_network="picture" in document and bool(size or for_pictures))
        """With every tensor that the file names, and no parameter set."""
        self.parameters = _read_parameters(document.section("parameters"))

    def _built(self, *, fits_network: bool) -> Graph:
        builder = GraphBuilder(self.document)
        if self.network:
            section = self.document.section("network")
            with building(section.place()):
                part = cut(self.network.graph, section.names("inputs", None), section.names("outputs", None))
            builder.add_network(fit_network(self.document, part) if fits_network else part, section.place("file"))
        builder.read_declarations()
        if self._stored is None and (path := self.files.own_weights(builder.undefined_names())):
            self._stored = read_tensors(path), path
        if self._stored:
            builder.add_stored(*self._stored)
        return builder.build()

    def build(self, inputs: Sequence[str] | None, outputs: Sequence[str] | None, values: Mapping[str, object]) -> Graph:
        """The graph between these tensors, with its parameters set."""
        parameters = Parameters(self.parameters, self.graph, str(self.path))
        graph = parameters.apply(without_missing(cut(self.graph, inputs, outputs)), values)
        if self.network:
            check_heads(graph, self.network)
        return graph

    def _read_yaml(self, document: Section, weights: Path | None, size: Sequence[int] | None) -> None:
        self.document = document
        _check_version(document)
        document.allow(*_FILE_SECTIONS, *GRAPH_SECTIONS, *_DETECTOR_SECTIONS)
        self.files = ModelFiles(self.path, document, weights)
        if "network" not in document:
            return
        self.network = self._read_network(document.section("network"))
        if zoo.is_template(self.path):
            from graphrt.formats import recognition

            self.document, self.network = recognition.for_template(document, recognition.at_size(self.network, size))
            self.is_assumed = self.document is not document

    def _read_bare_network(self, weights: Path | None, size: Sequence[int] | None) -> None:
        from graphrt.formats import recognition

        self.network = recognition.at_size(read_network(self.path, weights), size)
        self.document = recognition.for_bare_file(self.network)
        self.files = ModelFiles(self.path, self.document, None)
        self.is_assumed = True

    def _read_network(self, section: Section) -> Network:
        if "builder" not in section:
            section.allow("file", "weights", "inputs", "outputs")
            path = self.files.network(section, "file")
            is_of_named_format = path.suffix.lower() == Path(section["file"]).suffix.lower()
            return read_network(path, self.files.network_weights(section) if is_of_named_format else None)
        from graphrt.formats.built import read_built

        section.allow("builder", "weights", "inputs", "outputs")
        with building(section.place("builder")):
            return read_built(section.take("builder", str), self.files.network(section, "weights"))


def read_network(path: Path, weights: Path | None) -> Network:
    """From a file of any format, ours too."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        return read_foreign(path, weights)
    if "network" in read_document(path):
        raise GraphError("this file wraps a network itself, so it cannot be another file's network", str(path))
    file = GraphFile(path, weights)
    section = file.document.section("metadata")
    return Network(file.build(None, None, {}), {key: section.take(key, str) for key in section}, path)


def is_detector_file(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES and "picture" in read_document(path)


def is_described_by_metadata(document: Section) -> bool:
    """Whether it is a bare network, as `graphrt convert` writes one, which a recogniser may know."""
    return "metadata" in document and not {"picture", "network"} & document.keys()


def _check_version(document: Section) -> None:
    version = document.get("version")
    if type(version) is int and version == VERSION:
        return
    got = f"is {version!r}" if "version" in document else "is missing"
    newer = "; the file needs a newer graphrt" if type(version) is int and version > VERSION else ""
    raise GraphError(f"'version' {got}, expected {VERSION}{newer}", document.place("version"))


def _read_parameters(section: Section) -> dict[str, Parameter]:
    parameters = {}
    for name in section:
        spec = section.section(name, required=True)
        spec.allow("default", "required", "sets")
        parameters[name] = Parameter(
            sets=spec.names("sets"),
            default=spec.get("default"),
            required=bool(spec.get("required")),
            place=section.place(name),
        )
    return parameters
