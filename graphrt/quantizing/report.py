"""What `quantize` tells of its work."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from graphrt.errors import Error
from graphrt.text import printable, table

_WIDTH = 100
_MOST_NAMES_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class Quantization:
    """The measured result of `quantize`. Printing it gives the command's report."""

    agreement: float
    """With the float model, on what was held back: from 0 to 1."""
    milliseconds: tuple[float, float]
    """Of one run, before and after."""
    size: tuple[int, int]
    """The bytes of the files, before and after."""
    calibrated_on: int
    checked_on: int
    integer_layers: tuple[str, ...]
    """The names of those that compute in 8 bits."""
    float_layers: Mapping[str, str]
    """Why each of the others does not."""
    failures: tuple[str, ...]
    """What was wrong with each picture or file that was skipped."""
    _integer_share: float = field(repr=False)

    def __str__(self) -> str:
        return "\n".join([self._table(), "", *self._layer_lines()])

    def _table(self) -> str:
        slow, fast = self.milliseconds
        large, small = self.size
        rows = [
            ["agreement", "1.000", f"{self.agreement:.3f}", ""],
            ["time", f"{slow:.2f} ms", f"{fast:.2f} ms", f"{slow / fast:.2f} x the speed"],
            ["size", f"{large:,} bytes", f"{small:,} bytes", f"{small / large:.2f} x the size"],
        ]
        heading = f"Calibrated on {self.calibrated_on}, and checked on {self.checked_on} that were held back."
        return f"{heading}\n\n" + table(["", "float", "8-bit", ""], rows, left_columns=1)

    def _layer_lines(self) -> list[str]:
        count = len(self.integer_layers)
        total = count + len(self.float_layers)
        lines = [f"{count} of {total} layers compute in 8 bits, with {self._integer_share:.0%} of the multiplications."]
        by_reason = defaultdict(list)
        for name, reason in self.float_layers.items():
            by_reason[reason].append(printable(name))
        for reason, names in by_reason.items():
            more = len(names) - _MOST_NAMES_SHOWN
            listed = ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
            lines.append(f"{len(names)} in float ({reason}):")
            lines += textwrap.wrap(listed, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_long_words=False)
        return lines


class AgreementError(Error):
    """`quantize` could not reach the agreement that was asked for, and wrote nothing."""
