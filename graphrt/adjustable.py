"""An attribute's value that one run may exchange for another, as a service does with a threshold."""

from typing import Self


class Adjustable(float):
    """A float that can be found again by its `key` after passes have copied it into their own ops.

    It equals no plain number, so an op never drops it for being the default. A pass must not compute with it.
    """

    key: str

    @classmethod
    def named(cls, key: str, value: float) -> Self:
        adjustable = cls(value)
        adjustable.key = key
        return adjustable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Adjustable) and self.key == other.key and float(self) == float(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.key, float(self)))
