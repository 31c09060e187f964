"""Asks an HTTP server for a source.

FFmpeg's own client would not say what kind of answer it got, nor check a certificate. And it needs leave to open
addresses, which a playlist could then use.
"""

import http.client
import string
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from graphrt.detect.live.incoming import CHUNK_BYTES, Incoming, stalled
from graphrt.errors import FileError

_ENDLESS_LENGTHS = (2**31 - 1, 2**32 - 1, 2**63 - 1)  # What servers state for a stream, to please old players.


class Answer(NamedTuple):
    body: Incoming
    content_type: str
    is_file: bool
    """Whether the headers say so."""
    marks_end: bool
    """Whether the body's end can be told from a lost connection."""


@contextmanager
def request(address: str, place: str, timeout: float, closed: threading.Event) -> Iterator[Answer]:
    """Errors name `place`, and never hold the address. Once `closed` is set, the body ends."""
    parts = urlsplit(address)
    host = parts.netloc.rpartition("@")[2]
    path = quote(parts.path, string.punctuation)
    query = quote(parts.query, string.punctuation)
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.username is not None:  # For this host alone, wherever it redirects.
        passwords.add_password(
            None, f"{parts.scheme}://{host}/", unquote(parts.username), unquote(parts.password or "")
        )
    try:
        response = _opener(passwords).open(parts._replace(netloc=host, path=path, query=query).geturl(), None, timeout)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _explained(error, "cannot connect", timeout).at(place) from None
    with response:
        marks_end = response.length is not None or response.chunked
        body = Incoming(lambda: b"" if closed.is_set() else _receive(response, timeout), place)
        yield Answer(body, response.headers.get_content_type(), _is_file(response), marks_end)


def _is_file(response: http.client.HTTPResponse) -> bool:
    """A proxy may leave out the length, but keeps what names a file or its version, or offers parts of it."""
    if response.length is not None:
        return response.length not in _ENDLESS_LENGTHS
    headers = response.headers
    has_ranges = headers.get("Accept-Ranges", "").lower() == "bytes"
    return "ETag" in headers or has_ranges or headers.get_content_disposition() == "attachment"


def _opener(passwords: urllib.request.HTTPPasswordMgr) -> urllib.request.OpenerDirector:
    """Unlike urllib's usual one, it follows no redirection to FTP."""
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler(),
        urllib.request.HTTPHandler(),
        urllib.request.HTTPSHandler(),
        urllib.request.UnknownHandler(),
        urllib.request.HTTPRedirectHandler(),
        urllib.request.HTTPDigestAuthHandler(passwords),
        urllib.request.HTTPBasicAuthHandler(passwords),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    return opener


def _receive(response: http.client.HTTPResponse, timeout: float) -> bytes:
    try:
        data = response.read1(CHUNK_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _explained(error, "the connection broke", timeout) from None
    if not data and response.length:
        raise FileError(f"the download is cut short: {response.length:,} bytes did not come")
    return data


def _explained(error: BaseException, what: str, timeout: float) -> FileError:
    """An error's own text may quote the address, or a server's echo of it, so only the system's words are used."""
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return FileError(f"the server answered {error.code} {http.client.responses.get(error.code, '')}".strip())
    if isinstance(error, urllib.error.URLError) and isinstance(error.reason, BaseException):
        error = error.reason
    if isinstance(error, TimeoutError):
        return stalled(timeout)
    if isinstance(error, http.client.IncompleteRead):
        return FileError("the download is cut short")
    return FileError(f"{what}: {getattr(error, 'strerror', None) or type(error).__name__}")
