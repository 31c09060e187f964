"""The layers that read no other: the network's inputs, and constants from the .bin file."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphrt import limits
from graphrt.dims import as_identifier
from graphrt.errors import FileError
from graphrt.formats.calls import Build
from graphrt.formats.openvino.attributes import Attributes
from graphrt.formats.packing import packed_bytes, unpacked
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import Constant, Input, frozen

_FOUR_BIT_TYPES = {"i4": "int8", "u4": "uint8"}
"""With the dtypes that hold them."""


class Binary(NamedTuple):
    path: Path
    content: bytes


def constant(binary: Binary, attributes: Attributes) -> Build:
    is_packed = attributes.unread.get("element_type") in _FOUR_BIT_TYPES
    name = _FOUR_BIT_TYPES[attributes.text("element_type")] if is_packed else attributes.dtype("element_type")
    dtype = np.dtype(name).newbyteorder("<")
    shape = attributes.ints("shape", [])
    offset = attributes.integer("offset")
    size = attributes.integer("size")
    count = math.prod(shape)
    needed = packed_bytes(count, bits=4) if is_packed else count * dtype.itemsize
    if size == 0:  # A file with no other constants has no .bin to speak of.
        offset = 0
    if min([offset, *shape]) < 0 or offset + size > len(binary.content) or size < needed:
        raise FileError(
            f"{binary.path} does not hold {dtype}{shape} at byte {offset}; is it truncated, or another model's?"
        )
    limits.add_constant(size)
    if is_packed:
        packed = np.frombuffer(binary.content, np.uint8, needed, offset)
        values = unpacked(packed, bits=4, is_signed=dtype.kind == "i")[:count]
    else:
        values = np.frombuffer(binary.content, dtype, count, offset)
    return lambda: Constant(frozen(values.reshape(shape)), dtype)


def parameter(attributes: Attributes) -> Build:
    name = attributes.layer_name or "input"
    text = attributes.text("shape", "").replace(" ", "")
    if text == "...":
        raise NotSupported("an input of unknown rank")
    sizes = [size for size in text.split(",") if size]
    # A size that is chosen later is written as "?", "-1" or a range such as "1..8".
    shape = [int(size) if size.isdecimal() else f"{as_identifier(name)}_{axis}" for axis, size in enumerate(sizes)]
    tensor = Input(name, shape, attributes.dtype("element_type"))
    return lambda: tensor
