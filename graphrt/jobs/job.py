"""Takes sources through a detector, and their results to drawings and to a stream or a file."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from graphrt.detect import video
from graphrt.detect.sources import Failure, Frame, Source, ahead, frames_of
from graphrt.errors import Error, FileError
from graphrt.formats.files import make_folder, replacing, write_bytes
from graphrt.jobs.journal import Journal
from graphrt.jobs.names import output_paths
from graphrt.jobs.records import Record
from graphrt.jobs.work import Result, Runner, drawn_suffix
from graphrt.jobs.writers import WRITERS, write_yolo_files


class Progress(Protocol):
    def start(self, total: int, done: int) -> None: ...
    def advance(self) -> None: ...


class Job:
    def __init__(
        self,
        runner: Runner,
        sources: Sequence[Source],
        progress: Progress,
        report: Callable[[Error], None],
        draw: Path | None = None,
    ) -> None:
        """A source that fails is given to `report`, and skipped."""
        self._runner, self._sources, self._progress, self._report = runner, sources, progress, report
        self._files = [source.path for source in sources if not source.problem]
        self._drawings = output_paths(self._files, draw, drawn_suffix) if draw else {}
        if any(source.is_video for source in sources):
            video.library()
        if draw:
            make_folder(draw)
        self.failures = 0

    def records(self, journal: Journal | None = None) -> Iterator[Record]:
        """Those that the journal lacks. Each comes after its picture has been drawn."""
        finished, counts = (journal.finished, journal.frames) if journal else (set(), {})
        todo = [source for source in self._sources if os.path.abspath(source.path) not in finished]
        earlier = {source: counts.get(os.path.abspath(source.path), 0) for source in todo if source.is_video}
        total = sum(video.count_frames(source.path) if source.is_video else 1 for source in self._sources)
        self._progress.start(total, sum(counts.values()))

        def is_new(source: Source, number: int | None) -> bool:
            return number is None or number >= earlier[source]

        # A drawn video is written in one piece, so its earlier frames are run again.
        frames = (
            frame
            for source in todo
            for frame in frames_of(source, decode=self._runner.decodes_here)
            if self._drawings or not isinstance(frame, Frame) or is_new(source, frame.number)
        )
        results = self._runner.map(ahead(frames), bool(self._drawings))
        for source, group in itertools.groupby(results, lambda result: result.source):
            failures = self.failures
            for record in self._drawn(source, group):
                if is_new(source, record.get("frame")):
                    self._progress.advance()
                    yield record
            if journal and source.is_video and failures == self.failures:
                journal.add({"source": source.path})

    def _drawn(self, source: Source, results: Iterator[Result | Failure]) -> Iterator[Record]:
        with ExitStack() as stack:
            writer = None
            for result in results:
                if isinstance(result, Failure):
                    self.failures += 1
                    self._progress.advance()
                    self._report(result.error)
                    return  # A video stops here, so that its records are always its first frames.
                if isinstance(result.drawn, bytes):
                    write_bytes(Path(self._drawings[source.path]), result.drawn)
                elif result.drawn is not None and result.timing:
                    path = Path(self._drawings[source.path])
                    make_folder(path.parent)
                    writer = writer or stack.enter_context(video.writing_video(path))
                    writer.write(result.drawn, result.timing)
                yield result.record

    def save(
        self, output: Path, form: str, labels: Sequence[str], settings: Mapping[str, object], resume: bool
    ) -> None:
        """The output appears when it is whole. `settings` is what must not change before the job is resumed."""
        if output.is_dir() != (form == "yolo") and output.exists():
            raise FileError(f"the format {form} is written to a {'folder' if form == 'yolo' else 'file'}", str(output))
        if output.is_file() and any(os.path.realpath(file) == os.path.realpath(output) for file in self._files):
            raise FileError("this input would be overwritten", str(output))
        make_folder(output.absolute().parent)
        journal, is_whole = Journal(output, settings, resume=resume, is_jsonl=form == "jsonl"), False
        try:
            for record in self.records(journal):
                journal.add(record)
            if form == "yolo":
                write_yolo_files(
                    journal.records(), output, dict.fromkeys([*self._files, *(r["source"] for r in journal.records())])
                )
            else:
                with replacing(output) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
                    WRITERS[form](journal.records(), stream, labels)
            is_whole = True
        finally:
            journal.close(remove=is_whole)
