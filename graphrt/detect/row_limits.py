"""Where `max_det` applies. With a class filter or with tiles, the graph must give more rows than are reported."""

from collections.abc import Mapping
from typing import NamedTuple

from graphrt.detect.description import Description

_KEPT_FOR_A_CLASS_FILTER = 10_000
"""The graph's limit counts all classes, so the real one is applied after the filter."""
_KEPT_IN_A_TILE = 300
"""A tile's best rows may be fragments of objects that other tiles show."""


class RowLimits(NamedTuple):
    """None is for no limit."""

    in_graph: object
    """The value of its parameter `max_det`."""
    in_picture: int | None
    """For one that is not cut into tiles."""
    in_tile: int | None
    in_all_tiles: int | None
    """Only the user sets this. The model's own limit is meant for one input."""


def row_limits(
    description: Description, values: Mapping[str, object], max_det: int | None, *, has_filter: bool, has_tiles: bool
) -> RowLimits:
    parameter = description.parameters.get("max_det")
    given = max_det or values.get("max_det")
    chosen = given or (parameter and parameter.default)
    if not (isinstance(chosen, int) and chosen > 0 and (has_filter or has_tiles)):
        return RowLimits(chosen, max_det, max_det, max_det)
    in_tile = max(chosen, _KEPT_IN_A_TILE) if given else chosen
    in_graph = max(chosen, _KEPT_FOR_A_CLASS_FILTER) if has_filter else in_tile
    if not (has_filter or given):
        return RowLimits(in_graph, None, None, None)
    return RowLimits(in_graph, chosen, in_tile, chosen if given else None)
