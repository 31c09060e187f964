"""Shows names and tables. Names come from files, and must not steer the terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def table(headers: Sequence[str], rows: Sequence[Sequence[str]], left_columns: int) -> str:
    """Aligned columns, of which no cell is ever shortened."""
    from rich.cells import cell_len

    lines = [list(map(printable, row)) for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines)]

    def padded(at: int, cell: str) -> str:
        gap = " " * (widths[at] - cell_len(cell))
        return cell + gap if at < left_columns else gap + cell

    return "\n".join("  ".join(padded(at, cell) for at, cell in enumerate(line)).rstrip() for line in lines)
