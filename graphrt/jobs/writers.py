"""The formats of detections. Each takes records one at a time and keeps none."""

import csv
import json
import logging
from collections.abc import Callable, Iterable
from typing import TextIO, TypeAlias

from graphrt.jobs.coco import write_coco
from graphrt.jobs.contents import Contents
from graphrt.jobs.records import Record, title
from graphrt.jobs.yolo import held_by_a_line, print_yolo
from graphrt.text import printable, table

log = logging.getLogger("graphrt.jobs")

Writer: TypeAlias = Callable[[Iterable[Record], TextIO, Contents], None]

_CSV_COLUMNS = "source frame width height label class_id score x1 y1 x2 y2".split()
_WORDS_FOR_KEYS = {"mask": "masks", "xyxyxyxy": "rotated boxes' corners", "landmarks": "landmarks"}


def holds_masks(form: str, contents: Contents) -> bool:
    """Masks are made only for a format that holds them."""
    return "mask" in _keys_held(form, contents)


def warn_of_what_is_left_out(form: str, contents: Contents) -> None:
    """Of what the detector gives and the format cannot hold."""
    if form == "table":  # It is a summary for reading, and nobody takes it for all the data.
        return
    is_given = {"mask": contents.has_masks, "xyxyxyxy": contents.is_rotated, "landmarks": contents.landmark_count > 0}
    left_out = [key for key in is_given if is_given[key] and key not in _keys_held(form, contents)]
    if left_out:
        words = " and ".join(_WORDS_FOR_KEYS[key] for key in left_out)
        log.warning("The format %s leaves out the %s; --format jsonl has them", form, words)


def _keys_held(form: str, contents: Contents) -> list[str]:
    return {
        "table": [],
        "yolo": [held_by_a_line(contents)],
        "csv": ["xyxyxyxy", "landmarks"],
        "coco": ["mask" if contents.has_masks else "xyxyxyxy", "landmarks"],
        "jsonl": ["mask", "xyxyxyxy", "landmarks"],
    }[form]


def _table(records: Iterable[Record], stream: TextIO, contents: Contents) -> None:
    headers = ["label", "score", "x1", "y1", "x2", "y2", *_id_columns(contents)]
    for record in records:
        rows = [_table_row(found) for found in record["detections"]]
        print(f"{title(record)} ({record['width']} x {record['height']}): {len(rows)} found", file=stream)
        if rows:
            print(table(headers, rows, left_columns=1), file=stream)
        stream.flush()


def _table_row(found: Record) -> list[str]:
    row = [found["label"], f"{found['score']:.4f}", *(f"{value:.1f}" for value in found["box"])]
    if "tracker_id" in found:
        row.append(str(found["tracker_id"]))
    return row


def _id_columns(contents: Contents) -> list[str]:
    return ["tracker_id"] if contents.is_tracked else []


def _jsonl(records: Iterable[Record], stream: TextIO, contents: Contents) -> None:
    for record in records:
        print(json.dumps(record), file=stream, flush=True)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A lone "-", the standard input's name, is none."""
    if cell != "-" and cell.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + printable(cell)
    return printable(cell)


def _csv(records: Iterable[Record], stream: TextIO, contents: Contents) -> None:
    json_columns = ["landmarks"]
    if contents.has_landmark_confidence:
        json_columns.append("landmark_confidence")
    if contents.is_rotated:
        json_columns.append("xyxyxyxy")
    json_columns += _id_columns(contents)
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([*_CSV_COLUMNS, *json_columns])
    stream.flush()
    for record in records:
        picture = [_as_text(record["source"]), record.get("frame"), record["width"], record["height"]]
        for found in record["detections"]:
            lists = [json.dumps(found[key]) if key in found else None for key in json_columns]
            label = _as_text(found["label"])
            writer.writerow([*picture, label, found["class_id"], found["score"], *found["box"], *lists])
        stream.flush()


WRITERS: dict[str, Writer] = {
    "table": _table,
    "jsonl": _jsonl,
    "coco": write_coco,
    "csv": _csv,
    "yolo": print_yolo,
}
