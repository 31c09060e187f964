"""Runs a job into its output, which appears when it is whole. That of a live source grows line by line."""

import io
import os
from contextlib import closing
from pathlib import Path
from typing import TextIO

from graphrt.errors import FileError
from graphrt.formats.files import is_stream, make_folder, naming_write_errors, open_stream, replacing
from graphrt.jobs.contents import Contents
from graphrt.jobs.job import Job
from graphrt.jobs.journal import Journal
from graphrt.jobs.names import refuse_to_overwrite
from graphrt.jobs.receipt import check_finished_folder, restore_finished_job, write_receipt
from graphrt.jobs.settings import Settings
from graphrt.jobs.writers import WRITERS
from graphrt.jobs.yolo import write_yolo_files


def save(job: Job, output: Path, form: str, *, contents: Contents, settings: Settings, resume: bool) -> None:
    """`form` is a key of WRITERS."""
    with naming_write_errors(output):
        _check_output(job, output, form)
        is_pipe_or_device = is_stream(output)
    if is_pipe_or_device:
        if resume:
            raise FileError("--resume needs a file, but this is a pipe or a device", str(output))
        with naming_write_errors(output):
            _write_through(job, output, form, contents)
        return
    if job.is_live:
        with naming_write_errors(output):
            _save_live(job, output, form, contents)
        return

    if contents.has_masks or contents.landmark_count:  # Then the format decides what is kept of each picture.
        settings = {**settings, "format": form}
    make_folder(output.absolute().parent)
    with Journal(output, job.stride) as journal:
        if not (resume and journal.resume(settings)):
            _start(journal, output, form, settings, resume=resume)
        for record in job.records(journal):
            journal.add(record)
        if form == "yolo":
            files = [*job.files, *(record["source"] for record in journal.records())]
            write_yolo_files(journal.records(), output, contents, files=files)
        else:
            with replacing(output) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
                WRITERS[form](journal.records(), stream, contents)
        if form in ("jsonl", "yolo"):  # A resumed job adds to these. The others it writes anew.
            write_receipt(output, settings, journal)
        journal.discard()


def write(job: Job, stream: TextIO, form: str, contents: Contents) -> None:
    with closing(job.records()) as records:  # If writing fails, the job still finishes its drawings.
        WRITERS[form](records, stream, contents)


def _write_through(job: Job, path: Path, form: str, contents: Contents) -> None:
    with io.TextIOWrapper(open_stream(path), "utf-8", newline="") as stream:
        write(job, stream, form, contents)


def _save_live(job: Job, output: Path, form: str, contents: Contents) -> None:
    """It may never be whole, and cannot be resumed. So there is no journal, and results are written as they come."""
    make_folder(output.absolute().parent)
    if form == "yolo":
        with closing(job.records()) as records:
            write_yolo_files(records, output, contents, files=job.files, sources=job.sources)
    elif form == "coco":  # It is one document, of no use before its end.
        with replacing(output) as temporary:
            _write_through(job, temporary, form, contents)
    else:
        _write_through(job, output, form, contents)


def _check_output(job: Job, output: Path, form: str) -> None:
    if form == "yolo" and output.exists() and not output.is_dir():
        raise FileError(f"the format {form} is written to a folder", str(output))
    if form != "yolo" and os.path.isdir(output):
        raise FileError(f"the format {form} is written to a file", str(output))
    if output.is_file():
        refuse_to_overwrite(job.files, [output])


def _start(journal: Journal, output: Path, form: str, settings: Settings, *, resume: bool) -> None:
    try:
        journal.start(settings)
        if resume and form == "jsonl" and output.is_file():
            restore_finished_job(output, settings, journal)
        if resume and form == "yolo" and output.is_dir():
            check_finished_folder(output, settings)
    except BaseException:
        journal.discard()  # The next --resume would take it for the job, and lose the finished output.
        raise
