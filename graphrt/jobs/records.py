"""A picture's detections as plain data: the form of a `jsonl` line, from which every other format is made."""

import math
from typing import Any, TypeAlias

from graphrt.detect.detections import Detections
from graphrt.detect.sources import Frame
from graphrt.jobs import rle
from graphrt.text import printable

Record: TypeAlias = dict[str, Any]

_COCO_VISIBLE = 2


def _rounded(values: Any, digits: int) -> Any:
    if isinstance(values, list):
        return [_rounded(value, digits) for value in values]
    return round(values, digits) if math.isfinite(values) else None  # JSON has no NaN.


def as_record(frame: Frame, found: Detections, *, with_masks: bool) -> Record:
    record: Record = {"source": frame.source.path}
    if frame.playback is not None:
        record["frame"] = frame.number
        record["time"] = round(frame.playback.seconds, 4)
    if frame.dropped is not None:
        record["dropped"] = frame.dropped
    record["width"] = found.width
    record["height"] = found.height
    record["detections"] = [_detection(found, row) for row in range(len(found))]
    if with_masks and found._masks is not None:
        for row, detection in enumerate(record["detections"]):
            detection["mask"] = rle.encode_part(found._mask_part(row), found.height, found.width)
    return record


def _detection(found: Detections, row: int) -> Record:
    detection = {
        "box": _rounded(found.xyxy[row].tolist(), digits=3),
        "score": _rounded(found.confidence[row].item(), digits=6),
        "class_id": found.class_id[row].item(),
        "label": found.labels[row],
    }
    if found.landmarks is not None:
        detection["landmarks"] = _rounded(found.landmarks[row].tolist(), digits=3)
    if found.landmark_confidence is not None:
        detection["landmark_confidence"] = _rounded(found.landmark_confidence[row].tolist(), digits=6)
    if found.xyxyxyxy is not None:
        detection["xyxyxyxy"] = _rounded(found.xyxyxyxy[row].tolist(), digits=3)
    return detection


def title(record: Record) -> str:
    source = printable(record["source"])
    return f"{source}, frame {record['frame']}" if "frame" in record else source


def is_finite(values: list[float | None]) -> bool:
    return None not in values


def keypoints(detection: Record) -> list[list[float]]:
    """As x, y and visibility, for which the confidence stands if there is one. Zeros mean that there is no point."""
    points = detection["landmarks"]
    visibilities = detection.get("landmark_confidence", [_COCO_VISIBLE] * len(points))
    triples = [[*point, visibility] for point, visibility in zip(points, visibilities)]
    return [triple if is_finite(triple) else [0, 0, 0] for triple in triples]


def xywh(box: list[float]) -> list[float]:
    x1, y1, x2, y2 = box
    return [x1, y1, round(x2 - x1, 3), round(y2 - y1, 3)]
