"""Finds a CSV file's header, below any title rows, and with it the separator."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sketchwood.workers.input.files.input_file import LONGEST_LINE
from sketchwood.workers.input.files.raw_rows import folded_name

csv.field_size_limit(2 * LONGEST_LINE)

SEARCHED_LINES = 50
_SEPARATORS = ",;\t|"


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int  # from the start of the file to the end of the header
    padded: bool  # "a, b, c": the spaces belong to the separator

    @property
    def named(self) -> int:
        """The fewest cells in a full row: a separator at the header's end adds none."""
        return max((index + 1 for index, name in enumerate(self.names) if name), default=0)

    def cells(self, lines: Sequence[str]) -> list[str] | None:
        """Those of the row that `lines` begin with. None if a quote is left open."""
        ended = [*(f"{line}\n" for line in lines), ""]
        reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=self.padded)
        with suppress(csv.Error):
            row = next(reader)
            return row if reader.line_num <= len(lines) else None
        return None


def header_naming(inputs: Mapping[str, str], lines: Sequence[str], separator: str | None) -> Header:
    """The row that names most of the fields, or else the first full row, split to give the most words."""
    wanted = set(map(folded_name, [*inputs, *inputs.values()]))

    def named(header: Header) -> tuple[int, int]:
        return len(wanted.intersection(map(folded_name, header.names))), len(header.names)

    rows = [row for candidate in separator or _SEPARATORS for row in _rows(lines, candidate)]
    best = max(rows, key=named, default=None)
    if best and named(best)[0]:
        return best
    candidates = [_first_full_row(lines, candidate) for candidate in separator or _SEPARATORS]
    return max(candidates, key=lambda row: (sum(name[:1].isalpha() for name in row.names), -row.lines))


def _first_full_row(lines: Sequence[str], separator: str) -> Header:
    rows = [row for row in _rows(lines, separator) if any(row.names)]
    if not rows:
        return Header([], separator, len(lines), False)
    [(width, _)] = Counter(len(row.names) for row in reversed(rows)).most_common(1)
    at = next((at for at, row in enumerate(rows) if any(row.names[width // 2 :])), 0)
    return rows[at + 1] if at + 1 < len(rows) and _is_above_names(rows[at], rows[at + 1]) else rows[at]


def _is_above_names(row: Header, below: Header) -> bool:
    """A spreadsheet's merged cells, which each head several columns, leave gaps."""
    names = below.names[: below.named]
    has_gaps = "" in row.names[1 : len(names)]
    return has_gaps and len(set(names)) == len(names) and all(name[:1].isalpha() for name in names)


def _rows(lines: Sequence[str], separator: str) -> list[Header]:
    rows = []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    with suppress(csv.Error):
        for names in reader:
            nearby = lines[reader.line_num - 1 : reader.line_num + 1]
            padded = len(names) > 1 and all(line.count(f"{separator} ") >= len(names) - 1 for line in nearby)
            rows.append(Header(names, separator, reader.line_num, padded))
    return rows
