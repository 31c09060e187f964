"""Detections in COCO's terms, and as a COCO data set."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import TextIO

from graphrt.formats.files import naming_write_errors
from graphrt.jobs import rle
from graphrt.jobs.contents import Contents
from graphrt.jobs.records import Record, is_finite, keypoints, xywh


def flat_keypoints(found: Record) -> list[float]:
    return [value for keypoint in keypoints(found) for value in keypoint]


def write_coco(records: Iterable[Record], stream: TextIO, contents: Contents) -> None:
    categories = dict(enumerate(contents.labels))
    annotation_id = 0
    annotations = _Spool()  # All images come before the first annotation.
    with closing(annotations):
        stream.write('{"images": [')
        for image_id, record in enumerate(records, start=1):
            stream.write(_list_item(_image(record, image_id)))
            for found in record["detections"]:
                annotation_id += 1
                categories[found["class_id"]] = found["label"]
                annotations.write(_list_item(_annotation(found, annotation_id, image_id)))
        stream.write('\n], "annotations": [')
        annotations.copy_to(stream)
    names = [{"id": number, "name": name} for number, name in sorted(categories.items())]
    print(f'\n], "categories": {json.dumps(names)}}}', file=stream, flush=True)


def _list_item(item: Record) -> str:
    """On a line of its own. The first of a list has the id 1."""
    separator = "\n" if item["id"] == 1 else ",\n"
    return separator + json.dumps(item)


def _image(record: Record, image_id: int) -> Record:
    facts: Record = {key: record[key] for key in ("width", "height", "frame") if key in record}
    return {"id": image_id, "file_name": record["source"], **facts}


def _annotation(found: Record, annotation_id: int, image_id: int) -> Record:
    x, y, width, height = xywh(found["box"])
    annotation = {
        "id": annotation_id,
        "image_id": image_id,
        "category_id": found["class_id"],
        "bbox": [x, y, width, height],
        "score": found["score"],
        "area": round(width * height, 3),
        "iscrowd": 0,
    }
    if "tracker_id" in found:
        annotation["tracker_id"] = found["tracker_id"]
    if "mask" in found:
        annotation["segmentation"] = found["mask"]
        annotation["area"] = rle.area(found["mask"])
    elif "xyxyxyxy" in found and all(map(is_finite, found["xyxyxyxy"])):
        # COCO has no rotated box, but every reader knows a polygon.
        annotation["segmentation"] = [[value for corner in found["xyxyxyxy"] for value in corner]]
        annotation["area"] = round(_polygon_area(found["xyxyxyxy"]), 3)
    if "landmarks" in found:
        annotation["keypoints"] = flat_keypoints(found)
    if "landmark_confidence" in found:
        annotation["num_keypoints"] = sum(visibility > 0 for _, _, visibility in keypoints(found))
    return annotation


def _polygon_area(corners: list[list[float]]) -> float:
    edges = zip(corners, [*corners[1:], corners[0]])
    return abs(sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in edges)) / 2


class _Spool:
    """Text that waits in a temporary file. That may be on another disk than the output, so errors name it."""

    def __init__(self) -> None:
        self._place = f"a temporary file in {tempfile.gettempdir()}"
        self._file = tempfile.TemporaryFile("w+", encoding="ascii")  # noqa: SIM115

    def write(self, text: str) -> None:
        with naming_write_errors(self._place):
            self._file.write(text)

    def copy_to(self, stream: TextIO) -> None:
        with naming_write_errors(self._place):
            self._file.seek(0)
        shutil.copyfileobj(self._file, stream)

    def close(self) -> None:
        with suppress(OSError):  # What is left in the buffer is no longer needed.
            self._file.close()
