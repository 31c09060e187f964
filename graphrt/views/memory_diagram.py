"""Draws a plan's arenas, as offset against time."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

from graphrt.errors import FileError
from graphrt.formats.files import write_bytes
from graphrt.plan import Arena, Plan, Step
from graphrt.text import printable

_TENSOR_COLOUR = "#bcd9f5"
_SCRATCH_COLOUR = "#fbd9a8"

# In pixels: the frame around the blocks, and the room that a name takes.
_LEFT = 90
_TOP = 40
_WIDTH = 800
_HEIGHT = 400
_PANEL_HEIGHT = _TOP + _HEIGHT + 30
_LINE_HEIGHT = 14
_LETTER_WIDTH = 6.5


def write_memory(plan: Plan, path: Path) -> None:
    if path.suffix.lower() != ".svg":
        raise FileError("the memory plan is drawn as .svg", str(path))
    write_bytes(path, memory_svg(plan).encode())


def memory_svg(plan: Plan) -> str:
    """A panel for each memory space, with a rectangle for each block: as wide as its life and as tall as its bytes."""
    steps = len(plan.schedule) + 1  # The outputs outlive the last.
    size = f'width="{_LEFT + _WIDTH + 20}" height="{_PANEL_HEIGHT * len(plan.arenas)}"'
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">',
        f'<rect {size} fill="white"/>',
    ]
    for number, arena in enumerate(plan.arenas.values()):
        elements += _panel(arena, steps, top=_TOP + number * _PANEL_HEIGHT)
    return "\n".join([*elements, "</svg>\n"])


def _panel(arena: Arena, steps: int, top: int) -> Iterator[str]:
    arena_bytes, peak_bytes, _ = arena.use
    where = escape(printable(arena.backend or "the host"))
    title = f"Offset against step, on {where}: {arena_bytes:,} bytes, at most {peak_bytes:,} alive."
    yield f'<rect x="{_LEFT}" y="{top}" width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#888"/>'
    yield from _blocks(arena, steps, top)
    yield from _axis_labels(arena_bytes, steps, top)
    yield f'<text x="{_LEFT}" y="{top - 14}" font-size="13">{title} Tensors are blue, scratch orange.</text>'


def _blocks(arena: Arena, steps: int, top: int) -> Iterator[str]:
    step_width = _WIDTH / steps
    byte_height = _HEIGHT / max(arena.use.arena_bytes, 1)
    for owner, block in arena.blocks.items():
        if isinstance(owner, Step):
            name = f"scratch of {owner.name}"
            colour = _SCRATCH_COLOUR
        else:
            name = f"{owner.name}"
            colour = _TENSOR_COLOUR
        name = escape(printable(name))
        start, stop = arena.spans[owner]
        x = _LEFT + block.first * step_width
        y = top + _HEIGHT - stop * byte_height
        width = (block.last - block.first + 1) * step_width
        height = (stop - start) * byte_height
        yield (
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}" '
            f'stroke="#345" stroke-width="0.5"><title>{name}: {block.size:,} bytes at {start:,}</title></rect>'
        )
        if height > _LINE_HEIGHT and width > _LETTER_WIDTH * len(name):
            yield f'<text x="{x + 3:.1f}" y="{y + 12:.1f}">{name}</text>'


def _axis_labels(arena_bytes: int, steps: int, top: int) -> Iterator[str]:
    """At each quarter of both axes."""
    unit, unit_name = (1e6, "MB") if arena_bytes >= 1e6 else (1e3, "kB")
    for quarter in range(5):
        offset = arena_bytes * quarter / 4
        y = top + _HEIGHT * (1 - quarter / 4) + 4
        yield f'<text x="{_LEFT - 6}" y="{y}" text-anchor="end">{offset / unit:.2f} {unit_name}</text>'
        step = steps * quarter // 4
        x = _LEFT + step * (_WIDTH / steps)
        yield f'<text x="{x:.1f}" y="{top + _HEIGHT + 16}" text-anchor="middle">{step}</text>'
