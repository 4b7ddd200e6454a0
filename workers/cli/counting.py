"""Feeds `run`'s engine the rows that it has not counted yet."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from sketchwood.schemas.definitions import JoinSide
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.joins import NO_TIME
from sketchwood.schemas.stream import Stream
from sketchwood.workers.agents.local.file_list import FileRead
from sketchwood.workers.agents.local.file_rows import FileInTime, FileRows, in_time_order, order_of
from sketchwood.workers.agents.local.known_files.index import CONTENT_FORMAT, KnownFile
from sketchwood.workers.agents.local.known_files.plan import Overlap, Planner, Reading
from sketchwood.workers.agents.local.run import LocalRun
from sketchwood.workers.cli.file_input import partition_key
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.input.files import InputFile, partitions_of, read_file
from sketchwood.workers.input.files.fingerprint import scan_file

_LARGE_BYTES = 1 << 20  # a smaller file is read in one chunk, so it fails before any of its rows is fed


@dataclass
class FileCounter:
    engine: LocalRun
    reader: FileReader
    state: Path
    partitions: int
    key: str | None
    _begun: set[Reading] = field(default_factory=set)  # and not finished

    def count(self, inputs: Sequence[tuple[Stream, InputFile]], overlap: Overlap | None) -> None:
        options, readings = self.reader.options, {}
        for name, stream in {stream.name: stream for stream, _ in inputs}.items():
            scans = [scan_file(file, stream.inputs, options) for s, file in inputs if s.name == name]
            for reading in Planner(stream, self.engine.file_list, options, overlap).plan(scans):
                readings[reading.scan.file] = reading
        timed = [pair for pair in inputs if self._goes_by_time(pair[0])]
        timed = timed if len(timed) > 1 else []
        others = [pair for pair in inputs if not (timed and self._goes_by_time(pair[0]))]
        for stream, files in groupby(others, lambda pair: pair[0]):
            runs = (run for _, file in files for run in self._runs_of(stream, readings[file]))
            self._feed((stream.name, [run]) for run in runs)
        if timed:
            timed.sort(key=lambda pair: (pair[0].name, pair[1].name))
            self._feed(in_time_order([self._in_time(stream, readings[file]) for stream, file in timed], _say))

    def _goes_by_time(self, stream: Stream) -> bool:
        """Whether its rows meet those of other files: their labels, or their repeats."""
        is_joined = any(isinstance(user, JoinSide) for user in self.engine.pipeline.users_of(stream.name))
        return stream.time is not None and (is_joined or stream.unique is not None)

    def _in_time(self, stream: Stream, reading: Reading) -> FileInTime:
        start, file_list = NO_TIME, self.engine.file_list
        if reading.known and not reading.copy_of and reading.scan.size:
            counted = file_list.rows_counted(stream.name, file_list.reads(stream.name, reading.known.id))
            if reading.has_grown or counted is not None:
                batches = (chunk.batch for chunk in read_file(reading.scan.file, stream, self.reader.options))
                start = int(order_of(first)[0]) if (first := next(batches, None)) else NO_TIME
        return FileInTime(stream.name, self._runs_of(stream, reading), start)

    def _feed(self, lots: Iterable[tuple[str, list[FileRows]]]) -> None:
        try:
            for stream, pieces in lots:
                self.engine.feed_together(stream, pieces)
        except SketchwoodError:
            if not self._begun:
                self.engine.save()  # keeps the files that were counted before this one
            raise
        self.engine.save()

    def _runs_of(self, stream: Stream, reading: Reading) -> Iterator[FileRows]:
        scan, name = reading.scan, reading.scan.file.name
        if reading.copy_of:
            _say(f"{name}: skipped, since its rows are in {reading.copy_of.scan.file.name}.")
            return
        if scan.format != "parquet":
            scan.file.last_line = scan.header_lines + reading.lines
        if reading.known is not None:
            yield from self._new_rows(stream, reading, reading.known)
        elif not scan.size:  # the reader checks the header, and says that there are no rows
            list(self.reader.read(stream, scan.file, folder=self.state))
        if reading.lines < scan.fingerprint.lines:
            _say(
                f"warning: {name}: line {scan.line_number(reading.lines):,} seems half written, "
                "and is left for a later run. If it is whole, end it with a line break."
            )

    def _new_rows(self, stream: Stream, reading: Reading, known: KnownFile) -> Iterator[FileRows]:
        file, file_list = reading.scan.file, self.engine.file_list
        reads = reading.head_start or file_list.reads(stream.name, known.id)
        if reading.has_grown:
            reads = {
                user: FileRead(read.name, rows=read.rows - (read.finished and reading.rereads_last_row))
                for user, read in reads.items()
            }

        def describe() -> None:
            file_list.describe(stream.name, known.id, CONTENT_FORMAT.encode(known.content))

        def begin() -> None:
            """A file is listed only with its first rows, so one that cannot be read leaves no trace."""
            if reading not in self._begun:
                self._begun.add(reading)
                file_list.begin(stream.name, known.id, known.name if reading.is_older else file.name, reads)
                describe()

        if (start_row := file_list.rows_counted(stream.name, reads)) is None:
            if reading.is_migrated:
                describe()
            _say(f"{file.name}: already counted in {self.state}.")
            return
        if start_row:
            _say(f"{file.name}: going on after the {start_row:,} rows already counted.")
        if reading.scan.size > _LARGE_BYTES:
            self.engine.save()
        for chunk in self.reader.read(
            stream, file, start_row=start_row, folder=self.state, has_bar=not self._begun
        ):
            self.engine.save_if_due()
            begin()
            batch, rejected, last = chunk.batch, [row.row for row in chunk.rejected], chunk.next_row - 1
            partitions = partitions_of(batch, self.partitions, partition_key(stream, self.key))
            yield FileRows(known.id, batch, partitions, chunk.next_row, rejected, sorted(chunk.filtered))
            if not reading.is_older:
                known.content.last_row_rejected = last in rejected[-1:] and last not in batch.offsets[-1:]
        begin()
        if not reading.is_older:
            describe()
            file_list.finish(stream.name, known.id)
        self._begun.remove(reading)


def _say(text: str) -> None:
    print(text, file=sys.stderr)
