"""Reads a picture in any of its usual forms as upright 8-bit RGB."""

import io
import math
import os
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from graphrt import limits
from graphrt.errors import Error, FileError, InputError
from graphrt.formats.files import read_bytes
from graphrt.formats.zoo import locate_sample
from graphrt.tensor import Array

Picture: TypeAlias = str | PathLike[str] | Image.Image | Array

SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm"
    " .tga .tif .tiff .webp".split()
)


def read_picture(picture: Picture) -> Array:
    """uint8 [height, width, 3]."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    if isinstance(picture, Image.Image):
        return _from_array(decode(picture, None))
    if not isinstance(picture, str | PathLike):
        raise InputError(f"a picture is a path, a PIL image or an RGB array, not a {type(picture).__name__}")
    return decode(read_bytes(Path(locate_sample(os.fspath(picture)))), str(picture))


def check_size(width: int, height: int, place: str | None) -> None:
    limits.check("picture_pixels", width * height, "the picture has {} pixels", place, FileError)
    limits.check("picture_side", max(width, height), "the picture has a side of {} pixels", place, FileError)


def decode(source: Image.Image | bytes, place: str | None) -> Array:
    if limits.limit("picture_pixels") > max(
        limits.DEFAULTS["picture_pixels"], 2 * (Image.MAX_IMAGE_PIXELS or math.inf)
    ):
        Image.MAX_IMAGE_PIXELS = limits.limit("picture_pixels")  # Pillow has a limit of its own.
    try:
        image = source if isinstance(source, Image.Image) else Image.open(io.BytesIO(source))
        check_size(*image.size, place)
        if image.format == "EPS":  # Pillow would start Ghostscript on it.
            raise UnidentifiedImageError
        if image.mode == "F":
            raise ValueError("its pixels are floats, of no known range")
        if image is source:
            image = ImageOps.exif_transpose(image)
        else:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Pillow's own conversion would cut 16 bits off at 255.
            image = Image.fromarray(np.rint(np.clip(np.asarray(image), 0, 65535) / 257).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Error:
        raise
    except Image.DecompressionBombError as error:
        raise FileError(
            f"the picture has too many pixels; GRAPHRT_MAX_PICTURE_PIXELS raises the limit. {error}", place
        ) from None
    except UnidentifiedImageError:
        raise FileError("not a picture in a format that Pillow reads", place) from None
    except Exception as error:  # Pillow's decoders raise many types.
        raise FileError(f"cannot decode the picture: {error}", place) from None


def _from_array(array: Array) -> Array:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or array.size == 0:
        raise InputError(
            f"the picture is {array.dtype}{list(array.shape)}, expected uint8 [height, width, 3] RGB, or RGBA, or grey"
        )
    if array.shape[2:] == (4,):
        return decode(Image.fromarray(array), None)
    return array if array.shape[2:] == (3,) else np.atleast_3d(array).repeat(3, axis=2)
