"""CSV, read by Arrow. Arrow needs rows of one width, so irregular rows are first padded or trimmed."""

import io
import re
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files.csv_header import SEARCHED_LINES, header_naming
from sketchwood.workers.input.files.input_file import LONGEST_LINE, FileContent
from sketchwood.workers.input.files.raw_rows import RawRows, locate
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import Problems

_UNDECODED = re.compile("[\udc80-\udcff]")
_QUOTED = '"[^"]*(?:""[^"]*)*"'


class CsvTable:
    def __init__(self, content: FileContent, inputs: Mapping[str, str] | None, options: FileOptions) -> None:
        self._content, self._encoding = content, options.encoding
        self._line = 1  # of the next block's start
        blocks = map(self._checked, content.text_blocks(options.encoding))
        first = next(blocks, "")
        lines = list(islice(io.StringIO(first), SEARCHED_LINES))
        header = self._header = header_naming(inputs or {}, lines, options.separator)
        if inputs is None:
            inputs = {name.strip(): name for name in header.names if name.strip()}
        self._places = locate(header.names, inputs, options.absent) if header.names else {}
        self._header_line = lines[header.lines - 1] if lines else ""
        self._blocks = chain([first[sum(map(len, lines[: header.lines])) :]], blocks)
        self._line += header.lines
        self._unfinished = ""  # a quoted value that goes on in the next block
        self.separator = header.separator

    def __iter__(self) -> Iterator[RawRows]:
        for block in self._blocks:
            if block and self._header.names:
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

    def _parse(self, data: bytes | pa.Buffer) -> tuple[pa.Table, dict[str, Raw]]:
        """The wanted columns and the last one, and the wanted ones by field."""
        names = [str(index) for index in range(len(self._header.names))]
        wanted = dict.fromkeys([*(names[place] for place in self._places.values()), names[-1]], pa.string())
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted), check_utf8=False),
        )
        return table, {field: table[names[at]].chunk(0) for field, at in self._places.items()}

    def _read_regular(self, block: str) -> RawRows | None:
        """None unless every line is a full row."""
        if self._header.padded or self._header_line in block or block[0] == "\ufeff":
            return None
        try:
            table, columns = self._parse(data := block.encode())
        except (pa.ArrowInvalid, UnicodeError):
            return None
        if len(table) != data.count(b"\n") or any(c[-1].as_py().endswith("\n") for c in table.columns):
            return None
        if pc.min(reduce(pc.add, map(pc.binary_length, table.columns))).as_py() == 0:  # perhaps an empty row
            return None
        first, lines, read = self._line, cache(lambda: block.split("\n")), self._content.bytes_read
        self._line += len(table)
        return RawRows(len(table), columns, {}, lambda row: (first + row, lines()[row]), read)

    def _read_irregular(self, block: str, last: bool) -> RawRows:
        header, mark = self._header, re.escape(self.separator)
        texts = self._row_texts(block, last)
        damaged = not block.isascii() and _UNDECODED.search(block)
        rows = pa.array([_UNDECODED.sub("?", text) for text in texts] if damaged else texts, pa.string())
        rows = pc.utf8_ltrim(rows, "\ufeff")
        heights = pc.count_substring(rows, "\n").to_numpy() + 1
        lines = self._line + heights.cumsum() - heights
        self._line += int(heights.sum())
        # Files that were joined end to end repeat the header. In a single column it could be a value.
        repeated = f"|{re.escape(_UNDECODED.sub('?', self._header_line[:-1]))}" if header.named > 1 else ""
        pad = " *" if header.padded else ""
        blank = pc.match_substring_regex(rows, rf'^(\s*|{pad}("")?({mark}{pad}("")?)*{repeated})$')
        kept = np.flatnonzero(pc.invert(blank))
        rows, lines = rows.take(kept), lines[kept]
        if header.padded and ('"' in block or "  " in block):
            rows = pc.replace_substring_regex(rows, f"({mark}|^) *({_QUOTED})?", r"\1\2")
        elif header.padded:  # the same, seven times as fast
            rows = pc.replace_substring(pc.utf8_ltrim(rows, " "), f"{self.separator} ", self.separator)
        rows, problems = self._evened(rows)
        for row, at in enumerate(kept if damaged else ()):
            if _UNDECODED.search(texts[at]):
                problems.setdefault(row, f"the text is not {self._encoding}")
        ended = pc.binary_join_element_wise(rows, "", "\n")
        columns = self._parse(ended.buffers()[2])[1] if len(rows) else {}
        read = self._content.bytes_read
        return RawRows(len(rows), columns, problems, lambda row: (int(lines[row]), texts[kept[row]]), read)

    def _evened(self, rows: pa.Array) -> tuple[pa.Array, Problems]:
        """Every row with the header's number of cells. Those of a bad row are empty."""
        separator, mark = self.separator, re.escape(self.separator)
        width, named = len(self._header.names), self._header.named
        full = mark.join([f'(?:{_QUOTED}|[^"{mark}][^{mark}]*|)'] * width)
        is_odd = pc.invert(pc.match_substring_regex(rows.view(pa.binary()), f"^{full}$"))
        odd = rows.filter(is_odd)
        unescaped = pc.replace_substring(odd, '""', "")
        unquoted = pc.replace_substring_regex(unescaped, f'(^|{mark})"[^"]*"', r"\1x")
        is_open = np.asarray(pc.match_substring_regex(unquoted, f'(^|{mark})"'))
        cells = pc.count_substring(unquoted, separator).to_numpy() + 1
        trimmed = pc.replace_substring_regex(odd, f'({mark}("")?)+$', "")
        filled = cells - pc.subtract(*(pc.count_substring(r, separator) for r in (odd, trimmed))).to_numpy()
        is_bad = is_open | (cells < named) | (filled > width)
        problems, places = {}, np.flatnonzero(is_odd).tolist()
        for row in np.flatnonzero(is_bad):
            uneven = f"the row has {cells[row]} cells, and the header has {named}"
            problems[places[row]] = "a quote is opened and not closed" if is_open[row] else uneven
        padding = pc.binary_repeat(separator, width - np.where(is_bad, 1, filled))
        even = pc.binary_join_element_wise(pc.if_else(is_bad, "", trimmed), padding, "")
        return pc.replace_with_mask(rows, is_odd, even), problems

    def _row_texts(self, block: str, last: bool) -> list[str]:
        """A quoted value may span lines. A stray quote rejects only its own line."""
        if '"' not in block:
            return block.split("\n")[:-1]
        mark, pad = re.escape(self.separator), " *+" if self._header.padded else ""
        opened = '"[^"]*+(?:""[^"]*+)*+'
        cell = f'{pad}(?:{opened}"|(?!")[^{mark}\n]*+)'
        unfinished = "" if last else rf"|{pad}{opened}\Z"
        row = f'[^"\n]*+(?=\n)|(?:{cell}{mark})*+(?:{cell}(?=\n){unfinished})|.*'
        texts = re.findall(f"({row})\n?", block)[:-1]
        self._unfinished = texts.pop() if texts[-1].endswith("\n") else ""
        return texts
