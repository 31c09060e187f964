"""YOLO's label files: a line for each detection, with its class and then fractions of the picture's size."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from graphrt.detect.sources import Source
from graphrt.formats.files import write_bytes
from graphrt.jobs import outlines, rle
from graphrt.jobs.contents import Contents
from graphrt.jobs.names import live_stems, output_paths
from graphrt.jobs.records import Record, is_finite, keypoints, title, xywh
from graphrt.tensor import Array

log = logging.getLogger("graphrt.jobs")


def held_by_a_line(contents: Contents) -> str:
    """The key of a record's detection that its line is made from. Readers know no line with more than one."""
    if contents.has_masks:
        return "mask"
    if contents.is_rotated:
        return "xyxyxyxy"
    # Face detectors' landmarks have no confidence, and those who read their lines expect five columns.
    return "landmarks" if contents.has_landmark_confidence else "box"


def print_yolo(records: Iterable[Record], stream: TextIO, contents: Contents) -> None:
    lines = _Lines(held_by_a_line(contents))
    for record in records:
        print(f"# {title(record)}\n{lines.of(record)}", end="", file=stream, flush=True)
    lines.report()


def write_yolo_files(
    records: Iterable[Record], folder: Path, contents: Contents, *, files: Iterable[str], sources: Sequence[Source] = ()
) -> None:
    """One for each picture, and for a video a folder with one for each frame. Of `sources`, the live ones count."""
    paths = output_paths(files, folder, lambda _: ".txt")
    stems = live_stems(sources, folder, taken=paths.values())
    lines = _Lines(held_by_a_line(contents))
    for record in records:
        source = record["source"]
        if "frame" in record:
            frames = Path(stems[source]) if source in stems else Path(paths[source]).with_name(Path(source).name)
            path = frames / f"{record['frame']:06}.txt"
        else:
            path = Path(f"{stems[source]}.txt" if source in stems else paths[source])
        write_bytes(path, lines.of(record).encode())
    lines.report()


class _Lines:
    """Makes a job's lines, and counts those that need a word at its end."""

    def __init__(self, key: str) -> None:
        makers = {"box": _box, "landmarks": _box_and_keypoints, "mask": _polygon, "xyxyxyxy": self._corners}
        self._fractions = makers[key]
        self._without_outline = 0
        self._far_outside = 0

    def of(self, record: Record) -> str:
        size = np.array([record["width"], record["height"]])
        lines = []
        for found in record["detections"]:
            fractions = self._fractions(found, size)
            if not fractions:
                self._without_outline += 1
                continue
            numbers = " ".join(f"{fraction:.6f}" for fraction in fractions)
            tracker_id = f" {found['tracker_id']}" if "tracker_id" in found else ""
            lines.append(f"{found['class_id']} {numbers}{tracker_id}\n")
        return "".join(lines)

    def report(self) -> None:
        if self._without_outline:
            log.warning("%d detection(s) have no line, as their mask or outline is empty", self._without_outline)
        if self._far_outside:
            log.warning(
                "%d rotated box(es) reach so far outside their pictures that Ultralytics' training would skip those",
                self._far_outside,
            )

    def _corners(self, found: Record, size: Array) -> Sequence[float]:
        if not all(map(is_finite, found["xyxyxyxy"])):
            return []
        corners = found["xyxyxyxy"] / size
        # Training takes corners outside the picture, if the upright box around them has fractions from 0 to 1.
        upright = np.concatenate([corners.mean(axis=0), np.ptp(corners, axis=0)])
        if upright.min() < 0 or upright.max() > 1:
            self._far_outside += 1
        return _flat(corners)


def _box(found: Record, size: Array) -> Sequence[float]:
    x, y, width, height = xywh(found["box"])
    return _flat([[x + width / 2, y + height / 2], [width, height]] / size)


def _box_and_keypoints(found: Record, size: Array) -> Sequence[float]:
    points = np.array(keypoints(found), float)
    points[:, :2] = (points[:, :2] / size).clip(0, 1)  # Training skips a picture with a point outside.
    points[:, 2] = points[:, 2].clip(min=0)  # Some detectors' confidence is a logit.
    return [*_box(found, size), *_flat(points)]


def _polygon(found: Record, size: Array) -> Sequence[float]:
    columns, left = rle.decode_columns(found["mask"])
    return _flat((outlines.polygon(columns) + (left, 0)) / size)


def _flat(values: Array) -> list[float]:
    numbers: list[float] = values.ravel().tolist()
    return numbers
