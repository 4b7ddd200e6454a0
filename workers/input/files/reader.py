"""Reads a file as a stream of batches, by the rules that Kafka records follow."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import NUMERIC
from sketchwood.schemas.stream import DAY_NUMBERS, Stream, is_outside_value
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files.input_file import InputFile
from sketchwood.workers.input.files.raw_rows import RawRows
from sketchwood.workers.input.files.spellings import (
    date_order,
    first_open_date,
    has_open_dates,
    numeric_date_format,
    spaced_twin,
    without_stray_spaces,
)
from sketchwood.workers.input.files.tables import raw_blocks
from sketchwood.workers.input.records.formats.json import Json
from sketchwood.workers.input.records.raw import Raw
from sketchwood.workers.input.records.rows import RowReader
from sketchwood.workers.input.shaping.explode import Exploded
from sketchwood.workers.input.shaping.file_lists import exploded_blocks
from sketchwood.workers.input.shaping.second_look import look_again

# Sending leaves `where` to the workers, and scoring takes a record with no list for one row.
Purpose = Literal["count", "send", "score"]

_LOOKS_MISSING = pa.array(["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"])


class RejectedRow(NamedTuple):
    row: int
    line: int  # from 1. In Parquet, the row's number from 1.
    reason: str
    text: str


class FileChunk(NamedTuple):
    """Consecutive rows. They are numbered from 0, in `batch.offsets`, and a rejected row uses up a number.

    With `explode`, the rows of one record share its number.
    """

    batch: Batch
    rejected: list[RejectedRow]
    next_row: int
    bytes_read: int
    filtered: list[int]
    problems: dict[int, str]  # by position among the chunk's rows


def read_file(
    file: InputFile | Path | str,
    stream: Stream,
    options: FileOptions = FileOptions(),  # noqa: B008 - frozen
    *,
    start_row: int = 0,
    warn: Callable[[str], None] = lambda _: None,
    purpose: Purpose = "count",
) -> Iterator[FileChunk]:
    file = file if isinstance(file, InputFile) else InputFile(file)
    numeric = [field for field, kind in stream.declared.items() if kind in NUMERIC]
    if stream.time_format == DAY_NUMBERS:
        numeric = list(dict.fromkeys([*numeric, stream.time_column]))
    blocks = _blocks(file, stream, options, numeric, purpose)
    if (first := next(blocks, None)) is None:
        warn(f"{file.name} has no rows.")
        return
    reader = RowReader(
        _with_time_format(stream, _rows_of(*first), file, options), is_sending=purpose == "send"
    )
    plain_texts = [f for f, kind in stream.declared.items() if kind == "text" and f not in stream.derive]
    unwarned = set() if stream.missing else set(plain_texts)
    next_row = 0
    for block, exploded in chain([first], blocks):
        first_row, next_row = next_row, next_row + block.size
        if next_row <= start_row:
            continue
        numbers, rows, filtered = np.arange(first_row, next_row), _rows_of(block, exploded), list[int]()
        now = None if stream.time else np.full(block.size, time.time_ns() // 1000)
        if exploded:
            batch, numbers = exploded.read(reader, numbers, now, filtered), numbers[exploded.records]
        else:
            raw = {field: rows.columns.get(field, pa.nulls(rows.size)) for field in stream.inputs}
            raw |= _for_where(stream, rows)
            batch = reader.read(raw, numbers, rows.problems, now, filtered=filtered)
        batch, rejected = batch.since(start_row), []
        for row in sorted(row for row in rows.problems if numbers[row] >= start_row):
            line, text = rows.source_of(row)
            reason = exploded.reason(row, str(stream.explode)) if exploded else rows.problems[row]
            rejected.append(RejectedRow(int(numbers[row]), line, reason, text))
        for field, marker in _missing_lookalikes(batch, unwarned):
            unwarned.remove(field)
            warn(
                f'{file.name}: "{marker}" in the text field "{field}" counts as a value. '
                f"If it means that there is none, add missing = ['{marker}'] to [streams.{stream.name}]."
            )
        for field in plain_texts if first_row == 0 else ():
            if twin := spaced_twin(batch.columns[field]):
                warn(
                    f'{file.name}: in "{field}", {twin!r} differs from another value only by spaces. '
                    f'To count them as one, derive it as "{without_stray_spaces(field)}".'
                )
        filtered = (
            [number for number in filtered if number >= start_row] if first_row < start_row else filtered
        )
        yield FileChunk(batch, rejected, next_row, rows.bytes_read, filtered, rows.problems)
    if start_row == 0:
        for field in sorted(reader.never_seen - set(options.absent)):
            warn(f'{file.name}: no record has a value for "{stream.inputs[field]}". Is the field misspelled?')


def _blocks(
    file: InputFile,
    stream: Stream,
    options: FileOptions,
    numeric: Iterable[str] = (),
    purpose: Purpose = "count",
) -> Iterator[tuple[RawRows, Exploded | None]]:
    if stream.explode:
        return exploded_blocks(file, stream, options, numeric, keep_empty=purpose == "score")
    return ((block, None) for block in raw_blocks(file, stream.inputs, options, numeric))


def _for_where(stream: Stream, rows: RawRows) -> dict[str, Raw]:
    """The fields that `where` reads, also from lines of JSON that have some other part of the wrong shape."""
    misshapen = sorted(
        row for row, reason in rows.problems.items() if reason.startswith("not the expected JSON")
    )
    if not (stream.where and misshapen):
        return {}
    inputs = {field: path for field, path in stream.inputs.items() if field in stream.deciding}
    paths = {field: field if is_outside_value(path) else path for field, path in inputs.items()}
    filled = look_again(
        Json().parser(list(paths.values())),
        lambda row: rows.source_of(row)[1].encode(errors="surrogateescape"),
        {path: rows.columns[field] for field, path in paths.items()},
        rows.problems,
        misshapen,
    )
    return {field: filled[path] for field, path in paths.items()}


def _rows_of(block: RawRows, exploded: Exploded | None) -> RawRows:
    if exploded is None:
        return block
    columns, problems, records = exploded[:3]
    return RawRows(
        len(records), columns, problems, lambda row: block.source_of(int(records[row])), block.bytes_read
    )


def _with_time_format(stream: Stream, first: RawRows, file: InputFile, options: FileOptions) -> Stream:
    field = stream.time
    if field not in first.columns or stream.time_format or stream.time_unit:
        return stream
    if likely := numeric_date_format(first.columns[field]):
        raise SketchwoodError(
            f'{file.name}: the times in "{field}" are ambiguous: dates, or epochs? '
            f'Add time_format = "{likely}", or a time_unit, to [streams.{stream.name}].'
        )
    if not has_open_dates(first.columns[field]):
        return stream
    blocks = starmap(_rows_of, _blocks(file, stream, options)) if file.size else [first]
    # A time that is also a field is sent as spelled, so workers need the order stated.
    order = None if field in stream.declared else date_order(rows.columns[field] for rows in blocks)
    if order is None:
        raise SketchwoodError(
            f"{file.name}: {first_open_date(first, field)} is ambiguous: day first, or month first? "
            f'Add time_format = "day-first" or "month-first" to [streams.{stream.name}].'
        )
    return msgspec.structs.replace(stream, time_format=order)


def _missing_lookalikes(batch: Batch, fields: set[str]) -> Iterator[tuple[str, str]]:
    for field in sorted(fields):
        texts = batch.columns[field]
        if (found := pc.is_in(texts, _LOOKS_MISSING)).true_count:
            yield field, texts.filter(found)[0].as_py()
