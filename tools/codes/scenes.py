"""Composes training pictures: a background, decoys and codes, as a poor camera would see them."""

import functools
from pathlib import Path

import cv2
import numpy as np
import skimage
from numpy.random import Generator

from codes import patches

PAD_VALUE = 114
# Public domain or CC0. The sample pictures in graphrt's tests are left out.
_PHOTOS = "brick cell clock_motion coins grass gravel horse ihc microaneurysms text".split()
_PHOTOS = [f"{name}.png" for name in _PHOTOS] + ["hubble_deep_field.jpg", "retina.jpg"]


def _between(rng: Generator, low: float, high: float) -> float:
    """Evenly on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _clouds(rng: Generator, size: int, cells: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def _leaves(rng: Generator, photos: list[np.ndarray]) -> np.ndarray:
    """Shapes of all sizes that hide each other, which has the statistics of a real scene."""
    picture, smallest = np.full((640, 640), rng.integers(256), np.uint8), _between(rng, 3, 40)
    for _ in range(int(_between(rng, 30, 3000))):
        radius, centre, shade = min(300, smallest / rng.random() ** 0.7), rng.uniform(0, 640, 2), int(rng.integers(256))
        shape = rng.integers(4)
        if shape == 0:
            cv2.ellipse(picture, (centre, radius * rng.uniform(0.3, 2, 2), rng.uniform(0, 180)), shade, -1, cv2.LINE_AA)
        elif shape == 1:
            ends = (centre + rng.normal(0, 2 * radius, (2, 2))).astype(int).tolist()
            cv2.line(picture, *ends, shade, int(rng.integers(1, 5)), cv2.LINE_AA)
        else:
            box = centre, radius * rng.uniform(0.2, 2.5, 2), rng.uniform(0, 180) * (shape == 2)
            cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(np.int32), shade, cv2.LINE_AA)
    texture, share = cv2.resize(photos[rng.integers(len(photos))], (640, 640)), rng.uniform(0, 0.6)
    return cv2.addWeighted(picture, 1 - share, texture, share, 0)


@functools.cache
def _backgrounds() -> tuple[list[np.ndarray], list[np.ndarray]]:
    folder, rng = Path(skimage.__file__).parent / "data", np.random.default_rng(0)
    photos = [cv2.imread(str(folder / name), cv2.IMREAD_GRAYSCALE) for name in _PHOTOS]
    return photos, [_leaves(rng, photos) for _ in range(300)]


def _background(rng: Generator, size: int) -> np.ndarray:
    if rng.random() < 0.15:
        return cv2.convertScaleAbs(
            _clouds(rng, size, rng.integers(2, 30)), alpha=rng.uniform(0, 20), beta=rng.integers(256)
        )
    pool = _backgrounds()[rng.random() < 0.6]
    source = pool[rng.integers(len(pool))]
    matrix = cv2.getRotationMatrix2D(
        (size / 2, size / 2), rng.uniform(0, 360) * rng.integers(2), _between(rng, 0.45, 2)
    )
    matrix[:, 2] -= rng.uniform(0, 400, 2)
    picture = cv2.warpAffine(source, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
    return 255 - picture if rng.random() < 0.3 else picture


def _bent(rng: Generator, patch: np.ndarray) -> np.ndarray:
    """Around a can, or crumpled."""
    height, width = patch.shape[:2]
    x, y = np.meshgrid(np.linspace(-1, 1, width, dtype=np.float32), np.arange(height, dtype=np.float32))
    turn, waves = rng.uniform(0.3, 0.95), rng.uniform(1, 5)
    y = y + width * (rng.normal(0, 0.05) * (x * x - 0.3) + rng.normal(0, 0.008) * np.sin(waves * x + rng.uniform(0, 6)))
    x = (np.arcsin(x * turn) / float(np.arcsin(turn)) + 1) * (width - 1) / 2
    return cv2.remap(patch, x, y.astype(np.float32), cv2.INTER_LINEAR)


def _warped(rng: Generator, patch: np.ndarray, side: float, size: int) -> np.ndarray:
    """The patch somewhere in a frame, in perspective, with the longer side of its code about `side` long."""
    left, top, width, height = cv2.boundingRect(patch[..., 2 if patch[..., 2].any() else 1].copy())
    shrink = min(1.0, 1.3 * side / max(width, height, 1))
    if shrink < 1:
        patch = cv2.resize(patch, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    patch = _bent(rng, patch) if rng.random() < 0.25 else patch
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width + 1, height + 1)
    angle = (
        rng.uniform(0, 2 * np.pi)
        if rng.random() < 0.3
        else rng.normal(0, 0.08) + np.pi / 2 * rng.choice([0] * 5 + [1, 2, 3])
    )
    target = (corners - corners[2] / 2 + rng.normal(0, _between(rng, 0.01, 0.1), (4, 2)) * corners[2]) * rng.uniform(
        0.8, 1.1, 2
    )
    target = target @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    target *= side / np.ptp(target, axis=0).max()
    target += rng.uniform(-0.02, 1.02, 2) * (size - np.ptp(target, axis=0)) - target.min(axis=0)
    matrix = cv2.getPerspectiveTransform(np.float32((corners + (left, top)) * shrink), np.float32(target))
    return cv2.warpPerspective(patch, matrix, (size, size))


def _paste(picture: np.ndarray, layer: np.ndarray) -> np.ndarray:
    opacity = layer[..., 1] * np.float32(1 / 255)
    return cv2.blendLinear(layer[..., 0].copy(), picture, opacity, 1 - opacity)


def _photographed(rng: Generator, picture: np.ndarray) -> np.ndarray:
    size, values = len(picture), picture.astype(np.float32)
    values *= np.exp(_clouds(rng, size, rng.integers(2, 6)) * np.float32(rng.uniform(0, 0.3)))
    if rng.random() < 0.3:  # A shadow with an edge, or glare.
        spots = np.clip((_clouds(rng, size, rng.integers(3, 9)) - 0.8) * _between(rng, 1, 12), 0, 1)
        values += spots * (rng.choice([0, 255]).item() - values) * rng.uniform(0.2, 0.75)
    if rng.random() < 0.7:
        values = cv2.GaussianBlur(values, (0, 0), _between(rng, 0.3, 1.6), sigmaY=_between(rng, 0.3, 1.6))
    if rng.random() < 0.15:
        values = values + (values - cv2.GaussianBlur(values, (0, 0), 1.5)) * rng.uniform(0, 1.5)
    gain = _between(rng, 0.3, 1.3) if rng.random() < 0.6 else 1
    values = values * gain + rng.uniform(-0.2, 0.8) * 255 * max(0.1, 1 - gain)
    grain = int(size / _between(rng, 1, 2.5))
    picture = np.clip(values + _clouds(rng, size, grain) * _between(rng, 0.5, 10) * gain, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        picture = cv2.imdecode(
            cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 95))])[1], 0
        )
    return picture


def _cluttered(rng: Generator, picture: np.ndarray) -> np.ndarray:
    size = len(picture)
    if rng.random() < 0.25:
        grain = np.rot90(patches.streaks(rng, size, size), rng.integers(2)).copy()
        turn = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(-45, 45), 1.4)
        picture = _paste(
            picture, np.dstack([cv2.warpAffine(grain, turn, (size, size)), (_clouds(rng, size, 3) > 0) * np.uint8(220)])
        )
    for _ in range(rng.integers(1, 5)):
        pool = _backgrounds()[rng.random() < 0.7]
        (top, left), side = rng.integers(60, size=2), rng.integers(60, 400)
        patch = patches.lookalike(rng, pool[rng.integers(len(pool))][top : top + side, left : left + side])
        picture = _paste(picture, _warped(rng, patch, _between(rng, 20, 0.8 * size), size))
    return picture


def scene(rng: Generator, size: int, is_hard: bool) -> tuple[np.ndarray, np.ndarray]:
    """A grey picture, uint8 [size, size], and a row (x1, y1, x2, y2, class) for each code in it.

    A hard one has more things that look like codes, and no code that is too small to tell from them.
    """
    # A small picture is enlarged on its way into the detector.
    drawn = int(size / rng.uniform(1, 2.2)) if rng.random() < 0.25 and size > 256 else size
    picture, rows, taken = _background(rng, drawn), [], np.zeros((drawn, drawn), bool)
    picture = _cluttered(rng, picture) if is_hard else picture
    for _ in range(rng.integers(3 if is_hard else 5)):
        picture = _paste(picture, _warped(rng, patches.decoy(rng), _between(rng, 30, 1.3 * drawn), drawn))
    count = rng.choice([0, 1, 1, 1, 2, 2, 3, 4, 5])
    for index in range(count):
        kind = int(rng.choice([patches.QR, patches.LINEAR]))
        smallest = (20 if kind == patches.QR else 40) + 8 * is_hard
        side = (
            drawn * rng.uniform(0.35, 1)
            if count == 1 and size > 256
            else _between(rng, smallest, max(60, drawn / (1 + index)))
        )
        layer = _warped(rng, patches.code(rng, kind), side, drawn)
        left, top, width, height = cv2.boundingRect((layer[..., 2] > 127).view(np.uint8))
        if min(width, height) >= 6 and not (taken & (layer[..., 1] > 0)).any():
            picture, taken = _paste(picture, layer), taken | (layer[..., 2] > 0)
            rows.append([*np.array([left, top, left + width, top + height]) * size / drawn, kind])
    picture, codes = cv2.resize(_photographed(rng, picture), (size, size)), np.array(rows, np.float32).reshape(-1, 5)
    if rng.random() < 0.5:  # The bars of a letterbox.
        axis = rng.integers(2)
        lines = picture if axis else picture.T
        lines[max(int(size * rng.uniform(0.5, 0.9)), int(codes[:, 2 + axis].max(initial=0))) :] = PAD_VALUE
    return picture, codes
