"""Scores detections against a COCO annotation file, whose ids are the ones that are used."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from graphrt.detect.sources import Source
from graphrt.errors import FileError
from graphrt.extras import require
from graphrt.formats.files import read_text
from graphrt.jobs.records import Record, xywh

log = logging.getLogger("graphrt.jobs")

METRICS = "AP AP50 AP75 AP_small AP_medium AP_large AR1 AR10 AR100 AR_small AR_medium AR_large".split()
_NUMBER = int, float
_KEYS: dict[str, dict[str, Any]] = {
    "images": {"id": (int, str), "file_name": str},
    "categories": {"id": int, "name": str},
    "annotations": {"image_id": (int, str), "category_id": int, "bbox": list},
}
# Darknet's and VOC's names for COCO's classes.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


class Evaluation:
    def __init__(self, path: Path, pictures: Path | None, labels: Sequence[str]) -> None:
        """File names are relative to `pictures`, by default the annotation file's folder."""
        self._library, self._path = require("faster_coco_eval", "eval", "evaluation"), str(path)
        self._truth = self._read(path)
        self._images: dict[str, list[Record]] = {}
        for image in self._truth["images"]:
            self._images.setdefault(os.path.join(pictures or path.parent, image["file_name"]), []).append(image)
        self.sources = list(map(Source, self._images))
        if not any(map(os.path.exists, self._images)):
            raise FileError(
                f"none of its pictures is there, such as {self.sources[0].path}; name their folder", self._path
            )
        self._categories = self._match(labels)

    def _read(self, path: Path) -> Record:
        try:
            truth: Record = json.loads(read_text(path, "file_bytes"))
        except (ValueError, RecursionError) as error:
            raise FileError(f"not valid JSON: {error}", self._path) from None
        for section, keys in _KEYS.items():
            if not (isinstance(truth, dict) and isinstance(truth.get(section), list) and truth[section]):
                raise FileError(f"expected COCO annotations, with a list {section!r} that is not empty", self._path)
            for at, entry in enumerate(truth[section]):
                for key, kind in keys.items():
                    if not (isinstance(entry, dict) and isinstance(entry.get(key), kind)):
                        raise FileError(f"{section}[{at}] has no valid {key!r}", self._path)
        ids = {section: {entry["id"] for entry in truth[section]} for section in ("images", "categories")}
        for section, found in ids.items():
            if len(found) < len(truth[section]):
                raise FileError(f"two {section} have the same id", self._path)
        for at, entry in enumerate(truth["annotations"]):
            if len(entry["bbox"]) != 4 or not all(isinstance(value, _NUMBER) for value in entry["bbox"]):
                raise FileError(f"annotations[{at}] has a 'bbox' that is not four numbers", self._path)
            if entry["image_id"] not in ids["images"] or entry["category_id"] not in ids["categories"]:
                raise FileError(f"annotations[{at}] names an image or a category that is not listed", self._path)
        return truth

    def _match(self, labels: Sequence[str]) -> dict[int, int]:
        """From class number to category id: by name, or in order if the detector has no labels."""
        categories = sorted(self._truth["categories"], key=lambda category: category["id"])
        if not labels:
            log.warning("The detector has no labels, so its classes are taken as the categories in order of id")
            return dict(enumerate(category["id"] for category in categories))
        by_name = {_plain(category["name"]): category["id"] for category in categories}
        matched = {at: by_name[_plain(label)] for at, label in enumerate(labels) if _plain(label) in by_name}
        lacking = [category["name"] for category in categories if category["id"] not in matched.values()]
        names = f"{', '.join(lacking[:8])}{', ...' * (len(lacking) > 8)}"
        if not matched:
            raise FileError(f"no category ({names}) is a label of the detector; rename those with --labels", self._path)
        if lacking:
            log.warning("The detector has no label for %d categories, which score 0: %s", len(lacking), names)
        return matched

    def results(self, records: Iterable[Record]) -> Iterator[Record]:
        """In COCO's format for results."""
        unmatched: set[str] = set()
        for record in records:
            for image in self._images[record["source"]]:
                stated = [image.get(side, record[side]) for side in ("width", "height")]
                if stated != [record["width"], record["height"]]:
                    sizes = f"{stated[0]} x {stated[1]}, but upright it is {record['width']} x {record['height']}"
                    raise FileError(f"it gives {image['file_name']} as {sizes}", self._path)
                for d in record["detections"]:
                    if d["class_id"] not in self._categories:
                        unmatched.add(d["label"])
                        continue
                    ids = {"image_id": image["id"], "category_id": self._categories[d["class_id"]]}
                    yield ids | {"bbox": xywh(d["box"]), "score": d["score"]}
        if unmatched:
            log.warning("Not scored, as they are no category: %s", ", ".join(sorted(unmatched)))

    def score(self, results: Sequence[Record]) -> dict[str, float | None]:
        """None for a size of which there is no object."""
        # Numbered anew: the library takes no strings for ids, and takes an annotation with the id 0 as unmatched.
        numbers = {image["id"]: number for number, image in enumerate(self._truth["images"], start=1)}

        def dataset(entries: Sequence[Record]) -> Any:
            annotations = [
                {
                    "area": entry["bbox"][2] * entry["bbox"][3],
                    "iscrowd": 0,
                    **entry,
                    "id": at,
                    "image_id": numbers[entry["image_id"]],
                }
                for at, entry in enumerate(entries, start=1)
            ]
            images = [{"id": number} for number in numbers.values()]
            return self._library.COCO(
                {"images": images, "categories": self._truth["categories"], "annotations": annotations}
            )

        scoring = self._library.COCOeval_faster(
            dataset(self._truth["annotations"]), dataset(results), "bbox", print_function=log.debug
        )
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
        return {name: None if value < 0 else float(value) for name, value in zip(METRICS, scoring.stats)}


def _plain(name: str) -> str:
    name = re.sub(r"[\s_-]", "", name.casefold())
    return _SYNONYMS.get(name, name)
