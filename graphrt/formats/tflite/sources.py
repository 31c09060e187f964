"""The tensors that no operator computes: inputs and constants."""

import math

import numpy as np

from graphrt import limits
from graphrt.dims import as_identifier
from graphrt.formats.packing import packed_bytes, unpacked
from graphrt.formats.tflite.document import TensorRecord
from graphrt.formats.tflite.flatbuffer import damaged
from graphrt.formats.tflite.sparse import stored_positions
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import DTYPES, FLOAT, Array, Constant, DType, Input, Tensor, as_dtype, frozen

_NARROW_BITS = {"int4": 4, "uint4": 4, "int2": 2}


def dtype_of(record: TensorRecord) -> DType:
    """Of an input, or of an operator's result."""
    if record.type not in (*DTYPES, "float16"):
        raise NotSupported(f"tensors of the type {record.type}")
    if record.quantization and record.quantization.details_kind:
        raise NotSupported("tensors with a quantisation other than by scale and zero point")
    return as_dtype(record.type)


def graph_input(record: TensorRecord) -> Input:
    """Each size that the signature leaves open is free on its own. The file's shape is the default."""
    stem = as_identifier(record.name)
    shape = [f"{stem}_{axis}" if free < 0 else record.shape[axis] for axis, free in enumerate(record.signature)]
    has_default = min(record.signature, default=0) < 0 <= min(record.shape)
    return Input(record.name, shape, dtype_of(record), default=record.shape if has_default else None)


def is_constant(record: TensorRecord) -> bool:
    """For a tensor that no operator computes. An empty one needs no data, nor does a sparse one of zeros."""
    return bool(record.data.size or 0 in record.shape or record.sparsity or record.is_external)


def constant(record: TensorRecord) -> Constant:
    """Sparse ones become dense, 16-bit floats float32, and integers of under 8 bits bytes."""
    if record.is_external:
        raise NotSupported("constants in another file")
    if record.quantization and record.quantization.details_kind:
        raise NotSupported("weights with a quantisation other than by tensor or axis")
    if min(record.shape, default=0) < 0:
        raise damaged(f"the constant {record.name!r} has the shape {list(record.shape)}")
    dense = Tensor(record.shape, _widened_dtype(record))
    dense.check_size(f"the constant {record.name!r}")
    limits.add_constant(dense.nbytes)
    count = math.prod(record.shape)
    if record.sparsity is None:
        values = _values(record, count)
    else:
        positions = stored_positions(record.sparsity, record.shape)
        values = np.zeros(count, dense.dtype)
        values[positions] = _values(record, len(positions))
    return Constant(frozen(values.reshape(record.shape)), dense.dtype, name=record.name)


def _widened_dtype(record: TensorRecord) -> DType:
    if record.type in _NARROW_BITS:
        return as_dtype("int8" if record.type.startswith("int") else "uint8")
    return FLOAT if record.type == "bfloat16" else dtype_of(record)


def _values(record: TensorRecord, count: int) -> Array:
    if bits := _NARROW_BITS.get(record.type):
        return unpacked(_data(record, packed_bytes(count, bits)), bits, record.type.startswith("int"))[:count]
    if record.type == "bfloat16":  # The upper half of a float32.
        return (_data(record, 2 * count).view("<u2").astype(np.uint32) << 16).view(FLOAT)
    if record.type == "bool":
        return np.asarray(_data(record, count) != 0)
    stored = np.dtype(record.type).newbyteorder("<")
    return _data(record, count * stored.itemsize).view(stored)


def _data(record: TensorRecord, size: int) -> Array:
    """As in LiteRT, a buffer may be longer than its tensor."""
    if record.data.size < size:
        described = f"{record.type}{list(record.shape)}"
        raise damaged(f"the constant {record.name!r} has {record.data.size:,} bytes, and {described} needs {size:,}")
    return record.data[:size]
