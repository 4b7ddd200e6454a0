"""Feeds `run`'s engine the rows that it has not counted yet."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.stream import Stream
from sketchwood.workers.agents.local.file_list import FileRead
from sketchwood.workers.agents.local.known_files.index import CONTENT_FORMAT, KnownFile
from sketchwood.workers.agents.local.known_files.plan import Overlap, Planner, Reading
from sketchwood.workers.agents.local.run import LocalRun
from sketchwood.workers.cli.file_input import partition_key
from sketchwood.workers.cli.file_reader import FileReader
from sketchwood.workers.input.files import InputFile, partitions_of
from sketchwood.workers.input.files.fingerprint import scan_file

_LARGE_BYTES = 1 << 20  # a smaller file is read in one chunk, so it fails before any of its rows is fed


@dataclass
class FileCounter:
    engine: LocalRun
    reader: FileReader
    state: Path
    partitions: int
    key: str | None
    _is_in_a_file: bool = False

    def count(self, inputs: Sequence[tuple[Stream, InputFile]], overlap: Overlap | None) -> None:
        options, readings = self.reader.options, {}
        for name, stream in {stream.name: stream for stream, _ in inputs}.items():
            scans = [scan_file(file, stream.inputs, options) for s, file in inputs if s.name == name]
            for reading in Planner(stream, self.engine.file_list, options, overlap).plan(scans):
                readings[reading.scan.file] = reading
        for stream, files in groupby(inputs, lambda pair: pair[0]):
            try:
                for _, file in files:
                    self._count_file(stream, readings[file])
            except SketchwoodError:
                if not self._is_in_a_file:
                    self.engine.save()  # keeps the files that were counted before this one
                raise
            self.engine.save()

    def _count_file(self, stream: Stream, reading: Reading) -> None:
        scan, name = reading.scan, reading.scan.file.name
        if reading.copy_of:
            _say(f"{name}: skipped, since its rows are in {reading.copy_of.scan.file.name}.")
            return
        if scan.format != "parquet":
            scan.file.last_line = scan.header_lines + reading.lines
        if reading.known is not None:
            self._count_new_rows(stream, reading, reading.known)
        elif not scan.size:  # the reader checks the header, and says that there are no rows
            list(self.reader.read(stream, scan.file, folder=self.state))
        if reading.lines < scan.fingerprint.lines:
            _say(
                f"warning: {name}: line {scan.line_number(reading.lines):,} seems half written, "
                "and is left for a later run. If it is whole, end it with a line break."
            )

    def _count_new_rows(self, stream: Stream, reading: Reading, known: KnownFile) -> None:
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
            if not self._is_in_a_file:
                self._is_in_a_file = True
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
        for chunk in self.reader.read(stream, file, start_row=start_row, folder=self.state):
            self.engine.save_if_due()
            begin()
            partition_of_row = partitions_of(chunk.batch, self.partitions, partition_key(stream, self.key))
            left_out = [row.row for row in chunk.rejected], chunk.filtered
            self.engine.feed(stream.name, known.id, chunk.batch, partition_of_row, chunk.next_row, *left_out)
            if not reading.is_older:
                last = chunk.next_row - 1
                known.content.last_row_rejected = (
                    last in left_out[0][-1:] and last not in chunk.batch.offsets[-1:]
                )
        begin()
        if not reading.is_older:
            describe()
            file_list.finish(stream.name, known.id)
        self._is_in_a_file = False


def _say(text: str) -> None:
    print(text, file=sys.stderr)
