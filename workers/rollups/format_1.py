"""Reads cells as format 1 stored them: in msgpack, the format, the rows, and a part for each summary."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Hashes, Ints, Kind, spans_of
from sketchwood.algorithms.core.errors import FormatError, check_format
from sketchwood.algorithms.sketches.packed import Packed
from sketchwood.schemas.rollup import Group
from sketchwood.workers.rollups.column import ExactColumn, SummaryColumn
from sketchwood.workers.rollups.groups import ARROW_TYPES, SHARED, hash_groups
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summary import ExactSummary, Summary

_decode = msgspec.msgpack.Decoder(tuple[int, int, list[Any]]).decode


def groups_of_format_1(groups: Sequence[Group], kinds: Sequence[Kind]) -> tuple[Hashes, list[pa.Array]]:
    """In a rollup with `by`, the empty group is the shared cell."""
    columns = [
        pa.array([group[at] if group else None for group in groups], ARROW_TYPES[kind])
        for at, kind in enumerate(kinds)
    ]
    hashes = hash_groups([spans_of(column).hashes() for column in columns], len(groups))
    hashes[[len(group) < len(kinds) for group in groups]] = SHARED
    return hashes, columns


def columns_of_format_1(
    stored: Sequence[bytes], summaries: Sequence[Summary]
) -> tuple[Ints, Ints, dict[int, SummaryColumn]]:
    """The positions of the cells that have rows, their rows, and their columns."""
    cells = list(map(_open, stored))
    rows = np.array([count for count, _ in cells], np.int64)
    columns = {
        at: _column(summary, [parts[at] for count, parts in cells if count])
        for at, summary in enumerate(summaries)
    }
    return np.flatnonzero(rows), rows[rows > 0], columns


def _open(data: bytes) -> tuple[int, list[Any]]:
    try:
        version, rows, parts = _decode(data)
    except msgspec.DecodeError as error:
        raise FormatError(f"a stored cell is damaged: {error}") from error
    check_format("cell", 1, "cell", version)
    return rows, parts


def _column(summary: Summary, parts: list[Any]) -> SummaryColumn:
    if not isinstance(summary, ExactSummary):
        return Packed.of(parts)
    if isinstance(summary, Present):
        return ExactColumn(np.array(parts, np.int64))
    # A part lists its numbers, or is None for no values. The sum of a number field has a high half of 0.
    empties = [empty for _, empty in summary.reductions]
    places = (0, 1, 3) if summary.types == ["number"] else range(len(empties))
    return ExactColumn(
        *(
            np.array([part[place] if part else empty for part in parts], type(empty))
            for place, empty in zip(places, empties, strict=True)
        )
    )
