"""Things to paste into a picture: printed codes, and text and patterns that could be mistaken for them.

A patch is uint8 [height, width, 3]: its grey value, its opacity, and 255 where the code is, without its quiet zone.
"""

import functools
import string
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import zxingcpp
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

QR, LINEAR = 1, 2
_DIGITS = {"EAN13": 12, "UPCA": 11, "EAN8": 7, "ITF": 14}
_LINEAR_FORMATS = ["EAN13"] * 4 + ["UPCA"] * 3 + ["Code128"] * 2 + ["EAN8", "ITF", "Code39", "Code93"]
_LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 18 + ".,-/")


def _word(rng: Generator, length: int, letters: str | list[str]) -> str:
    return "".join(rng.choice(list(letters), length))


@functools.cache
def _lines() -> list[np.ndarray]:
    """Lines of text as ink from 0 to 255; the first hundred are digits."""
    rng, folder = np.random.default_rng(0), Path(matplotlib.get_data_path()) / "fonts/ttf"
    patterns = "DejaVuS*[!y].ttf", "STIXGeneral*.ttf", "cm[rbt]*10.ttf", "cmss10.ttf"
    files = sorted(file for pattern in patterns for file in folder.glob(pattern))
    fonts, lines = [ImageFont.truetype(file, 26) for file in files], []
    for index in range(700):
        text = _word(rng, 90, string.digits if index < 100 else _LETTERS)
        line = Image.new("L", (900, 32))
        ImageDraw.Draw(line).text((0, 0), text.upper() if index % 4 == 0 else text, 255, rng.choice(fonts))
        lines.append(np.asarray(line))
    return lines


def _write(ink: np.ndarray, rng: Generator, top: int, height: int, left: int, right: int, digits: bool = False) -> None:
    room = ink[max(top, 0) : max(top + height, 0), max(left, 0) : right]
    if room.size:
        line = _lines()[rng.integers(100) if digits else rng.integers(100, 700)]
        length = np.clip(int(32 * room.shape[1] / len(room) * rng.uniform(0.7, 1.4)), 8, 900)
        room[:] = cv2.resize(line[:, :length], room.shape[::-1], interpolation=cv2.INTER_AREA)


def _modules(text: str, name: str, **options: str) -> np.ndarray:
    code = zxingcpp.create_barcode(text, getattr(zxingcpp.BarcodeFormat, name), **options)
    return 255 - np.asarray(code.to_image(add_quiet_zones=False))


def _qr_ink(rng: Generator) -> tuple[np.ndarray, int]:
    modules = _modules(
        _word(rng, int(rng.lognormal(3.4, 0.9) % 400) + 2, _LETTERS), "QRCode", ec_level=_word(rng, 1, "LMQH")
    )
    cell = int(np.clip(200 // len(modules), 3, 8))
    ink = np.kron(modules, np.ones((cell, cell), np.uint8))
    if rng.random() < 0.1:  # Rounded modules.
        ink = cv2.threshold(cv2.GaussianBlur(ink, (0, 0), cell / 3), rng.integers(110, 170), 255, cv2.THRESH_BINARY)[1]
    if rng.random() < 0.15:  # A logo.
        middle, half = len(ink) // 2, int(len(ink) * rng.uniform(0.06, 0.15))
        ink[middle - half : middle + half, middle - half : middle + half] = rng.integers(256)
        _write(ink, rng, middle - half // 2, half, middle - half, middle + half)
    return ink, cell * int(rng.integers(1, 6))


def _linear_ink(rng: Generator) -> tuple[np.ndarray, int, np.ndarray]:
    """Also which columns are guard bars, which reach down between the digits."""
    name = str(rng.choice(_LINEAR_FORMATS))
    letters = string.digits + ("" if name in _DIGITS else string.ascii_uppercase)
    modules = _modules(_word(rng, _DIGITS.get(name) or rng.integers(4, 14), letters), name)
    bars = np.repeat(modules[0], 3)
    guards = np.repeat(modules[-1], 3) * (not np.array_equal(modules[0], modules[-1]))
    height = int(len(bars) * np.exp(rng.uniform(np.log(0.15), np.log(0.85))) * min(1, 400 / len(bars)))
    return np.tile(bars, (height, 1)), int(rng.integers(9, 40)), guards


def _printed(rng: Generator, ink: np.ndarray, mask: np.ndarray, opacity: np.ndarray, inverted: float) -> np.ndarray:
    paper = rng.uniform(130, 255)
    dark = paper * rng.uniform(0, 0.35 if rng.random() < 0.7 else 0.7)
    paper, dark = (dark, paper) if rng.random() < inverted else (paper, dark)
    return np.dstack([cv2.convertScaleAbs(ink, alpha=(dark - paper) / 255, beta=paper), opacity, mask])


def code(rng: Generator, kind: int) -> np.ndarray:
    """A label with one code, and perhaps writing and a frame around it."""
    if kind == QR:
        (bars, quiet), guards = _qr_ink(rng), None
    else:
        bars, quiet, guards = _linear_ink(rng)
    height, width = bars.shape
    top, bottom, left, right = quiet + (rng.exponential(width / 5, 4) * (rng.random(4) < 0.6)).astype(int).clip(
        0, width
    )
    ink = np.zeros((top + height + bottom + 30 * (kind == LINEAR), left + width + right), np.uint8)
    size, gap = int(rng.integers(12, 40)), quiet if kind == QR else int(rng.integers(1, 12))
    if rng.random() < 0.5:
        for row in range(0, len(ink), size):
            if rng.random() < 0.7:
                _write(ink, rng, row, size, int(rng.integers(width // 2)), ink.shape[1] - int(rng.integers(width // 2)))
    below = gap if guards is None else 30
    ink[max(0, top - gap) : top + height + below, left - quiet : left + width + quiet] = 0
    if guards is not None and rng.random() < 0.9:
        _write(ink, rng, top + height + 1, int(rng.integers(22, 36)), left - quiet * guards.any(), left + width, True)
        ink[top + height : top + height + 15, left : left + width] |= guards
    if guards is not None and rng.random() < 0.25:
        _write(ink, rng, top - 28, 26, left, left + width, True)
    if rng.random() < 0.15:
        corners = (left - quiet, max(0, top - quiet)), (left + width + quiet, top + height + max(below, quiet))
        cv2.rectangle(ink, *corners, 255, int(rng.integers(1, 7)))
    ink[top : top + height, left : left + width] = bars
    if rng.random() < 0.25:  # Too much ink, or too little.
        ink = (cv2.dilate if rng.random() < 0.6 else cv2.erode)(ink, np.ones((2, 2), np.uint8))
    mask = np.zeros_like(ink)
    mask[top : top + height, left : left + width] = 255
    return _printed(rng, ink, mask, np.full_like(ink, 255), 0.08 if kind == QR else 0.02)


def _text(rng: Generator, height: int, width: int) -> np.ndarray:
    ink, size = np.zeros((height, width), np.uint8), int(np.exp(rng.uniform(np.log(7), np.log(height))))
    digits, squeeze = rng.random() < 0.15, rng.choice([1, 1, 1, 2, 3])
    ink = np.tile(ink, (1, squeeze))
    for row in range(0, height - size + 1, int(size * rng.uniform(0.85, 1.6))):
        _write(ink, rng, row, size, 0, int(width * squeeze * min(1, rng.uniform(0.5, 2))), digits)
    return cv2.resize(ink, (width, height), interpolation=cv2.INTER_AREA)


def _stripes(rng: Generator, height: int, width: int) -> np.ndarray:
    """Evenly spaced, as in a fence; or a few of any width and shade, as books on a shelf."""
    if rng.random() < 0.7:
        row = (np.arange(width) / rng.uniform(4, 30) % 1 < rng.uniform(0.15, 0.85)) * 255
    else:
        row = rng.integers(0, 256, width)[np.cumsum(rng.random(width) < rng.uniform(0.02, 0.12)) % width]
    return np.tile(row.astype(np.uint8), (height, 1))


def _checks(rng: Generator, height: int, width: int) -> np.ndarray:
    """A chessboard, a grid of windows or keys, a table, or a crossword."""
    y, x = (np.arange(size) / rng.uniform(7, 36) for size in (height, width))
    y, style, filled = y[:, None], rng.integers(4), rng.uniform(0.4, 0.92)
    cells = (y % 1 < filled) & (x % 1 < filled)
    if style == 0:
        return ((y.astype(int) + x.astype(int)) % 2 * 255).astype(np.uint8)
    if style == 1:
        return (cells * rng.integers(rng.integers(256), 256, (64, 64))[y.astype(int), x.astype(int)]).astype(np.uint8)
    lines = (y % 1 > 0.9) | (x % 1 > 0.9)
    if style == 2:
        return _text(rng, height, width) | (lines * 255).astype(np.uint8)
    return ((lines | (rng.random((64, 64)) < 0.25)[y.astype(int), x.astype(int)]) * 255).astype(np.uint8)


def _rings(rng: Generator, height: int, width: int) -> np.ndarray:
    """Nested squares or circles, like a QR code's corner alone."""
    y, x = np.abs(np.arange(height) - height / 2)[:, None], np.abs(np.arange(width) - width / 2)
    distance = np.maximum(y, x) if rng.random() < 0.5 else np.hypot(y, x)
    return ((distance / rng.uniform(8, 60) % 1 < 0.5) * 255).astype(np.uint8)


def decoy(rng: Generator) -> np.ndarray:
    height, width = map(int, rng.integers(50, 260, 2))
    ink = (_text, _text, _text, _stripes, _stripes, _checks, _checks, _rings)[rng.integers(8)](rng, height, width)
    ink = np.pad(ink, rng.integers(20))
    return _printed(rng, ink, np.zeros_like(ink), ink if rng.random() < 0.3 else np.full_like(ink, 255), 0.3)


def streaks(rng: Generator, height: int, width: int) -> np.ndarray:
    """Wood, grass, hair or cloth: noise that is drawn out in one direction."""
    cells = max(2, int(height / rng.uniform(15, 150))), max(2, int(width / rng.uniform(1.5, 9)))
    noise = cv2.resize(rng.standard_normal(cells, np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    return np.clip(128 + noise * rng.uniform(15, 110), 0, 255).astype(np.uint8)


def lookalike(rng: Generator, scenery: np.ndarray) -> np.ndarray:
    """Something as busy as a code: streaks, blotches, writing, checks, or a small print of some `scenery`."""
    height, width = map(int, rng.integers(50, 130) * rng.uniform(0.7, 1.4, 2))
    kind = rng.integers(7)
    if kind < 2:
        ink = cv2.equalizeHist(cv2.resize(scenery, (width, height), interpolation=cv2.INTER_AREA))
    elif kind == 2:
        noise = rng.standard_normal((int(rng.integers(5, 70)),) * 2, np.float32)
        blotches = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC) + rng.normal(0, 0.4)
        ink = np.clip(128 + blotches * rng.uniform(30, 300), 0, 255).astype(np.uint8)
    else:
        ink = (streaks, _text, _text, _checks)[kind - 3](rng, height, width)
    if rng.random() < 0.35:
        ink = cv2.bitwise_and(
            ink, cv2.ellipse(np.zeros_like(ink), ((width / 2, height / 2), (width, height), 0), 255, -1)
        )
    ink = np.pad(ink, rng.integers(25))
    return _printed(rng, ink, np.zeros_like(ink), np.full_like(ink, 255), 0.3)
