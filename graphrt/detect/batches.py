"""`Detector.batch`: checks its pictures, and says which one an error is about."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from typing import NamedTuple

import numpy as np
from PIL import Image

from graphrt.detect.detections import Detections
from graphrt.detect.pictures import Picture, as_it_is_now, is_one_picture, lasting, read_picture
from graphrt.errors import Error, InputError
from graphrt.tensor import Array


class Entry(NamedTuple):
    position: int
    picture: Picture
    reading: AbstractContextManager[object]
    """A PIL image decodes its file when it is first read, which two threads must not do at once."""


def entries(pictures: Iterable[Picture]) -> Iterator[Entry]:
    is_one = isinstance(pictures, str | PathLike) or is_one_picture(pictures)
    has_too_many_axes = isinstance(pictures, np.ndarray) and pictures.ndim > 4
    if is_one or has_too_many_axes or not isinstance(pictures, Iterable):
        raise InputError(f"batch takes a list of pictures, not one {type(pictures).__name__}")
    locks: dict[int, AbstractContextManager[object]] = defaultdict(threading.Lock)
    keep = lasting if isinstance(pictures, list | tuple | np.ndarray) else as_it_is_now
    for position, picture in enumerate(pictures):
        with naming(position):
            kept = keep(picture)
        yield Entry(position, kept, locks[id(kept)] if isinstance(kept, Image.Image) else nullcontext())


def detect_entry(detect: Callable[[Picture, Array], Detections], entry: Entry) -> Detections:
    """`detect` takes the picture and its pixels."""
    with naming(entry.position):
        with entry.reading:
            pixels = read_picture(entry.picture)
        return detect(entry.picture, pixels)


@contextmanager
def naming(position: int) -> Iterator[None]:
    """Says in an error which of the caller's pictures it is about."""
    try:
        yield
    except Error as error:
        error.place = f"pictures[{position}]: {error.place}" if error.place else f"pictures[{position}]"
        raise
