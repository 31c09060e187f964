"""A picture's detections as plain data: the form of a `jsonl` line, from which every other format is made."""

import math
from typing import Any, TypeAlias

from graphrt.detect.detections import Detections
from graphrt.detect.sources import Frame

Record: TypeAlias = dict[str, Any]


def _rounded(values: Any, digits: int) -> Any:
    if isinstance(values, list):
        return [_rounded(value, digits) for value in values]
    return round(values, digits) if math.isfinite(values) else None  # JSON has no NaN.


def as_record(frame: Frame, found: Detections) -> Record:
    detections = [
        {"box": _rounded(box, 3), "score": _rounded(score, 6), "class_id": class_id, "label": label}
        for box, score, class_id, label in zip(
            found.xyxy.tolist(), found.confidence.tolist(), found.class_id.tolist(), found.labels
        )
    ]
    for detection, points in zip(detections, [] if found.landmarks is None else found.landmarks.tolist()):
        detection["landmarks"] = _rounded(points, 3)
    when = {"frame": frame.number, "time": round(frame.timing.seconds, 4)} if frame.timing else {}
    return {"source": frame.source.path, **when, "width": found.width, "height": found.height, "detections": detections}


def xywh(box: list[float]) -> list[float]:
    return [box[0], box[1], round(box[2] - box[0], 3), round(box[3] - box[1], 3)]
