"""Cuts picture files in a row apart, whatever their formats, so that each gives the same pixels as its file."""

import itertools
import logging
import re
from collections.abc import Callable, Iterator

from graphrt import limits
from graphrt.detect.live.incoming import Incoming
from graphrt.detect.live.previews import without_previews
from graphrt.detect.sources import Frame, Source
from graphrt.detect.video.reading import USUAL_RATE, Playback
from graphrt.errors import FileError

log = logging.getLogger("graphrt.sources")

_SIGNATURE_BYTES = 18
_PADDING = b"\0\xff \t\r\n"
_NO_PADDING = re.compile(b"[^%b]" % _PADDING)
_SURE_START = re.compile(  # Long enough not to be met by chance among other data.
    rb"\xff\xd8\xff([\xe0-\xef]..[A-Za-z]{3}|[\xdb\xfe][\0\x01])|\x89PNG\r\n|RIFF....WEBP|....ftyp(avif|heic)",
    re.DOTALL,
)
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # The others occur inside a scan.
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_FURTHER_HEIF_BOX = re.compile(rb"(?!ftyp)[a-z]{4}")
_PNM_HEADER = re.compile(rb"P([56])" + 3 * rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" + rb"\s")
_LONGEST_PNM_HEADER = 4096


def starts_with_a_picture(body: Incoming) -> bool:
    return _length_function(body) is not None


def frames(source: Source, body: Incoming, stride: int) -> Iterator[Frame]:
    """A picture on its own is no frame of a video, so the first waits until it is known whether another follows."""
    pictures = without_previews(_picture_files(body))
    first = next(pictures)
    try:
        second = next(pictures, None)
    except FileError:
        yield Frame(source, first)
        raise
    if second is None:
        yield Frame(source, first)
        return
    for number, data in enumerate(itertools.chain([first, second], pictures)):
        if number % stride == 0:
            yield Frame(source, data, number, Playback(float(number / USUAL_RATE), USUAL_RATE / stride))


def _picture_files(body: Incoming) -> Iterator[bytes]:
    while body.peek(1):
        length_of = _length_function(body)
        if length_of is not None:
            length = length_of(body)
            if not _peek(body, 1, length - 1):
                body.raise_if_failed()  # That is the cause, and not what a decoder would make of the part that came.
            yield body.read(length)
        elif body.peek(1) in _PADDING:
            _skip_padding(body)
        else:
            _skip_other_data(body)
    body.raise_if_failed()


def _length_function(body: Incoming) -> Callable[[Incoming], int] | None:
    start = body.peek(_SIGNATURE_BYTES)
    return next((function for signature, function in _LENGTHS.items() if re.match(signature, start, re.DOTALL)), None)


def _skip_padding(body: Incoming) -> None:
    """Some of it. A signature may start with such bytes too, so the last few go one by one."""
    end = body.search(_NO_PADDING)
    body.read(max(1, (body.unread_count if end is None else end) - _SIGNATURE_BYTES))


def _skip_other_data(body: Incoming) -> None:
    """Up to the next picture. A phone may append a short video to a photo, so this is no error."""
    start = body.position
    while (count := body.search(_SURE_START)) is None and not body.has_ended:
        body.read(max(0, body.unread_count - _SIGNATURE_BYTES))  # The rest may be a signature's start.
        body.peek(body.unread_count + 1)
    body.read(body.unread_count if count is None else count)
    message = "%s: skipped bytes %d to %d, which are not known as a picture"
    log.warning(message, body.place, start, body.position)


def _peek(body: Incoming, count: int, start: int = 0) -> bytes:
    limits.check("file_bytes", start + count, "a picture in it has at least {} bytes", body.place, FileError)
    return body.peek(count, start)


# Each function below gives the length of the picture that the unread bytes start with. For a damaged one it gives
# what it has got to, and leaves the complaint to the decoder.


def _jpeg(body: Incoming) -> int:
    position = len(_JPEG_START)
    while True:
        found = body.search(_JPEG_MARKER, position)
        if found is None:
            if body.has_ended:
                return body.unread_count + 1
            position = max(position, body.unread_count - 1)
            _peek(body, 1, body.unread_count)
            continue
        marker = body.peek(2, found)
        if marker == _JPEG_END:
            return found + 2
        if marker == _JPEG_START:  # It is cut short, and this is the next.
            return found
        position = found + 2 + int.from_bytes(_peek(body, 2, found + 2))


def _png(body: Incoming) -> int:
    position = 8
    while True:
        header = _peek(body, 8, position)
        if not header[4:].isalpha():
            return position + len(header) if len(header) < 8 else position
        position += len(header) + int.from_bytes(header[:4]) + 4  # A checksum ends each chunk.
        if header[4:] == b"IEND":
            return position


def _pnm(body: Incoming) -> int:
    for count in range(_SIGNATURE_BYTES, _LONGEST_PNM_HEADER):
        if header := _PNM_HEADER.match(body.peek(count)):
            kind, width, height, brightest = map(int, header.groups())
            channels = 3 if kind == 6 else 1
            return header.end() + width * height * channels * (2 if brightest > 255 else 1)
    return _all_the_rest(body)


def _bmp(body: Incoming) -> int:
    length = int.from_bytes(body.peek(4, 2), "little")
    pixels_start = int.from_bytes(body.peek(4, 10), "little")
    return length if length > pixels_start else _all_the_rest(body)  # Some writers leave it out.


def _webp(body: Incoming) -> int:
    return 8 + int.from_bytes(body.peek(4, 4), "little")


def _heif(body: Incoming) -> int:
    position = 0
    while position == 0 or _FURTHER_HEIF_BOX.match(_peek(body, 4, position + 4)):
        length = int.from_bytes(body.peek(4, position))
        if length == 1:
            length = int.from_bytes(body.peek(8, position + 8))
        if length < 8:  # 0 means "up to the end of the file".
            return _all_the_rest(body)
        position += length
    return position


def _all_the_rest(body: Incoming) -> int:
    message = "%s: the picture at byte %d does not state its length, so any pictures after it are not read"
    log.warning(message, body.place, body.position)
    while _peek(body, 1, body.unread_count):
        pass
    body.raise_if_failed()
    return body.unread_count


_LENGTHS: dict[bytes, Callable[[Incoming], int]] = {  # By how a file starts.
    rb"\xff\xd8\xff": _jpeg,
    rb"\x89PNG": _png,
    rb"P[56]\s": _pnm,
    rb"BM.{13}\0\0\0": _bmp,
    rb"RIFF....WEBP": _webp,
    rb"....ftyp(avif|hei[cxms]|mif1)": _heif,
    # GIF, TIFF, JPEG 2000, and the rarer kinds of PNM.
    rb"GIF8|II[*+]\0|MM\0[*+]|\0\0\0\x0cjP  |\xff\x4f\xff\x51|P[1-4]\s": _all_the_rest,
}
