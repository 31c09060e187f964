"""Draws a plan's steps with Graphviz."""

import itertools
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from graphrt.errors import Error, FileError
from graphrt.formats.files import write_bytes
from graphrt.op import Node
from graphrt.plan import Plan
from graphrt.tensor import Tensor
from graphrt.text import printable

_BACKEND_COLOURS = "#bcd9f5", "#fbd9a8", "#c4e8bf", "#e6c8ee", "#f5c2c2", "#d9d9d9"
_STYLE = 'node [fontname="sans-serif", fontsize=11]', 'edge [fontname="sans-serif", fontsize=9]', "ranksep=0.25"


def write_graph(plan: Plan, path: Path) -> None:
    kind = path.suffix.lower().lstrip(".")
    source = dot_source(plan).encode()
    if kind in ("dot", "gv"):
        write_bytes(path, source)
    elif kind in ("svg", "png", "pdf"):
        write_bytes(path, _rendered(source, kind))
    else:
        raise FileError("a graph is drawn as .dot, .svg, .png or .pdf", str(path))


def dot_source(plan: Plan) -> str:
    """Steps are coloured by backend, transfers slanted, and aliases dashed. Constants are left out."""
    sources: list[Tensor | Node] = [*plan.graph.inputs.values(), *plan.graph.nodes]
    ids = {source: f"n{number}" for number, source in enumerate(sources)}
    lines = [*_STYLE, *_vertices(plan, ids), *_edges(plan, ids)]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _vertices(plan: Plan, ids: dict[Tensor | Node, str]) -> Iterator[str]:
    steps = {step.node: step for step in plan.steps}
    backends = dict.fromkeys(step.backend for step in plan.steps)
    colours = dict(zip(backends, itertools.cycle(_BACKEND_COLOURS)))
    for name, tensor in plan.graph.inputs.items():
        yield f"{ids[tensor]} [label={_quoted(name)}]"
    for node, name in plan.graph.node_names.items():
        if step := steps.get(node):
            label = _quoted(name, f"{node.op.label} on {step.backend}")
            look = f'style=filled, fillcolor="{colours[step.backend]}"'
        else:
            label = _quoted(name, node.op.label)
            look = "style=dashed"
        shape = "parallelogram" if step and step.is_transfer else "box"
        yield f"{ids[node]} [shape={shape}, {look}, label={label}]"
    for number, name in enumerate(plan.graph.outputs):
        yield f"out{number} [label={_quoted(name)}]"


def _edges(plan: Plan, ids: dict[Tensor | Node, str]) -> Iterator[str]:
    readings = [(tensor, ids[node]) for node in plan.graph.nodes for tensor in node.operands]
    readings += [(tensor, f"out{number}") for number, tensor in enumerate(plan.graph.outputs.values())]
    for tensor, reader in readings:
        if tensor.value is None:
            source = tensor.node or tensor  # An input comes from no node.
            yield f"{ids[source]} -> {reader} [label={_quoted(f' {tensor}')}]"


def _quoted(*lines: str) -> str:
    escaped = [printable(line).replace("\\", "\\\\").replace('"', '\\"') for line in lines]
    return '"' + "\\n".join(escaped) + '"'


def _rendered(source: bytes, kind: str) -> bytes:
    if not shutil.which("dot"):
        raise Error(f"drawing .{kind} needs Graphviz's `dot` program; install it, or write a .dot file")
    done = subprocess.run(["dot", f"-T{kind}"], input=source, capture_output=True)
    if done.returncode:
        raise Error(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
