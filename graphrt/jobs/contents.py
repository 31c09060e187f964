"""What a detector's results hold. A header or a check needs to know before the first picture is run."""

from dataclasses import dataclass

from graphrt.detect.detector import Detector


@dataclass(frozen=True, kw_only=True)
class Contents:
    labels: tuple[str, ...] = ()
    has_masks: bool = False
    is_rotated: bool = False
    landmark_count: int = 0
    has_landmark_confidence: bool = False
    is_tracked: bool = False


def contents_of(detector: Detector, *, is_tracked: bool = False) -> Contents:
    roles = detector._description.detections.by_role()
    return Contents(
        labels=detector.labels,
        has_masks="masks" in roles,
        is_rotated="angles" in roles,
        landmark_count=roles["landmarks"].points if "landmarks" in roles else 0,
        has_landmark_confidence="landmark_confidence" in roles,
        is_tracked=is_tracked,
    )
