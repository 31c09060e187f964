"""Tells an address from a file's name, and hides what may be secret in it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_HIDDEN = "***"
_SECRET_NAME = r"(?:pass|pwd|token|key|secret|auth)[a-z]*"
_SECRET_IN_A_PATH = re.compile(rf"({_SECRET_NAME}=)[^&]*", re.IGNORECASE)  # Some cameras take a password so.
_LOGIN = re.compile(r"(?<![^/\s=])[^/:\s=]*:(?![/\\])\S*@")


def is_address(name: str) -> bool:
    return _SCHEME.match(name) is not None


def without_secrets(address: str) -> str:
    """rtsp://me:pw@host/live?channel=2&sig=abc becomes rtsp://***@host/live?channel=2&sig=***."""
    scheme, _, rest = address.partition("://")
    # A password may hold an "@", a "/" or a "?" that its owner did not escape, so the last "@" counts.
    login, at_sign, after_login = rest.rpartition("@")
    if at_sign and (":" in login or not re.search("[/?#]", login)):
        if "?" in login:  # What follows may as well be the rest of a query.
            return f"{scheme}://{_HIDDEN}"
        rest = f"{_HIDDEN}@{after_login}"
    location, question_mark, query = rest.partition("#")[0].partition("?")
    location = _SECRET_IN_A_PATH.sub(rf"\1{_HIDDEN}", location)
    if question_mark:
        query = "&".join(map(_shown_field, query.split("&")))
    return f"{scheme}://{location}{question_mark}{query}"


def without_secrets_of(arguments: Iterable[str], message: str) -> str:
    """An address may have been mistyped or given in the wrong place, and so taken for a path or a number."""
    for argument in arguments:
        if is_address(argument) and without_secrets(argument) != argument:
            message = message.replace(argument, without_secrets(argument))
            message = message.replace(str(Path(argument)), without_secrets(argument))
        elif (login := _LOGIN.search(argument)) and not os.path.lexists(argument):
            message = message.replace(login[0], f"{_HIDDEN}@")
    return message


def _shown_field(field: str) -> str:
    """Any field of a query may be a token, except a small number such as a camera's channel."""
    name, _, value = field.partition("=")
    if re.fullmatch("[0-9]{1,2}", value) and not re.search(_SECRET_NAME, name, re.IGNORECASE):
        return field
    return f"{name}={_HIDDEN}" if value.strip("=") else _HIDDEN
