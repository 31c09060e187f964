"""Finds small objects in a huge picture, by running the detector on *views* of it and merging what they show.

The views are overlapping tiles, the whole picture, and a second look at each object that no tile shows whole.
One detection in one view is a *sighting*. It is a *fragment* if the view's edge cuts it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.tiling.merging import merged, unresolved_boxes
from graphrt.detect.tiling.rows import moved
from graphrt.detect.tiling.sightings import Collector, Sightings
from graphrt.detect.tiling.views import second_looks, tiles
from graphrt.runtime.sharing import side_by_side
from graphrt.tensor import Array


def detect_in_tiles(detect: Callable[[Array], Detections], pixels: Array, tile: int, threads: int) -> Detections:
    height, width = pixels.shape[:2]
    collector = Collector(tile)

    def look_at(views: Array) -> Sightings:
        for view, found in zip(views, side_by_side(partial(_look, detect, pixels), views, threads), strict=True):
            collector.add(view, found)
        return collector.sightings()

    grid = tiles(width, height, tile)
    unresolved = unresolved_boxes(look_at(grid))
    closer = second_looks(unresolved, width, height, tile, most=len(grid))
    return merged(look_at(np.vstack([[0, 0, width, height], closer])))


def _look(detect: Callable[[Array], Detections], pixels: Array, view: Array) -> Detections:
    left, top, right, bottom = view.tolist()
    height, width = pixels.shape[:2]
    return moved(detect(pixels[top:bottom, left:right]), left, top, width, height)
