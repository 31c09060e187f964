"""The formats of detections. Each takes records one at a time and keeps none."""

import csv
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO, TypeAlias

from graphrt.formats.files import write_bytes
from graphrt.jobs.names import output_paths
from graphrt.jobs.records import Record, xywh
from graphrt.text import printable, table

Writer: TypeAlias = Callable[[Iterable[Record], TextIO, Sequence[str]], None]
"""The last argument is the detector's labels."""


def _title(record: Record) -> str:
    return printable(record["source"]) + (f", frame {record['frame']}" if "frame" in record else "")


def _table(records: Iterable[Record], stream: TextIO, labels: Sequence[str]) -> None:
    for record in records:
        rows = [
            [d["label"], f"{d['score']:.4f}", *(f"{value:.1f}" for value in d["box"])] for d in record["detections"]
        ]
        body = f"\n{table(['label', 'score', 'x1', 'y1', 'x2', 'y2'], rows, left_columns=1)}" if rows else ""
        print(
            f"{_title(record)} ({record['width']} x {record['height']}): {len(rows)} found{body}",
            file=stream,
            flush=True,
        )


def _jsonl(records: Iterable[Record], stream: TextIO, labels: Sequence[str]) -> None:
    for record in records:
        print(json.dumps(record), file=stream, flush=True)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)


def _csv(records: Iterable[Record], stream: TextIO, labels: Sequence[str]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow("source frame width height label class_id score x1 y1 x2 y2 landmarks".split())
    for record in records:
        picture = _as_text(record["source"]), record.get("frame"), record["width"], record["height"]
        for d in record["detections"]:
            points = json.dumps(d["landmarks"]) if "landmarks" in d else None
            writer.writerow([*picture, _as_text(d["label"]), d["class_id"], d["score"], *d["box"], points])
        stream.flush()


def _coco(records: Iterable[Record], stream: TextIO, labels: Sequence[str]) -> None:
    categories, count = dict(enumerate(labels)), 0
    with tempfile.TemporaryFile("w+", encoding="ascii") as annotations:
        stream.write('{"images": [')
        for image, record in enumerate(records, start=1):
            facts = {key: record[key] for key in ("width", "height", "frame") if key in record}
            stream.write("," * (image > 1) + "\n" + json.dumps({"id": image, "file_name": record["source"], **facts}))
            for d in record["detections"]:
                count, box, categories[d["class_id"]] = count + 1, xywh(d["box"]), d["label"]
                row = {"id": count, "image_id": image, "category_id": d["class_id"], "bbox": box, "score": d["score"]}
                row |= {"area": round(box[2] * box[3], 3), "iscrowd": 0}
                if "landmarks" in d:
                    row["keypoints"] = [value for point in d["landmarks"] for value in (*point, 2)]
                annotations.write("," * (count > 1) + "\n" + json.dumps(row))
        stream.write('\n], "annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, stream)
    names = [{"id": number, "name": name} for number, name in sorted(categories.items())]
    print(f'\n], "categories": {json.dumps(names)}}}', file=stream, flush=True)


def _yolo_lines(record: Record) -> str:
    lines = []
    for d in record["detections"]:
        (x, y, width, height), sizes = xywh(d["box"]), [record["width"], record["height"]] * 2
        fractions = (value / size for value, size in zip((x + width / 2, y + height / 2, width, height), sizes))
        lines.append(f"{d['class_id']} {' '.join(f'{value:.6f}' for value in fractions)}\n")
    return "".join(lines)


def _yolo(records: Iterable[Record], stream: TextIO, labels: Sequence[str]) -> None:
    for record in records:
        print(f"# {_title(record)}\n{_yolo_lines(record)}", end="", file=stream, flush=True)


def write_yolo_files(records: Iterable[Record], folder: Path, sources: Iterable[str]) -> None:
    """One for each picture, and for a video a folder with one for each frame."""
    paths = output_paths(sources, folder, lambda _: ".txt")
    for record in records:
        if record["source"] in paths:
            path = Path(paths[record["source"]])
            if "frame" in record:
                path = path.with_name(Path(record["source"]).name) / f"{record['frame']:06}.txt"
            write_bytes(path, _yolo_lines(record).encode())


WRITERS: dict[str, Writer] = {"table": _table, "jsonl": _jsonl, "coco": _coco, "yolo": _yolo, "csv": _csv}
