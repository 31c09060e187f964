"""The attributes that convolution and pooling share."""

from typing import Literal, NamedTuple

from graphrt.errors import GraphError
from graphrt.formats.openvino.attributes import Attributes
from graphrt.formats.unsupported import NotSupported


class Window(NamedTuple):
    """Each list has a value for every spatial axis."""

    strides: list[int]
    dilations: list[int]
    pads_begin: list[int]
    pads_end: list[int]
    auto_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER"]

    @property
    def pads(self) -> list[int]:
        return self.pads_begin + self.pads_end


def read_window(attributes: Attributes) -> Window:
    strides = attributes.ints("strides")
    rank = len(strides)
    dilations = _per_axis(attributes, "dilations", [1] * rank)
    mode = attributes.choice("auto_pad", "explicit", "notset", "valid", "same_upper", "same_lower")
    no_pads = [0] * rank
    if mode in ("explicit", "notset"):
        pads_begin = _per_axis(attributes, "pads_begin", no_pads)
        pads_end = _per_axis(attributes, "pads_end", no_pads)
        if min(pads_begin + pads_end, default=0) < 0:
            raise NotSupported("attribute 'pads_begin' or 'pads_end' below 0")
        return Window(strides, dilations, pads_begin, pads_end, "NOTSET")
    # Files hold the pads that `auto_pad` gave for some input size. OpenVINO computes them anew.
    attributes.ignore("pads_begin", "pads_end")
    if mode == "valid":
        return Window(strides, dilations, no_pads, no_pads, "NOTSET")
    return Window(strides, dilations, no_pads, no_pads, "SAME_UPPER" if mode == "same_upper" else "SAME_LOWER")


def _per_axis(attributes: Attributes, key: str, default: list[int]) -> list[int]:
    values = attributes.ints(key, []) or default
    if len(values) != len(default):
        raise GraphError(f"attribute {key!r} is {values}, expected {len(default)} values, as in 'strides'")
    return values
