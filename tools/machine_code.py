"""Finds the innermost loops in assembly."""

import re


def loops_in(assembly: str) -> list[str]:
    """Each block that jumps back to its own label, up to that jump."""
    blocks = re.findall(r"^(\.?LBB\w+):(.*?)(?=^\.?LBB|\Z)", assembly, re.M | re.S)
    return [body[: end.end()] for label, body in blocks if (end := re.search(rf"[\t ]{label}\n", body))]
