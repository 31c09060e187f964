"""Takes sources through a detector, draws the results, and gives them as records."""

import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Protocol

from graphrt.arithmetic import divide_round_up
from graphrt.detect import video
from graphrt.detect.reader import Reader
from graphrt.detect.sources import Failure, Frame, Source
from graphrt.errors import Error
from graphrt.formats.files import make_folder, write_bytes
from graphrt.jobs.journal import Journal
from graphrt.jobs.names import live_stems, output_paths
from graphrt.jobs.records import Record
from graphrt.jobs.work import Result, Runner, drawn_suffix, picture_suffix


class Progress(Protocol):
    def start(self, total: int, done: int) -> None:
        """A total of 0 is unknown."""

    def advance(self) -> None: ...


class Job:
    def __init__(
        self,
        runner: Runner,
        sources: Sequence[Source],
        *,
        progress: Progress,
        report: Callable[[Error], None],
        draw: Path | None = None,
        reader: Reader | None = None,
        tracks: bool = False,
    ) -> None:
        """What fails is given to `report`, and skipped. `draw` is the folder for drawings."""
        self._runner = runner
        self.sources = sources
        self._progress = progress
        self._report = report
        self._reader = reader or Reader()
        self._tracks = tracks
        self.stride = self._reader.stride
        self.is_live = any(source.is_live for source in sources)
        self.files = [source.path for source in sources if not (source.problem or source.is_live)]
        self.failed: set[Source] = set()
        self.drawn_files: list[Path] = []
        self._drawings: dict[str, str] = {}
        """Where each source's goes. A live one's suffix is added once it turns out to be a picture or a video."""
        self._videos: dict[Source, video.VideoWriter] = {}
        if draw:
            self._drawings = output_paths(self.files, draw, drawn_suffix)
            self._drawings |= live_stems(sources, draw, taken=self._drawings.values())
        if self.is_live or any(source.is_video for source in sources):
            video.import_av()  # If it is missing, say so before any work is done.
        if draw:
            make_folder(draw)

    def records(self, journal: Journal | None = None) -> Generator[Record, None, None]:
        """Those that the journal lacks. Each comes after its picture has been drawn."""
        first_frames = self._first_frames(journal) if journal else dict.fromkeys(self.sources, 0)
        self._progress.start(self._total(), done=journal.record_count if journal else 0)

        # A live source cannot be run again, so its drawing is kept however the job ends.
        with self._reader, closing(ExitStack()) as until_the_end:
            results = self._runner.map(self._frames(first_frames))
            for source, results_of_source in itertools.groupby(results, lambda result: result.source):
                with ExitStack() as until_the_next_source:
                    drawings = until_the_end if source.is_live else until_the_next_source
                    for record in self._draw_and_report(source, results_of_source, drawings):
                        if record.get("frame", 0) >= first_frames[source]:
                            self._progress.advance()
                            yield record
                if journal and source.is_video and source not in self.failed:
                    journal.finish_video(source.path)

    def _first_frames(self, journal: Journal) -> dict[Source, int]:
        """For each source that must be run, the first frame whose record is lacking."""
        unfinished = {source for source in self.sources if not journal.is_finished(source.path)}
        tracked = {source.sequence for source in unfinished if self._tracks} - {None}
        first_frames = {}
        for source in self.sources:
            if source in unfinished:
                first_frames[source] = journal.next_frame(source.path)
            elif source.sequence in tracked:  # A finished picture, which the tracker must see again.
                first_frames[source] = 1
        return first_frames

    def _total(self) -> int:
        if self.is_live:
            return 0
        counts = [video.count_frames(source.path) if source.is_video else 1 for source in self.sources]
        return sum(divide_round_up(count, self.stride) for count in counts)

    def _frames(self, first_frames: Mapping[Source, int]) -> Iterator[Frame | Failure]:
        for frame in self._reader.in_order(first_frames, decode=self._runner.decodes_here):
            is_done = isinstance(frame, Frame) and (frame.number or 0) < first_frames[frame.source]
            # A drawn video is written in one piece, and ids depend on all earlier frames, so those are run again.
            if not is_done or self._drawings or self._tracks:
                yield frame
        yield from self._reader.in_real_time()

    def _draw_and_report(
        self, source: Source, results: Iterator[Result | Failure], drawings: ExitStack
    ) -> Iterator[Record]:
        for result in results:
            if isinstance(result, Result):
                self._save_drawing(result, drawings)
                yield result.record
                continue
            self.failed.add(source)
            self._progress.advance()
            self._report(result.error)
            if result.ends_source and not source.is_live:
                return  # So that a video's records are always its first frames.

    def _save_drawing(self, result: Result, drawings: ExitStack) -> None:
        """A video is finished when `drawings` is closed."""
        source = result.source
        if isinstance(result.drawn, bytes):
            path = self._drawing_path(source, picture_suffix(source.path))
            write_bytes(path, result.drawn)
            self.drawn_files.append(path)
        elif result.drawn is not None and result.playback is not None:
            if source not in self._videos:
                self._videos[source] = drawings.enter_context(self._writing_video(source))
                drawings.callback(self._videos.pop, source)
            self._videos[source].write(result.drawn, result.playback)

    @contextmanager
    def _writing_video(self, source: Source) -> Iterator[video.VideoWriter]:
        path = self._drawing_path(source, ".mp4")
        make_folder(path.parent)
        with video.writing_video(path) as writer:
            yield writer
        self.drawn_files.append(path)

    def _drawing_path(self, source: Source, live_suffix: str) -> Path:
        path = self._drawings[source.path]
        return Path(path + live_suffix if source.is_live else path)
