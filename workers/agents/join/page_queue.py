"""A queue of rows in a state store's pages. Only those that came since it was stored are in memory."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints
from sketchwood.workers.agents.join.columns import decode_rows, encode_rows, in_pieces
from sketchwood.workers.state.manifest import PageRef
from sketchwood.workers.state.writer import StoreWriter

_PAGE_SIZE = 256 * 1024
_BYTES_A_BATCH = 2000  # that Arrow's objects take


@dataclass(slots=True)
class _Piece:
    start: int
    end: int
    rows: pa.RecordBatch | None = None
    page: PageRef | None = None
    unsaved_bytes: int = 0


class PageQueue:
    """Rows are numbered as they come. A page's label is the queue's, and then its range of numbers."""

    def __init__(self, store: StoreWriter, label: tuple[int, ...], first: int | None = None) -> None:
        """The owner stores `first`, since a page stays whole until all its rows have left."""
        self._store, self._label = store, label
        pieces = (_Piece(page.label[-2], page.label[-1], page=page) for page in store.labelled(*label))
        self._pieces = sorted(pieces, key=attrgetter("start"))
        self.first = first if first is not None else self._pieces[0].start if self._pieces else 0
        self.end = self._pieces[-1].end if self._pieces else self.first
        self.unsaved_bytes = 0
        self._left: list[PageRef] = []  # to be removed when the queue is stored

    def __len__(self) -> int:
        return self.end - self.first

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for piece in self._pieces:
            yield self._read(piece)[max(0, self.first - piece.start) :]

    def append(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            size = rows.get_total_buffer_size() + _BYTES_A_BATCH
            self._pieces.append(_Piece(self.end, self.end + len(rows), rows, unsaved_bytes=size))
            self.end, self.unsaved_bytes = self.end + len(rows), self.unsaved_bytes + size

    def head(self, count: int) -> pa.Table:
        """Its pages stay in memory, for the next call."""
        found = []
        for piece in self._pieces:
            if piece.start >= self.first + count:
                break
            piece.rows = self._read(piece)
            found.append(piece.rows)
        return pa.Table.from_batches(found).slice(self.first - self._pieces[0].start, count)

    def take(self, numbers: Ints) -> list[pa.RecordBatch]:
        """`numbers` ascend."""
        found, at = [], 0
        while at < len(numbers):
            piece = self._pieces[bisect_right(self._pieces, numbers[at], key=attrgetter("start")) - 1]
            stop = int(np.searchsorted(numbers, piece.end))
            found.append(self._read(piece).take(numbers[at:stop] - piece.start))
            at = stop
        return found

    def drop_before(self, number: int) -> None:
        self.first, count = number, bisect_right(self._pieces, number, key=attrgetter("end"))
        self._left += [piece.page for piece in self._pieces[:count] if piece.page]
        self.unsaved_bytes -= sum(piece.unsaved_bytes for piece in self._pieces[:count])
        del self._pieces[:count]

    async def store(self) -> None:
        for piece in self._pieces:
            piece.rows = None if piece.page else piece.rows
        for run in self._runs_to_write():
            for page in (rewritten := [piece.page for piece in run if piece.page]):
                await self._store.make_readable(page)
            start = max(self.first, run[0].start)
            rows = pa.concat_batches(list(map(self._read, run)))[start - run[0].start :]
            self._left += rewritten
            for part in in_pieces(rows, _PAGE_SIZE):
                page = self._store.write((*self._label, start, start + len(part)), encode_rows(part))
                self._pieces.append(_Piece(start, start := start + len(part), page=page))
                await self._store.journal.make_room()
            run.clear()
        for page in self._left:
            self._store.remove(page)
        self._left, self.unsaved_bytes = [], 0

    def _runs_to_write(self) -> list[list[_Piece]]:
        """Takes the new pieces off, with any smaller pages before them, so that a slow stream makes few."""
        runs: list[list[_Piece]] = [[]]
        size = 0
        while self._pieces:
            last = self._pieces[-1]
            if last.page and last.page.size > min(2 * size, _PAGE_SIZE // 2 - size):
                break
            if size > 8 * _PAGE_SIZE:
                runs.append([])
                size = 0
            runs[-1].append(self._pieces.pop())
            size += last.page.size if last.page else last.unsaved_bytes
        return [run[::-1] for run in reversed(runs) if run]

    def _read(self, piece: _Piece) -> pa.RecordBatch:
        if piece.rows is not None:
            return piece.rows
        assert piece.page is not None
        return decode_rows(self._store.read(piece.page))
