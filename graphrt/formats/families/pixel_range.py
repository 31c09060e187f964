"""Chooses how pixels are normalised, from what a file says, its input's grid and its family's custom."""

import math
from typing import NamedTuple

import numpy as np

from graphrt.errors import FileError
from graphrt.formats.edge_grids import Grid
from graphrt.formats.families.sections import IMAGENET_DEVIATION, IMAGENET_MEAN, Sections
from graphrt.formats.network import Network

_WHITE = 255
_MOST_CUT_OFF = 0.2
"""The part of the pixels' range that may lie beyond a grid, as when its calibration pictures had no white."""
_LEAST_USED = 0.25
"""The part of a grid that the pixels must reach."""
_CLOSE = 0.1


class Normalisation(NamedTuple):
    """`(pixels - mean) / deviation`, each with one value or one for each channel."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def attributes(self) -> Sections:
        """PreparePicture's."""
        scale = {"scale": [1 / value for value in self.deviation]}
        return {"mean": list(self.mean), **scale} if any(self.mean) else scale

    def ends(self) -> tuple[float, float]:
        """What black and white become."""
        black = -np.array(self.mean) / self.deviation
        white = (_WHITE - np.array(self.mean)) / self.deviation
        return float(np.minimum(black, white).min()), float(np.maximum(black, white).max())

    def suits(self, grid: Grid) -> bool:
        """Whether a picture is still a picture when it has been quantised."""
        black, white = self.ends()
        least, greatest = grid.ends()
        shared = min(white, greatest) - max(black, least)
        return shared >= (1 - _MOST_CUT_OFF) * (white - black) and shared >= _LEAST_USED * (greatest - least)


ZERO_TO_ONE = Normalisation((0.0,), (255.0,))
AROUND_ZERO = Normalisation((127.5,), (127.5,))
_IMAGENET = Normalisation(tuple(_WHITE * x for x in IMAGENET_MEAN), tuple(_WHITE * x for x in IMAGENET_DEVIATION))


def stated(network: Network) -> Normalisation | None:
    """As the file's metadata has it."""
    if "input_mean" not in network.metadata:
        return None
    mean = network.literal("input_mean")
    deviation = network.literal("input_std")
    if not (_are_per_channel(mean) and _are_per_channel(deviation) and all(deviation)):
        said = f"the mean {network.metadata['input_mean']:.60} and the std {network.metadata.get('input_std', ''):.60}"
        raise FileError(f"its metadata has {said}, expected 1 or 3 numbers each, and no std of 0", str(network.path))
    return Normalisation(tuple(mean), tuple(deviation))


def calibrated_for(grid: Grid) -> Normalisation:
    """What an input on this grid must have been given: black at one end of it, and white at the other."""
    least, greatest = grid.ends()
    if np.allclose(_IMAGENET.ends(), (least, greatest), atol=_CLOSE):
        return _IMAGENET  # Its channels differ, which one grid cannot show.
    step = (greatest - least) / _WHITE
    return Normalisation((-least / step,), (1 / step,))


def _are_per_channel(values: object) -> bool:
    if not isinstance(values, list) or len(values) not in (1, 3):
        return False
    return all(isinstance(value, float) and math.isfinite(value) for value in values)
