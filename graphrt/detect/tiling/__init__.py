"""Finds small objects in a huge picture, by running the detector on *views* of it and merging what they show.

The views are overlapping tiles, the whole picture, and a second look at each object that no tile shows whole.
One detection in one view is a *sighting*. It is a *fragment* if the view's edge cuts it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.tiling.merging import merged, unresolved_boxes
from graphrt.detect.tiling.rows import moved
from graphrt.detect.tiling.sightings import Collector
from graphrt.detect.tiling.views import second_looks, tiles
from graphrt.tensor import Array

_Detect: TypeAlias = Callable[[Array], Detections]
_Map: TypeAlias = Callable[[_Detect, Array], Iterator[Detections]]


def detect_in_tiles(detect: _Detect, pixels: Array, tile: int, map_views: _Map = map) -> Detections:
    height, width = pixels.shape[:2]
    look = partial(_look, detect, pixels)
    whole = np.array([[0, 0, width, height]])
    grid = tiles(width, height, tile)
    # The whole picture takes longest, so it starts first. But it has no say in which objects get a second look.
    in_whole, *in_tiles = map_views(look, np.vstack([whole, grid]))
    collector = Collector(tile)
    unresolved = unresolved_boxes(collector.add(grid, in_tiles))
    closer = second_looks(unresolved, width, height, tile, most=len(grid))
    return merged(collector.add(np.vstack([whole, closer]), [in_whole, *map_views(look, closer)]))


def _look(detect: _Detect, pixels: Array, view: Array) -> Detections:
    left, top, right, bottom = view.tolist()
    height, width = pixels.shape[:2]
    return moved(detect(pixels[top:bottom, left:right]), left, top, width, height)
