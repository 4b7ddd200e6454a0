"""Updates, stores and merges the cells of one rollup."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from sketchwood.algorithms.core.columns import Ints
from sketchwood.algorithms.core.errors import FormatError, check_format
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.workers.rollups.rows import Rows
from sketchwood.workers.rollups.summaries import distinct, exact, items, quantiles, sample, sequence
from sketchwood.workers.rollups.summary import Part, Summary

# A stored cell has its parts in this order. A new kind must want nothing from a rollup that does not name it.
SUMMARIES: tuple[type[Summary], ...] = (
    exact.Times,
    exact.Present,
    exact.Totals,
    distinct.Theta,
    distinct.Hll,
    distinct.PerKey,
    quantiles.Quantiles,
    items.Frequent,
    items.Gains,
    items.Losses,
    items.Net,
    sample.Sample,
    sequence.Numbering,
)
_FORMAT = 1
S = TypeVar("S", bound=Summary)

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode
_decode_whole = msgspec.msgpack.Decoder(tuple[int, int, list[Any]]).decode
_decode_lazily = msgspec.msgpack.Decoder(tuple[int, int, list[msgspec.Raw]]).decode


class Cell:
    __slots__ = ("parts", "rows")

    def __init__(self, rows: int, parts: Sequence[Part]) -> None:
        self.rows, self.parts = rows, parts

    def to_bytes(self) -> bytes:
        return _encode((_FORMAT, self.rows, self.parts))


class CellType:
    def __init__(self, definition: RollupDefinition) -> None:
        self.summaries = [
            kind(definition, *fields)
            for kind in SUMMARIES
            for fields in sorted(set(kind.wanted_by(definition.rollup)))
        ]
        self._merges = [summary.merge for summary in self.summaries]

    def find(self, kind: type[S], *fields: str) -> S | None:
        """The summary of this kind whose fields start with these."""
        found = (s for s in self.summaries if type(s) is kind and s.fields[: len(fields)] == fields)
        return next(found, None)

    def empty(self) -> Cell:
        return Cell(0, ())

    def load(self, data: bytes) -> Cell:
        return Cell(*_open(data, _decode_whole))

    def peek(self, data: bytes, positions: Sequence[int]) -> tuple[int, list[Part]]:
        """A stored cell's rows and some of its parts, without copying the others."""
        rows, parts = _open(data, _decode_lazily)
        return rows, [_decode(parts[position]) for position in positions] if rows else []

    def update(self, cells: Sequence[Cell], batch: Batch, cell_of_row: Ints) -> None:
        """Add each row to its cell. Every cell must get at least one."""
        if not cells:
            return
        rows = Rows(batch, cell_of_row, len(cells))
        summarized = zip(*(summary.summarize(rows) for summary in self.summaries), strict=True)
        for cell, count, parts in zip(cells, rows.runs.lengths.tolist(), summarized, strict=True):
            cell.parts = self._merge_parts([cell.parts, parts]) if cell.rows else parts
            cell.rows += count

    def merge(self, blobs: Sequence[bytes]) -> bytes:
        if len(blobs) == 1:
            return blobs[0]
        cells = [cell for cell in map(self.load, blobs) if cell.rows]
        parts = self._merge_parts([cell.parts for cell in cells]) if cells else ()
        return Cell(sum(cell.rows for cell in cells), parts).to_bytes()

    def _merge_parts(self, cells: Sequence[Sequence[Part]]) -> list[Part]:
        return [merge(parts) for merge, parts in zip(self._merges, zip(*cells, strict=True), strict=True)]


def _open(data: bytes, decode: Any) -> tuple[int, list[Any]]:
    try:
        version, rows, parts = decode(data)
    except msgspec.DecodeError as error:
        raise FormatError(f"a stored cell is damaged: {error}") from error
    check_format("cell", _FORMAT, "cell", version)
    return rows, parts
