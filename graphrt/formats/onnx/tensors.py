"""Reads a TensorProto, whose data may be raw, typed, or in another file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from graphrt import limits
from graphrt.errors import FileError, GraphError
from graphrt.formats.onnx.narrow import NARROW_TYPES, NarrowConstant, NarrowType
from graphrt.formats.onnx.schema import DTYPES
from graphrt.formats.packing import packed_bytes, unpacked
from graphrt.tensor import Array, Constant, DType, frozen

_TYPED_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_OTHER_TYPES = {8: "string", 14: "complex64", 15: "complex128", 16: "bfloat16"}
_OTHER_TYPES |= {code: narrow.name for code, narrow in NARROW_TYPES.items()}
_EXTERNAL = 1
_MOST_AXES = 32


class UnsupportedType(GraphError):
    """Unlike damage, it matters only if the tensor is needed."""


def dtype_name(code: int) -> str:
    if code not in DTYPES:
        raise UnsupportedType(f"the element type {_OTHER_TYPES.get(code, code)} is not supported")
    return DTYPES[code]


def read_tensor(proto: Any, folder: Path) -> Constant:
    if proto.data_type in NARROW_TYPES:
        return _read_narrow(proto, folder, NARROW_TYPES[proto.data_type])
    name = dtype_name(proto.data_type)
    dtype = np.dtype(name).newbyteorder("<")
    values = _read_flat(proto, folder, name, dtype, size=math.prod(proto.dims) * dtype.itemsize)
    return Constant(frozen(values.reshape(list(proto.dims))), name, name=proto.name or None)


def _read_narrow(proto: Any, folder: Path, narrow: NarrowType) -> Constant:
    count = math.prod(proto.dims)
    packed = _read_flat(proto, folder, narrow.name, np.dtype("uint8"), size=packed_bytes(count, narrow.bits))
    values = unpacked(packed, narrow.bits, narrow.is_signed)[:count]
    return NarrowConstant(frozen(values.reshape(list(proto.dims))), narrow, name=proto.name or None)


def _read_flat(proto: Any, folder: Path, name: str, dtype: DType, size: int) -> Array:
    """The `size` bytes of a tensor whose type has this `name`."""
    shape = list(proto.dims)
    if proto.data_location == _EXTERNAL:
        data = _read_external(proto, folder, size)
    else:
        data = proto.raw_data if proto.HasField("raw_data") else _read_typed(proto, dtype)
        limits.add_constant(len(data))  # One in a function is read again for each call.
    if len(data) != size or min(shape, default=0) < 0 or len(shape) > _MOST_AXES:
        raise FileError(f"the tensor {proto.name!r} is damaged: it is {name}{shape} but has {len(data)} bytes")
    return np.frombuffer(data, dtype)


def _read_typed(proto: Any, dtype: DType) -> bytes:
    """All dtypes of fewer than 32 bits are stored as int32, a float16 as its bits, and narrow types bytewise."""
    values = np.array(getattr(proto, _TYPED_FIELDS.get(dtype.name, "int32_data")))
    return values.astype("<u2" if dtype == np.float16 else dtype).tobytes()


def _read_external(proto: Any, folder: Path, size: int) -> bytes:
    entries = {entry.key: entry.value for entry in proto.external_data}
    location = entries.get("location", "")
    try:
        path = folder / location
        if not _stays_inside(path, folder):
            raise FileError(f"the tensor {proto.name!r} names {location!r}, which is outside the model's folder")
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size))
        if length != size or not 0 <= offset <= offset + size <= path.stat().st_size:
            raise FileError(f"{path} does not hold the {size} bytes of the tensor {proto.name!r}; is it truncated?")
        if not path.is_file():
            raise ValueError("it is no regular file")
        limits.add_constant(size)
        with path.open("rb") as file:
            file.seek(offset)
            return bytes(file.read(size))
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise FileError(f"cannot read the tensor {proto.name!r} from {location!r}: {cause}") from None


def _stays_inside(path: Path, folder: Path) -> bool:
    """Links are followed, so that one cannot lead out."""
    return path.resolve().is_relative_to(folder.resolve())
