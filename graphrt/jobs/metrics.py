"""Chooses what an evaluation scores: boxes, and by default whatever else both the detector and the annotations have."""

import logging
from collections import Counter
from collections.abc import Sequence

from graphrt.errors import Error
from graphrt.jobs.contents import Contents
from graphrt.jobs.records import Record

log = logging.getLogger("graphrt.jobs")

_COCO_POINTS = 17
"""COCO's people have so many keypoints, and the scoring library knows their sigmas."""
_MOST_SCORED = {"bbox": 100, "segm": 100, "keypoints": 20}
"""COCO counts only so many detections of one category in a picture."""

_AREA_FIGURES = "AP AP50 AP75 AP_small AP_medium AP_large AR1 AR10 AR100 AR_small AR_medium AR_large".split()
FIGURES = {
    "bbox": _AREA_FIGURES,
    "segm": _AREA_FIGURES,
    "keypoints": "AP AP50 AP75 AP_medium AP_large AR AR50 AR75 AR_medium AR_large".split(),
}
"""For each metric, by COCO's name for it, the figures in COCO's order."""


def choose_metrics(
    asked: Sequence[str] | None, contents: Contents, annotations: Sequence[Record], sigmas: Sequence[float]
) -> list[str]:
    """What cannot be scored is an error if it was asked for, and a warning if only the detector has it."""
    is_given = {"segm": contents.has_masks, "keypoints": contents.landmark_count > 0}
    required = {*(asked or ()), *(["keypoints"] if sigmas else ())}
    chosen = ["bbox"]
    for metric, things in (("segm", "masks"), ("keypoints", "keypoints")):
        is_wanted_by_default = asked is None and is_given[metric]
        if metric not in required and not is_wanted_by_default:
            continue
        if not is_given[metric]:
            obstacle: str | None = "the detector gives none"
        elif metric == "segm":
            obstacle = _obstacle_to_masks(annotations)
        else:
            obstacle = _obstacle_to_keypoints(annotations, contents.landmark_count, sigmas)
        if obstacle is None:
            chosen.append(metric)
        elif metric in required:
            raise Error(f"cannot score {things}: {obstacle}")
        else:
            log.warning("The %s are not scored: %s", things, obstacle)
    if contents.is_rotated:
        log.warning("Rotated boxes are scored by the upright boxes around them")
    _warn_of_crowded_pictures(annotations, chosen)
    return chosen


def _warn_of_crowded_pictures(annotations: Sequence[Record], metrics: Sequence[str]) -> None:
    """In an aerial picture, even a faultless detector would score low."""
    counts = Counter((entry["image_id"], entry["category_id"]) for entry in annotations if not entry.get("iscrowd"))
    most = max(counts.values(), default=0)
    for metric in metrics:
        if most > _MOST_SCORED[metric]:
            log.warning(
                "A picture has %d objects of one category, but COCO's %s figures count only its best %d detections;"
                " the other objects count as missed",
                *(most, metric, _MOST_SCORED[metric]),
            )


def _obstacle_to_masks(annotations: Sequence[Record]) -> str | None:
    lacking = [at for at, entry in enumerate(annotations) if not entry.get("segmentation")]
    if len(lacking) == len(annotations):
        return "the annotations have no 'segmentation'"
    if lacking:
        return f"{len(lacking)} of the annotations have no 'segmentation', such as annotations[{lacking[0]}]"
    return None


def _obstacle_to_keypoints(annotations: Sequence[Record], points: int, sigmas: Sequence[float]) -> str | None:
    # As in COCO, an object without keypoints counts neither for nor against the detector.
    labelled = {at: entry["keypoints"] for at, entry in enumerate(annotations) if entry.get("keypoints")}
    if not labelled:
        return "the annotations have no 'keypoints'"
    for at, values in labelled.items():
        if not isinstance(values, list) or len(values) != 3 * points:
            return f"the detector gives {points}, but the 'keypoints' of annotations[{at}] are not {points} x 3 numbers"
    if not sigmas and points != _COCO_POINTS:
        return f"the detector gives {points}, and COCO's sigmas are for {_COCO_POINTS}; give --sigmas"
    if len(sigmas) not in (0, 1, points):
        return f"the detector gives {points}, but --sigmas has {len(sigmas)} values; give one for each, or one for all"
    return None
