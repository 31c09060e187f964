"""Finds and exchanges the `Adjustable` attributes of a plan's ops."""

from collections.abc import Mapping

from graphrt.adjustable import Adjustable
from graphrt.op import Op


class NotAdjustable(Exception):
    """The plan has no step with the attribute, as its node was folded or went into a backend's own format."""


def adjustable_keys(op: Op) -> set[str]:
    """Also of the ops inside a fused one."""
    keys = set()
    for name in op.declared():
        value = getattr(op, name)
        if isinstance(value, Adjustable):
            keys.add(value.key)
        elif isinstance(value, Op):
            keys |= adjustable_keys(value)
    return keys


def adjusted(op: Op, values: Mapping[str, float]) -> Op:
    """`values` are by the attributes' keys."""
    changes: dict[str, object] = {}
    for name in op.declared():
        value = getattr(op, name)
        if isinstance(value, Adjustable):
            changes[name] = values.get(value.key, float(value))
        elif isinstance(value, Op):
            changes[name] = adjusted(value, values)
    return op.replace(**changes) if changes else op
