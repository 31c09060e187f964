"""Reads a COCO annotation file, and checks all that scoring relies on."""

import json
import math
from pathlib import Path

from graphrt import limits
from graphrt.errors import FileError
from graphrt.formats.files import read_text
from graphrt.jobs import rle
from graphrt.jobs.records import Record

_REQUIRED_KEYS: dict[str, dict[str, type | tuple[type, ...]]] = {
    "images": {"id": (int, str), "file_name": str},
    "categories": {"id": int, "name": str},
    "annotations": {"image_id": (int, str), "category_id": int, "bbox": list},
}


def read_annotations(path: Path) -> Record:
    place = str(path)
    try:
        truth: Record = json.loads(read_text(path, "file_bytes"))
    except (ValueError, RecursionError) as error:
        raise FileError(f"not valid JSON: {error}", place) from None
    for section in _REQUIRED_KEYS:
        _check_keys(truth, section, place)
    image_ids = _distinct_ids(truth, "images", place)
    category_ids = _distinct_ids(truth, "categories", place)
    for at, entry in enumerate(truth["annotations"]):
        if len(entry["bbox"]) != 4 or not _are_numbers(entry["bbox"]):
            raise FileError(f"annotations[{at}] has a 'bbox' that is not four numbers", place)
        if entry["image_id"] not in image_ids or entry["category_id"] not in category_ids:
            raise FileError(f"annotations[{at}] names an image or a category that is not listed", place)
    return truth


def check_segmentations(truth: Record, place: str) -> None:
    """The scoring library trusts them, and may hang or crash on one that is wrong."""
    farthest = limits.limit("picture_side")
    for at, entry in enumerate(truth["annotations"]):
        shape = entry["segmentation"]
        if isinstance(shape, dict):
            if not _is_rle(shape):
                raise FileError(f"annotations[{at}] has an RLE whose 'counts' do not fill its 'size'", place)
        elif not (isinstance(shape, list) and all(_is_polygon(part, farthest) for part in shape)):
            message = f"annotations[{at}] has a 'segmentation' that is neither an RLE nor lists of x and y in pixels"
            raise FileError(message, place)


def check_keypoints(truth: Record, place: str) -> None:
    for at, entry in enumerate(truth["annotations"]):
        if not _are_numbers(entry.get("keypoints") or []):
            raise FileError(f"annotations[{at}] has 'keypoints' that are not numbers", place)


def _is_rle(shape: Record) -> bool:
    size = shape.get("size")
    counts = shape.get("counts")
    if not (_are_whole_numbers(size) and len(shape["size"]) == 2):
        return False
    if not (isinstance(counts, str) or _are_whole_numbers(counts)):
        return False
    try:
        lengths = rle.run_lengths(shape).tolist()
    except (ValueError, OverflowError):
        return False
    return min(lengths, default=-1) >= 0 and bool(sum(lengths) == math.prod(shape["size"]))


def _is_polygon(values: object, farthest: int) -> bool:
    if not (isinstance(values, list) and _are_numbers(values)):
        return False
    return len(values) % 2 == 0 and all(abs(value) <= farthest for value in values)


def _are_numbers(values: list[object]) -> bool:
    return all(isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) for value in values)


def _are_whole_numbers(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, int) for value in values)


def _check_keys(truth: object, section: str, place: str) -> None:
    entries = truth.get(section) if isinstance(truth, dict) else None
    if not isinstance(entries, list) or not entries:
        raise FileError(f"expected COCO annotations, with a list {section!r} that is not empty", place)
    for at, entry in enumerate(entries):
        for key, kind in _REQUIRED_KEYS[section].items():
            if not (isinstance(entry, dict) and isinstance(entry.get(key), kind)):
                raise FileError(f"{section}[{at}] has no valid {key!r}", place)


def _distinct_ids(truth: Record, section: str, place: str) -> set[int | str]:
    ids = {entry["id"] for entry in truth[section]}
    if len(ids) < len(truth[section]):
        raise FileError(f"two {section} have the same id", place)
    return ids
