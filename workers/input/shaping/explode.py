"""Turns records into a row for each element of a list in them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import Ints, Mask
from sketchwood.schemas.batch import ELEMENT, SIBLING, Batch
from sketchwood.schemas.stream import RECORD, WHOLE_RECORD, Stream, is_outside_value
from sketchwood.workers.input.records.raw import Mixed, Raw, TimeCounts
from sketchwood.workers.input.records.rows import RowReader

ITSELF = "value"  # the path of an element that is one value, and not an object
SIBLING_HEADER = "sketchwood.sibling"  # `send` makes a record of each row, and this keeps them apart
_MOST_ROWS = 100_000  # of one record
_MOST_COPIED = 16 << 20  # bytes of a record's own values, in all its rows, or else
_MOST_COPIED_A_ROW = 256


class Elements(NamedTuple):
    """Of some records' lists, end to end."""

    counts: Ints
    columns: Mapping[str, Raw]  # by path
    problems: dict[int, str]


class Exploded(NamedTuple):
    """A record that cannot be read is one row, with its problem. One with an empty list is none."""

    columns: dict[str, Raw]  # by field
    problems: dict[int, str]
    records: Ints  # of each row
    elements: Ints  # each row's place in its list, or -1 for a whole record
    siblings: Ints
    empty: Ints  # records

    def read(self, reader: RowReader, offsets: Ints, times: Ints | None, filtered: list[int]) -> Batch:
        """`offsets` and `times` are the records'."""
        filtered += offsets[self.empty].tolist()
        times, offsets = None if times is None else times[self.records], offsets[self.records]
        places = {ELEMENT: self.elements, SIBLING: self.siblings}
        return reader.read(self.columns, offsets, self.problems, times, filtered=filtered, places=places)

    def reason(self, row: int, list_path: str) -> str:
        """For a rejection, with the element that it is about."""
        element = self.elements[row]
        return (
            self.problems[row] if element < 0 else f"{list_path.strip('.')}[{element}]: {self.problems[row]}"
        )


class Exploder:
    """A path is looked for in the element and then in the record, unless it names one of them."""

    def __init__(self, stream: Stream) -> None:
        self.list_path = path = str(stream.explode)
        self.in_element: dict[str, str] = {}  # paths by field
        self.in_record: dict[str, str] = {}
        has_values = path in stream.inputs.values()
        for field, its_path in stream.inputs.items():
            if its_path == path or its_path.startswith(f"{path}."):
                self.in_element[field] = its_path.removeprefix(path).removeprefix(".") or ITSELF
            elif is_outside_value(its_path) or its_path.startswith(RECORD) or has_values:
                self.in_record[field] = its_path.removeprefix(RECORD)
            else:
                self.in_element[field] = its_path
                if path != WHOLE_RECORD:
                    self.in_record[field] = its_path
        self._id_fields = stream.behind([stream.unique.field]) if stream.unique else []
        deciding = [self.in_element[field] for field in stream.deciding if field in self.in_element]
        self.deciding = deciding if stream.where else None  # paths in the element
        self.has_values = has_values  # the list is of single values

    def rows(
        self, elements: Elements, of_records: Mapping[str, Raw], problems: dict[int, str], *, keep_empty: bool
    ) -> Exploded:
        """`of_records` goes by field. With `keep_empty`, a record with no elements is a row by itself."""
        counts, total = elements.counts, int(elements.counts.sum())
        problems = _oversized(counts, of_records) | problems
        sizes, is_whole = counts.copy(), counts == 0 if keep_empty else np.zeros(len(counts), np.bool_)
        is_whole[list(problems)] = True
        sizes[is_whole] = 1
        records, firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        places = np.where(is_whole[records], -1, np.arange(len(records)) - firsts[records])
        sources = np.where(places < 0, total, (np.cumsum(counts) - counts)[records] + places)
        columns: dict[str, Raw] = {}
        siblings = np.maximum(places, 0) * bool(self._id_fields)
        for field in {**self.in_element, **self.in_record}:
            own = elements.columns[self.in_element[field]] if field in self.in_element else pa.nulls(total)
            shared = of_records.get(field, pa.nulls(len(counts)))
            if field in self._id_fields:
                siblings[np.append(present(own), False)[sources]] = 0
            if not is_whole.any() and not present(shared).any():
                columns[field] = own
                continue
            has_own = np.append(present(own), False)[sources]
            columns[field] = Mixed([own, shared], np.where(has_own, sources, total + records))
        is_bad = np.isin(sources, list(elements.problems))
        by_row = {row: elements.problems[sources[row]] for row in np.flatnonzero(is_bad).tolist()}
        # Such a row lacks the elements that `where` would judge, so its problem is never incidental.
        by_row |= {int(firsts[record]): str(reason) for record, reason in problems.items()}
        return Exploded(columns, by_row, records, places, siblings, np.flatnonzero(sizes == 0))

    def written_path(self, field: str) -> str:
        """Where a record that is made of one row has the field."""
        if field not in self.in_element:
            return self.in_record[field]
        inside = "" if self.has_values and self.in_element[field] == ITSELF else self.in_element[field]
        return f"{self.list_path}.{inside}".strip(".")


def _oversized(counts: Ints, of_records: Mapping[str, Raw]) -> dict[int, str]:
    """A record's values are copied to each of its rows, so a small record could fill any memory."""
    copied = sum((_lengths(column) for column in of_records.values()), np.zeros(len(counts), np.int64))
    too_wide = np.flatnonzero((counts * copied > _MOST_COPIED) & (copied > _MOST_COPIED_A_ROW))
    reasons = dict.fromkeys(too_wide.tolist(), "the record's own values are too long to copy to so many rows")
    too_long = np.flatnonzero(counts > _MOST_ROWS).tolist()
    return reasons | dict.fromkeys(too_long, f"the list has more than {_MOST_ROWS:,} elements")


def present(raw: Raw) -> Mask:
    return _lengths(raw) > 0


def _lengths(raw: Raw) -> Ints:
    """0 where there is no value, and otherwise 1 more than the bytes of a text."""
    if isinstance(raw, Mixed):
        in_parts: Sequence[Ints] = [_lengths(part) for part in raw.parts]
        return np.concatenate(in_parts)[raw.places]
    if isinstance(raw, list):
        return np.array([1 + len(v) if isinstance(v, str | bytes) else v is not None for v in raw], np.int64)
    array = raw.integers if isinstance(raw, TimeCounts) else raw
    is_text = array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    lengths = pc.add(pc.binary_length(array), 1).fill_null(0) if is_text else array.is_valid()
    return np.asarray(lengths.to_numpy(zero_copy_only=False), np.int64)
