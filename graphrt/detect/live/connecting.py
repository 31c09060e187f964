"""Opens a pipe, an address or a camera, and decides whether it runs in real time.

One that does not gives frames, and waits until they are taken. One that does cannot wait, and gives packets, which a
`Feed` must take as they come.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from graphrt.detect.live import contents, series, web
from graphrt.detect.live.incoming import Incoming, open_pipe, stalled
from graphrt.detect.sources import Failure, Frame, Kind, Source
from graphrt.detect.video.reading import import_av, open_video, video_packets
from graphrt.errors import FileError

log = logging.getLogger("graphrt.sources")

_LONGEST_TIMEOUT_SECONDS = 1e6  # Sockets take no infinity.
_DOWNLOAD_SECONDS = 0.5
_MORE_BYTES_THAN_A_CAMERA_SENDS = 16 << 20  # In that time.
_PATIENCE_SECONDS = 1.0
"""For video over HTTP, which comes in bursts and may yet turn out to be a slow download."""
_TAKEN_FOR_A_CAMERA = (
    "%s: nothing says that this is a file, so it is taken for a camera, of which frames may be dropped; "
    "to get every frame of a file, pipe it in with curl"
)


class Packet(NamedTuple):
    data: Any
    """PyAV's packet, or None for the frames that the decoder still holds at the end."""
    decoder: Any
    is_keyframe: bool
    pixel_aspect: Fraction
    arrival: float
    """By `time.monotonic`."""
    patience: float
    """How many seconds it may wait before newer frames are taken in its place."""


class Connector:
    """Its methods end when the source says that it is complete, and raise a FileError at any other end."""

    def __init__(self, source: Source, *, stride: int, timeout: float, closed: threading.Event) -> None:
        self._source = source
        self._place = source.path
        self._stride = stride
        self._timeout = min(timeout, _LONGEST_TIMEOUT_SECONDS)
        self._closed = closed

    def connect(self) -> Generator[Frame | Failure | Packet, None, None]:
        """Packets only, or none."""
        if self._source.kind is Kind.PIPE:
            yield from self._pipe()
        elif self._is_http():
            yield from self._http()
        else:
            yield from self.reconnect()

    def reconnect(self) -> Generator[Packet, None, None]:
        """To a source that is known to run in real time."""
        if self._source.kind is Kind.CAMERA:
            yield from self._camera()
        elif self._is_http():
            with web.request(self._source.target, self._place, self._timeout, self._closed) as answer:
                yield from self._http_packets(answer)
        else:
            yield from self._rtsp()

    def _is_http(self) -> bool:
        return self._source.kind is Kind.ADDRESS and _checked_scheme(self._source).startswith("http")

    def _pipe(self) -> Iterator[Frame | Failure]:
        with open_pipe(self._place, self._timeout, self._closed) as body:
            contents.refuse_what_is_no_video(body, self._place)
            if series.starts_with_a_picture(body):
                yield from series.frames(self._source, body, self._stride)
            elif contents.has_index_at_the_end(body):
                yield from contents.stored_frames(self._source, body, self._stride)
            else:
                with contents.open_body(body, self._place) as container:
                    yield from contents.arriving_frames(self._source, body, container, self._stride)

    def _http(self) -> Iterator[Frame | Failure | Packet]:
        with web.request(self._source.target, self._place, self._timeout, self._closed) as answer:
            body = answer.body
            contents.refuse_what_is_no_video(body, self._place)
            if _is_motion_jpeg(answer):
                yield from self._http_packets(answer)
            elif answer.content_type.startswith("image/"):
                yield contents.whole_picture(self._source, body)
            elif contents.has_index_at_the_end(body) and not series.starts_with_a_picture(body):
                yield from contents.stored_frames(self._source, body, self._stride)
            else:
                yield from self._http_file_or_camera(answer)

    def _http_file_or_camera(self, answer: web.Answer) -> Iterator[Frame | Failure | Packet]:
        body = answer.body
        is_file = answer.is_file or body.arrives_at_once(_DOWNLOAD_SECONDS, _MORE_BYTES_THAN_A_CAMERA_SENDS)
        if series.starts_with_a_picture(body) and (is_file or contents.bare_format(body) is None):
            yield from series.frames(self._source, body, self._stride)
            return
        with contents.open_body(body, self._place, contents.bare_format(body)) as container:
            if is_file or _states_duration(container, body):
                yield from contents.arriving_frames(self._source, body, container, self._stride)
            else:
                log.warning(_TAKEN_FOR_A_CAMERA, self._place)
                yield from self._packets(container, may_end=answer.marks_end, patience=_PATIENCE_SECONDS)

    def _http_packets(self, answer: web.Answer) -> Iterator[Packet]:
        body = answer.body
        if _is_motion_jpeg(answer):
            with contents.open_body(body, self._place, contents.motion_jpeg_format(body)) as container:
                for packet in self._packets(container):
                    # FFmpeg would fill the rest of a JPEG that the connection cut with pixels of an earlier frame.
                    if not body.has_ended or contents.is_whole_jpeg(bytes(packet.data)):
                        yield packet
        else:
            with contents.open_body(body, self._place, contents.bare_format(body)) as container:
                yield from self._packets(container, may_end=answer.marks_end, patience=_PATIENCE_SECONDS)

    def _rtsp(self) -> Iterator[Packet]:
        options = contents.SHORT_PROBE | {
            # Over TCP no packet is lost, and the server's description cannot name another address to listen to.
            "protocol_whitelist": "tcp,tls",
            "rtsp_transport": "tcp",
            "allowed_media_types": "video",
        }
        scheme, _, rest = self._source.target.partition(":")
        address = f"{scheme.lower()}:{rest}"
        latest = time.monotonic()
        try:
            with open_video(address, self._place, options, format="rtsp", timeout=self._timeout) as container:
                for packet in self._packets(container):
                    latest = packet.arrival
                    yield packet
        except FileError:
            if time.monotonic() - latest >= self._timeout:  # FFmpeg would speak of invalid data, or of an exit.
                raise stalled(self._timeout, self._place) from None
            raise

    def _camera(self) -> Iterator[Packet]:
        device = self._source.target
        if not sys.platform.startswith("linux"):
            raise FileError("cameras are opened only on Linux; elsewhere, let FFmpeg pipe the video in", self._place)
        if not os.path.exists(device):
            raise FileError(f"there is no such file, and no camera at {device}", self._place)
        with open_video(device, self._place, contents.SHORT_PROBE, format="v4l2") as container:
            for packet in self._packets(container):
                # It lies in the driver's memory, which is gone once the device is closed.
                copy = import_av().Packet(packet.data.size)
                copy.update(packet.data)
                yield packet._replace(data=copy)

    def _packets(self, container: Any, *, may_end: bool = False, patience: float = 0) -> Iterator[Packet]:
        """From the first key frame on, as those before it cannot be decoded."""
        stream = container.streams.video[0]
        aspect = stream.sample_aspect_ratio or Fraction(1)
        has_started = False
        for packet in video_packets(container):
            if self._closed.is_set():
                return
            has_started = has_started or packet.is_keyframe
            if has_started:
                yield Packet(packet, stream.codec_context, packet.is_keyframe, aspect, time.monotonic(), patience)
        if not has_started:
            raise FileError("the stream ended before its first frame", self._place)
        if not may_end:
            raise FileError("the stream ended", self._place)
        yield Packet(None, stream.codec_context, False, aspect, time.monotonic(), patience)


def _checked_scheme(source: Source) -> str:
    try:
        parts = urlsplit(source.target)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        has_host = False
    scheme = source.target.partition(":")[0].lower()
    if scheme not in ("rtsp", "rtsps", "http", "https"):
        raise FileError("an address must start with rtsp://, rtsps://, http:// or https://", source.path)
    if not has_host:
        message = 'its host or port is not valid; in a password, write "/", "?" and "#" as %2F, %3F and %23'
        raise FileError(message, source.path)
    return scheme


def _is_motion_jpeg(answer: web.Answer) -> bool:
    return answer.content_type.startswith("multipart/")


def _states_duration(container: Any, body: Incoming) -> bool:
    """An MP4 in fragments states only that of its first."""
    return bool(container.duration) and b"mvex" not in body.head
