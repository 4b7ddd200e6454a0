"""CSV. Arrow reads blocks in which every line is a full row, and the csv module sorts out the rest."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.file_options import FileOptions
from sketchwood.schemas.files.csv_header import SEARCHED_LINES, any_header, header_naming
from sketchwood.schemas.files.input_file import LONGEST_LINE, Content
from sketchwood.schemas.files.raw_rows import RawRows, locate
from sketchwood.schemas.records.raw import Raw
from sketchwood.schemas.records.rows import Problems

_UNDECODED = re.compile("[\udc80-\udcff]")


class CsvTable:
    def __init__(self, content: Content, inputs: Mapping[str, str] | None, options: FileOptions) -> None:
        self._content = content
        self._encoding = options.encoding
        self._line = 1  # of the next block's start
        blocks = map(self._checked, content.text_blocks(options.encoding))
        first = next(blocks, "")
        lines = list(islice(io.StringIO(first), SEARCHED_LINES))
        header = (
            header_naming(inputs, lines, options.separator)
            if inputs
            else any_header(lines, options.separator)
        )
        if inputs is None:
            inputs = {name.strip(): name for name in header.names if name.strip()}
        self._places = locate(header.names, inputs, options.absent) if header.names else {}
        self._header = header
        self._header_line = lines[header.lines - 1] if lines else ""
        self._named = header.named
        self._blocks = chain([first[sum(map(len, lines[: header.lines])) :]], blocks)
        self._line += header.lines
        self._unfinished = ""  # a quoted value that goes on in the next block
        self.separator = header.separator

    def __iter__(self) -> Iterator[RawRows]:
        for block in self._blocks:
            if block:
                block, self._unfinished = self._unfinished + block, ""
                yield self._read_regular(block) or self._read_irregular(block, last=len(block) > LONGEST_LINE)
        if self._unfinished:
            yield self._read_irregular(self._unfinished, last=True)

    def _checked(self, block: str) -> str:
        if self._encoding is None and not block.isascii() and (found := _UNDECODED.search(block)):
            line = self._line + block.count("\n", 0, found.start())
            raise SketchwoodError(
                f"line {line} is not UTF-8. State the encoding, such as --encoding cp1252 for a file from "
                "Windows, or pass --encoding utf-8 to reject such lines and read the others."
            )
        if self._line == 1 and "\0" in block[:4]:
            raise SketchwoodError("this is not text, or its encoding must be stated: --encoding utf-16-le.")
        return block

    def _read_regular(self, block: str) -> RawRows | None:
        if self._header.padded or not self._places or self._header_line in block or block[0] == "\ufeff":
            return None
        names = [str(index) for index in range(len(self._header.names))]
        wanted = dict.fromkeys([*(names[place] for place in self._places.values()), names[-1]], pa.string())
        try:
            data = block.encode()
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=wanted, include_columns=list(wanted), check_utf8=False
                ),
            )
        except (pa.ArrowInvalid, UnicodeError):
            return None
        if len(table) != data.count(b"\n") or table[names[-1]][-1].as_py().endswith("\n"):
            return None
        if pc.min(reduce(pc.add, map(pc.binary_length, table.columns))).as_py() == 0:  # perhaps an empty row
            return None
        columns: dict[str, Raw] = {field: table[names[at]].chunk(0) for field, at in self._places.items()}
        first_line, lines = self._line, cache(lambda: block.split("\n"))
        self._line += len(table)
        return RawRows(
            len(table), columns, {}, lambda row: (first_line + row, lines()[row]), self._content.bytes_read
        )

    def _read_irregular(self, block: str, last: bool) -> RawRows:
        lines = io.StringIO(block).readlines()
        width = len(self._header.names)
        damaged = not block.isascii() and _UNDECODED.search(block)
        cells: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        problems: Problems = {}
        for start, end, row in self._split(lines, last):
            if row is not None and (not any(row) or lines[start].isspace() or self._is_header(lines[start])):
                continue
            if row is None or len(row) != width or damaged:
                if problem := self._problem(row):
                    problems[len(starts)], row = problem, []
                row = [*(row or ()), *[""] * width][:width]
            cells += row
            starts.append(start)
            ends.append(end)
        first_line = self._line
        self._line += len(lines) - self._unfinished.count("\n")
        return RawRows(
            len(starts),
            {field: pa.array(cells[at::width], pa.string()) for field, at in self._places.items()},
            problems,
            lambda row: (first_line + starts[row], "".join(lines[starts[row] : ends[row]])[:-1]),
            self._content.bytes_read,
        )

    def _split(self, lines: list[str], last: bool) -> Iterator[tuple[int, int, list[str] | None]]:
        """Each row's lines and cells. A stray quote costs its own line, never the ones after it."""
        self._unfinished = ""
        start = 0
        while start < len(lines):
            first = start
            reader = self._reader(map(lines.__getitem__, range(first, len(lines))), strict=True)
            try:
                for row in reader:
                    yield start, (start := first + reader.line_num), row
            except csv.Error:
                if first + reader.line_num == len(lines) and not last:
                    self._unfinished = "".join(lines[start:])
                    return
                row = next(self._reader(iter([lines[start]]), strict=False))
                yield start, (start := start + 1), None if row[-1].endswith("\n") else row

    def _reader(self, lines: Iterator[str], strict: bool) -> Any:
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self._header.padded, strict=strict
        )

    def _is_header(self, line: str) -> bool:
        """Files that were joined end to end repeat it. In a single column it could be a value."""
        return line.removeprefix("\ufeff") == self._header_line and self._named > 1

    def _problem(self, row: list[str] | None) -> str | None:
        if row is None:
            return "a quote is opened and not closed"
        if len(row) < self._named or any(row[len(self._header.names) :]):
            return f"the row has {len(row)} cells, and the header has {self._named}"
        if any(map(_UNDECODED.search, row)):
            return f"the text is not {self._encoding}"
        return None
