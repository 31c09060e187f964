"""How many of a detector's pictures or tiles run at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from graphrt.backend.registry import DEFAULT, FALLBACK
from graphrt.model import Model
from graphrt.runtime.cores import available_bytes
from graphrt.runtime.sharing import side_by_side

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_BYTES_FOR_A_PICTURE = 192 << 20
"""Enough to decode a camera's photo."""
_HUGE_PICTURES_AT_ONCE = 2
"""Enough for one to be decoded while the other's tiles run."""


class Cores:
    """Its methods are as `map`, for a function that runs the network."""

    def __init__(self, network: Model, *, has_backbone: bool, has_tiles: bool) -> None:
        self._network = network
        self._has_tiles = has_tiles
        # A backbone may not be safe for threads, and other backends keep threads or a device of their own busy.
        backends = {backend.name for backend in network._preference.backends}
        self.are_shared = not has_backbone and backends <= {DEFAULT, FALLBACK}

    def map_pictures(self, function: Callable[[_Item], _Result], pictures: Iterable[_Item]) -> Iterator[_Result]:
        most = min(self._most_at_once(), _HUGE_PICTURES_AT_ONCE) if self._has_tiles else self._most_at_once()
        return side_by_side(function, pictures, self._network.threads, most)

    def map_tiles(self, function: Callable[[_Item], _Result], tiles: Iterable[_Item]) -> Iterator[_Result]:
        return side_by_side(function, tiles, self._network.threads, self._most_at_once())

    def _most_at_once(self) -> int:
        """Each run has an arena of its own, and a container may have many cores but little memory."""
        if not self.are_shared or self._network.threads == 1:
            return 1
        free = available_bytes()
        if free is None:
            return self._network.threads
        return max(1, free // (self._network._largest_arena() + _BYTES_FOR_A_PICTURE))
