"""Reads a picture in any of its usual forms as upright 8-bit RGB."""

import inspect
import io
import logging
import os
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError

from graphrt import limits
from graphrt.detect import depths, orientation
from graphrt.detect.addresses import is_address, without_secrets
from graphrt.errors import Error, FileError, InputError
from graphrt.extras import require
from graphrt.formats.files import read_bytes
from graphrt.formats.zoo import locate_sample
from graphrt.tensor import Array

log = logging.getLogger("graphrt.pictures")

Picture: TypeAlias = str | PathLike[str] | Image.Image | Array | bytes | bytearray | memoryview | IO[bytes]

SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm"
    " .tga .tif .tiff .webp".split()
)

_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_OPEN_AS_TEXT = "the file is open as text; open it with the mode 'rb'"
_BYTES_READ_AT_ONCE = 1 << 20
_PIXELS_COPIED_AT_ONCE = 1 << 22


def read_picture(picture: Picture) -> Array:
    """uint8 [height, width, 3]."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    if isinstance(picture, Image.Image):
        return _from_array(decode(picture, None))
    if isinstance(picture, str) and is_address(picture):
        raise FileError("cannot read it: only `stream` opens an address", without_secrets(picture))
    if isinstance(picture, str | PathLike):
        path = Path(locate_sample(os.fspath(picture)))
        return decode(read_bytes(path), str(picture))
    return decode(_file_bytes(picture), None)


def is_one_picture(given: object) -> bool:
    """In memory or as an open file. Most such are iterable too, but their rows, bytes or lines are no pictures."""
    if isinstance(given, np.ndarray):
        return given.ndim < 4
    return isinstance(given, Image.Image | bytes | bytearray | memoryview) or hasattr(given, "read")


def lasting(picture: Picture) -> Picture:
    """In a form that can be read again later. A file may be closed by then, and a buffer reused."""
    return picture if isinstance(picture, np.ndarray | Image.Image | str | PathLike) else _file_bytes(picture)


def as_it_is_now(picture: Picture) -> Picture:
    """For one from an iterator, which may refill its array, turn a page or close its file before the picture is run."""
    if isinstance(picture, np.ndarray):
        return picture.copy()
    return read_picture(picture) if isinstance(picture, Image.Image) else lasting(picture)


def _file_bytes(file: object) -> bytes:
    if isinstance(file, bytes | bytearray | memoryview):
        data = bytes(file)
        limits.check("file_bytes", len(data), "the picture's data has {} bytes", None, FileError)
        if not data:
            raise FileError("the picture's data is empty")
        return data
    if not hasattr(file, "read"):
        raise InputError(
            "a picture is a path, a PIL image, an RGB array, a file's bytes or a binary file object, "
            f"not a {type(file).__name__}"
        )
    if inspect.iscoroutinefunction(file.read):
        raise InputError(f"a {type(file).__name__} is read asynchronously; pass the bytes from `await file.read()`")
    return _read_to_end(file)


def _read_to_end(file: Any) -> bytes:
    name = file.name if isinstance(getattr(file, "name", None), str) else None
    data = io.BytesIO()
    try:
        while chunk := file.read(_BYTES_READ_AT_ONCE):
            if isinstance(chunk, str):
                raise InputError(_OPEN_AS_TEXT, name)
            data.write(chunk)
            limits.check("file_bytes", data.tell(), "the file has at least {} bytes", name, FileError)
    except UnicodeError:
        raise InputError(_OPEN_AS_TEXT, name) from None
    except (OSError, TypeError, ValueError) as error:
        raise FileError(f"cannot read the picture's file: {error}", name) from None
    if not data.tell():
        raise FileError("the picture's file is empty, or is at its end and needs a seek(0)", name)
    return data.getvalue()


def check_size(width: int, height: int, place: str | None) -> None:
    limits.check("picture_pixels", width * height, "the picture has {} pixels", place, FileError)
    limits.check("picture_side", max(width, height), "the picture has a side of {} pixels", place, FileError)


def decode(source: Image.Image | bytes, place: str | None) -> Array:
    """An image, or a picture file's bytes, as uint8 [height, width, 3]. Errors name `place`."""
    _raise_pillows_limit()
    try:
        if isinstance(source, Image.Image):
            return _upright_rgb(source, place)
        image = _open(source)
        if image.format == "TIFF":
            orientation.forget_further_tables(image)
        pixels = _upright_rgb(image, place)
        _warn_of_further_pages(image, place)
        return pixels
    except Error as error:
        raise error.at(place) from None
    except Image.DecompressionBombError as error:
        raise FileError(
            f"the picture has too many pixels; GRAPHRT_MAX_PICTURE_PIXELS raises the limit. {error}", place
        ) from None
    except UnidentifiedImageError:
        raise FileError("not a picture in a format that Pillow reads", place) from None
    except Exception as error:  # Pillow's decoders raise many types.
        raise FileError(f"cannot decode the picture: {error}", place) from None


def _raise_pillows_limit() -> None:
    """Pillow refuses twice its MAX_IMAGE_PIXELS. That setting is the whole process's, so it moves only on request."""
    ours = limits.limit("picture_pixels")
    was_raised = ours > limits.DEFAULTS["picture_pixels"]
    if was_raised and Image.MAX_IMAGE_PIXELS and ours > 2 * Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = ours


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data))
    except Image.DecompressionBombError:
        raise
    except Exception:
        if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS:
            return _open_heic(data)
        without_exif, exif = orientation.split_off_exif(data)
        if without_exif == data:
            raise
    image = Image.open(io.BytesIO(without_exif))
    if exif:
        image.info["exif"] = exif
    return image


def _open_heic(data: bytes) -> Image.Image:
    try:
        pillow_heif = require("pillow_heif", "heic", "a HEIC picture")
    except Error as error:  # As a fault of this file, it lets a job go on to the others.
        raise FileError(error.message) from None
    image: Image.Image = pillow_heif.HeifImageFile(io.BytesIO(data))
    return image


def _upright_rgb(image: Image.Image, place: str | None) -> Array:
    check_size(image.width, image.height, place)
    if image.format == "EPS":  # Pillow would start Ghostscript on it.
        raise UnidentifiedImageError
    if depths.is_deep_colour(image):
        depths.check_deep_colour(image, place)
    image.load()  # A PNG's EXIF block may follow its pixels, and a TIFF turns itself upright here.
    turn = orientation.turn_to_upright(image, place)
    if depths.is_deep_grey(image):
        image = depths.grey_to_8_bits(image, place)
    if image.mode == "La":  # Pillow converts premultiplied grey to nothing else.
        image = image.convert("LA")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if turn is not None:
        image = image.transpose(turn)
    return _as_array(image)


def _as_array(image: Image.Image) -> Array:
    """A large one goes in bands, since Pillow holds two further copies of whatever it hands over."""
    rows = max(1, _PIXELS_COPIED_AT_ONCE // max(1, image.width))
    if image.height <= rows:
        return np.asarray(image)
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = np.asarray(band)
    return pixels


def _warn_of_further_pages(image: Image.Image, place: str | None) -> None:
    if image.format == "MPO":  # A camera's JPEG, whose further pictures are previews and depth maps.
        return
    try:
        has_more = getattr(image, "is_animated", False)
    except Exception:  # A GIF looks ahead to tell, and what follows may be damaged.
        has_more = True
    if has_more:
        log.warning("%s: it has several pages or frames, of which only the first is read", place or "the picture")


def _from_array(array: Array) -> Array:
    channels = array.shape[2:]
    if array.dtype != np.uint8 or array.ndim < 2 or channels not in ((), (1,), (3,), (4,)) or array.size == 0:
        raise InputError(
            f"the picture is {array.dtype}{list(array.shape)}, expected uint8 [height, width, 3] RGB, or RGBA, or grey"
        )
    if channels == (3,):
        return array
    if channels == (4,):
        return decode(Image.fromarray(array), None)
    return np.atleast_3d(array).repeat(3, axis=2)
