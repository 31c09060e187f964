"""Reads a picture in any of its usual forms as upright 8-bit RGB."""

import io
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from graphrt.errors import FileError, InputError
from graphrt.formats.files import read_bytes
from graphrt.tensor import Array

Picture: TypeAlias = str | PathLike[str] | Image.Image | Array


def read_picture(picture: Picture) -> Array:
    """uint8 [height, width, 3]."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    if isinstance(picture, Image.Image):
        return _from_array(_decode(picture, None))
    if not isinstance(picture, str | PathLike):
        raise InputError(f"a picture is a path, a PIL image or an RGB array, not a {type(picture).__name__}")
    return _from_array(_decode(io.BytesIO(read_bytes(Path(picture))), str(picture)))


def _decode(source: Image.Image | io.BytesIO, place: str | None) -> Array:
    try:
        image = ImageOps.exif_transpose(source if isinstance(source, Image.Image) else Image.open(source))
        if image.mode.startswith("I"):  # Pillow's own conversion would cut 16 bits off at 255.
            return np.asarray(np.rint(np.clip(np.asarray(image), 0, 65535) / 257), np.uint8)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(image.convert("RGB"))
    except UnidentifiedImageError:
        raise FileError("not a picture in a format that Pillow reads", place) from None
    except Exception as error:  # Pillow's decoders raise many types.
        raise FileError(f"cannot decode the picture: {error}", place) from None


def _from_array(array: Array) -> Array:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,)) or array.size == 0:
        raise InputError(
            f"the picture is {array.dtype}{list(array.shape)}, expected uint8 [height, width, 3] RGB or [height, width]"
        )
    return np.broadcast_to(np.atleast_3d(array), (*array.shape[:2], 3))
