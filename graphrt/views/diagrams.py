"""Draws a plan: its steps with Graphviz, and its arena as offset against time."""

import itertools
import shutil
import subprocess
from html import escape
from pathlib import Path

from graphrt.errors import Error, FileError
from graphrt.formats.files import write_bytes
from graphrt.plan import Plan, Step
from graphrt.text import printable

_COLOURS = "#bcd9f5", "#fbd9a8", "#c4e8bf", "#e6c8ee", "#f5c2c2", "#d9d9d9"
_LEFT, _TOP, _WIDTH, _HEIGHT = 90, 40, 800, 400


def _quoted(*lines: object) -> str:
    return '"' + "\\n".join(printable(str(line)).replace("\\", "\\\\").replace('"', '\\"') for line in lines) + '"'


def dot_source(plan: Plan) -> str:
    """Steps are coloured by backend, and aliases dashed. Constants are left out."""
    graph, steps = plan.graph, {step.node: step for step in plan.steps}
    colours = dict(zip(dict.fromkeys(step.backend for step in plan.steps), itertools.cycle(_COLOURS)))
    ids = {thing: f"n{number}" for number, thing in enumerate([*graph.inputs.values(), *graph.nodes])}
    lines = ['node [fontname="sans-serif", fontsize=11]', 'edge [fontname="sans-serif", fontsize=9]', "ranksep=0.25"]
    lines += [f"{ids[tensor]} [label={_quoted(name)}]" for name, tensor in graph.inputs.items()]
    for node, name in graph.node_names.items():
        step = steps.get(node)
        label = _quoted(name, f"{node.op.label} on {step.backend}" if step else node.op.label)
        look = f'style=filled, fillcolor="{colours[step.backend]}"' if step else "style=dashed"
        lines.append(f"{ids[node]} [shape=box, {look}, label={label}]")
    lines += [f"out{number} [label={_quoted(name)}]" for number, name in enumerate(graph.outputs)]
    edges = [(tensor, ids[node]) for node in graph.nodes for tensor in node.operands]
    edges += [(tensor, f"out{number}") for number, tensor in enumerate(graph.outputs.values())]
    lines += [f"{ids[t.node or t]} -> {reader} [label={_quoted(f' {t}')}]" for t, reader in edges if t.value is None]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def write_graph(plan: Plan, path: Path) -> None:
    kind, data = path.suffix.lower().lstrip("."), dot_source(plan).encode()
    if kind not in ("dot", "gv", "svg", "png", "pdf"):
        raise FileError("a graph is drawn as .dot, .svg, .png or .pdf", str(path))
    if kind not in ("dot", "gv"):
        if not shutil.which("dot"):
            raise Error(f"drawing .{kind} needs Graphviz's `dot` program; install it, or write a .dot file")
        done = subprocess.run(["dot", f"-T{kind}"], input=data, capture_output=True)
        if done.returncode:
            raise Error(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
        data = done.stdout
    write_bytes(path, data)


def memory_svg(plan: Plan) -> str:
    """A rectangle for each block, as wide as its life and as tall as its bytes."""
    steps, (arena, peak, _) = len(plan.schedule) + 1, plan.memory
    across, up = _WIDTH / steps, _HEIGHT / max(arena, 1)
    parts = [f'<rect x="{_LEFT}" y="{_TOP}" width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#888"/>']
    for owner, block in plan.blocks.items():
        (start, stop), is_scratch = plan.spans[owner], isinstance(owner, Step)
        name = escape(printable(f"scratch of {owner.name}" if is_scratch else f"{owner.name}"))
        x, y = _LEFT + block.first * across, _TOP + _HEIGHT - stop * up
        width, height = (block.last - block.first + 1) * across, (stop - start) * up
        parts.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{_COLOURS[is_scratch]}" '
            f'stroke="#345" stroke-width="0.5"><title>{name}: {block.size:,} bytes at {start:,}</title></rect>'
        )
        if height > 14 and width > 6.5 * len(name):
            parts.append(f'<text x="{x + 3:.1f}" y="{y + 12:.1f}">{name}</text>')
    unit, unit_name = (1e6, "MB") if arena >= 1e6 else (1e3, "kB")
    for quarter in range(5):
        y, step = _TOP + _HEIGHT * (1 - quarter / 4) + 4, steps * quarter // 4
        parts.append(
            f'<text x="{_LEFT - 6}" y="{y}" text-anchor="end">{arena * quarter / 4 / unit:.2f} {unit_name}</text>'
        )
        parts.append(
            f'<text x="{_LEFT + step * across:.1f}" y="{_TOP + _HEIGHT + 16}" text-anchor="middle">{step}</text>'
        )
    title = f"Offset against step: {arena:,} bytes, at most {peak:,} alive. Tensors are blue, scratch orange."
    parts.append(f'<text x="{_LEFT}" y="{_TOP - 14}" font-size="13">{title}</text>')
    size = f'width="{_LEFT + _WIDTH + 20}" height="{_TOP + _HEIGHT + 30}"'
    header = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([header, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def write_memory(plan: Plan, path: Path) -> None:
    if path.suffix.lower() != ".svg":
        raise FileError("the memory plan is drawn as .svg", str(path))
    write_bytes(path, memory_svg(plan).encode())
