"""Changes one thing in a file, in a way that suits its format. Most changes leave it readable, and so reach far."""

import re
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

from google.protobuf.message import DecodeError, Message

from graphrt.formats.onnx import schema

NUMBERS = [0, 1, -1, 2, 3, -2, 4, 5, 7, 16, -9, 33, 1000, 2**31, 2**63 - 1, -(2**63), 0.5, 1e-30, 1e30]
_WORDS = [
    *map(str, NUMBERS),
    "9" * 30,
    "nan",
    ".inf",
    "",
    "null",
    "true",
    "[]",
    "[[1]]",
    "{}",
    "{a: 1}",
    '""',
    "é",
    "*a",
    "!!set x",
    "\0",
]
_TOKEN = re.compile(rb"-?[\w.]+|\[[^\[\]]*\]|\{[^{}]*\}")
_BINARY_SUFFIXES = tuple(".bin .caffemodel .jpg .npz .onnx .png .safetensors .tflite .tif .webp .weights".split())


def damaged(name: str, data: bytes, random: Random) -> bytes:
    if name.endswith(".tflite"):
        return _damaged_flatbuffer(data, random)
    if name.endswith(".onnx") and random.random() < 0.9:
        return _damaged_onnx(data, random)
    if not name.endswith(_BINARY_SUFFIXES) and random.random() < 0.9:
        return _damaged_text(data, random)
    return _damaged_bytes(data, random)


def _damaged_text(data: bytes, random: Random) -> bytes:
    data = re.sub(rb"#.*", b"", data)
    tokens = list(_TOKEN.finditer(data)) + list(re.finditer(rb"-?\d+", data)) * 2
    if not tokens:
        return data
    start, stop = random.choice(tokens).span()
    return (
        data[:start]
        + (random.choice(_WORDS).encode() if random.random() < 0.75 else random.choice(tokens)[0])
        + data[stop:]
    )


def _damaged_bytes(data: bytes, random: Random) -> bytes:
    # The structure is at the two ends, and weights in between.
    at = min(int(random.expovariate(1 / 60)), len(data)) * random.choice((1, -1)) % max(1, len(data))
    new, length = random.choice(
        [(bytes([random.choice((0, 1, 2, 3, 7, 127, 255, random.randrange(256)))]), 1)] * 8
        + [(b"", 1), (b"", len(data))]
    )
    return data[:at] + new + data[at + length :]


def _damaged_flatbuffer(data: bytes, random: Random) -> bytes:
    """Its structure is all over it, and mostly in words of four bytes."""
    at = random.randrange(max(1, len(data)))
    if random.random() < 0.05:
        return data[:at]
    if random.random() < 0.4:
        return data[:at] + bytes([random.choice((0, 1, 2, 3, 9, 255, random.randrange(256)))]) + data[at + 1 :]
    at -= at % 4
    word = random.choice((0, 1, 2, 3, 4, 7, 33, 1000, -1, -2, -9, 2**31 - 1, -(2**31), 0x7F800000, 0x7F7FFFFF))
    return data[:at] + word.to_bytes(4, "little", signed=True) + data[at + 4 :]


def _damaged_onnx(data: bytes, random: Random) -> bytes:
    """One field is dropped or gets another value. A list loses or repeats an item, or has one changed."""
    try:
        model = schema.Model.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return data
    fields = list(_fields_in(model))
    if not fields:
        return data
    names = [value for _, _, held in fields for value in _as_list(held) if isinstance(value, str)]
    message, name, held = random.choice(fields)
    if isinstance(held, Message) or random.random() < 0.1:
        message.ClearField(name)
    elif _is_single(held):
        with suppress(ValueError):  # A number may be too large for its field.
            setattr(message, name, _other_value(held, names, random))
    else:
        at = random.randrange(len(held))
        if random.random() < 0.15:
            held.append(held[at])
        elif isinstance(held[at], Message) or random.random() < 0.15:
            del held[at]
        else:
            with suppress(ValueError):
                held[at] = _other_value(held[at], names, random)
    return model.SerializeToString()


def _fields_in(message: Message) -> Iterator[tuple[Message, str, Any]]:
    """Each field that is set, at any depth, with the message that has it."""
    for field, held in message.ListFields():
        yield message, field.name, held
        for value in _as_list(held):
            if isinstance(value, Message):
                yield from _fields_in(value)


def _is_single(held: Any) -> bool:
    return isinstance(held, Message | str | bytes | int | float)


def _as_list(held: Any) -> list[Any]:
    return [held] if _is_single(held) else list(held)


def _other_value(old: Any, names: list[str], random: Random) -> Any:
    if isinstance(old, str):
        return random.choice(["", *names])
    if isinstance(old, bytes):  # A tensor's values, or an attribute's text. The length stays.
        word = random.choice((b"\0", b"\1", b"\7", b"\xff", b"\xff" * 8, b"\0\0\x80\x7f"))
        at = random.randrange(len(old) + 1) // 4 * 4
        return (old[:at] + word + old[at + len(word) :])[: len(old)]
    if isinstance(old, float):
        return random.choice([*NUMBERS, float("nan"), float("inf")])
    return random.choice([number for number in NUMBERS if isinstance(number, int)] + [old - 1, old + 1, 10, 22])
