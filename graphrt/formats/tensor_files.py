"""Files of arrays: .safetensors, .npz and .npy. None is ever unpickled."""

import io
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from graphrt import limits
from graphrt.errors import Error, FileError
from graphrt.formats.files import read_bytes, replacing
from graphrt.tensor import Array, frozen

SUFFIXES = (".safetensors", ".npz")
_MARK = {"producer": "graphrt"}


def read_tensors(path: Path) -> dict[str, Array]:
    """The named arrays of a file; that of an .npy file is called after the file."""
    suffix = path.suffix.lower()
    if suffix not in (*SUFFIXES, ".npy"):
        raise FileError(f"expected a {' or '.join(SUFFIXES)} file", str(path))
    data = read_bytes(path)
    try:
        if suffix == ".safetensors":
            from safetensors.numpy import load

            arrays = load(data)
        elif not data.startswith((b"PK", b"\x93NUMPY")):
            raise ValueError("it starts like neither a zip archive nor a NumPy array")
        else:
            if data.startswith(b"PK"):
                unpacked = sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist())
                limits.check("file_bytes", unpacked, "unpacked it has {} bytes", str(path), FileError)
            loaded = np.load(io.BytesIO(data), allow_pickle=False)
            arrays = {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        return {name: frozen(array) for name, array in arrays.items()}
    except Error:
        raise
    except Exception as error:  # Damage surfaces as whatever zipfile, zlib, NumPy or safetensors raise.
        raise FileError(f"not a readable {suffix} file: {error}", str(path)) from None


def is_marked(path: Path) -> bool:
    """Whether it is a .safetensors file that `write_tensors` marked."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return bool(file.metadata() == _MARK)
    except (SafetensorError, OSError):
        return False


def write_tensors(path: Path, arrays: Mapping[str, Array], *, marked: bool = False) -> None:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise FileError(f"expected a name that ends in {' or '.join(SUFFIXES)}", str(path))
    with replacing(path) as temporary:
        if suffix == ".safetensors":
            from safetensors.numpy import save

            temporary.write_bytes(save(dict(arrays), _MARK if marked else None))
            return
        # np.savez takes names as keyword arguments, so it cannot save a tensor called "file".
        with ZipFile(temporary, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
