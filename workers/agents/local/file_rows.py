"""Runs of a file's rows, and their merge by event time. Each file keeps its own order."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.batch import Batch

MOST_OPEN = 200  # files whose times overlap
_LOOKAHEAD = 8  # rows


@dataclass(frozen=True)
class FileRows:
    """The rows whose numbers are below `end`, from where the last run ended. `batch` has their numbers."""

    file_id: bytes
    batch: Batch
    partitions: Ints
    end: int
    rejected: Sequence[int] = ()
    filtered: Sequence[int] = ()
    order: Ints | None = None  # times that never fall, to be merged by

    def between(self, start: int, end: int | None = None) -> "FileRows":
        end = self.end if end is None else end
        rows = slice(*np.searchsorted(self.batch.offsets, [start, end]).tolist())
        batch = Batch(self.batch.columns[rows], self.batch.times[rows], self.batch.offsets[rows])
        rejected, filtered = (
            each[bisect_left(each, start) : bisect_left(each, end)] for each in (self.rejected, self.filtered)
        )
        order = None if self.order is None else self.order[rows]
        return FileRows(self.file_id, batch, self.partitions[rows], end, rejected, filtered, order)


@dataclass(eq=False)
class FileInTime:
    stream: str
    runs: Iterator[FileRows]  # the next is asked for only once the last has been taken whole
    reached: int  # no row that is still to be read comes before it
    held: FileRows | None = None

    def read_on(self) -> bool:
        if (run := next(self.runs, None)) is not None:
            order = np.maximum(order_of(run.batch), self.reached)
            self.held, self.reached = replace(run, order=order), int(order.max(initial=self.reached))
        return run is not None

    def take(self, until: int) -> FileRows:
        held = self.held
        assert held is not None
        assert held.order is not None
        if (count := int(np.searchsorted(held.order, until, "right"))) == len(held.order):
            self.held = None
            return held
        cut = int(held.batch.offsets[count])
        self.held = held.between(cut)
        return held.between(0, cut)


def order_of(batch: Batch) -> Ints:
    """Each row goes by the earliest of the next few times, so that a stray one holds nothing up."""
    if not len(batch):
        return batch.times
    ahead = sliding_window_view(np.pad(batch.times, (0, _LOOKAHEAD - 1), "edge"), _LOOKAHEAD)
    order = np.maximum.accumulate(ahead.min(axis=1))
    if len(order) >= _LOOKAHEAD**2:
        # The last rows have none to look at, so a leap among them is taken for a stray.
        is_near = order <= 2 * order[-_LOOKAHEAD] - order[-(_LOOKAHEAD**2)]
        order = np.minimum(order, order[is_near][-1])
    return order[np.searchsorted(batch.offsets, batch.offsets)]  # the rows of one record stay together


def in_time_order(
    files: Sequence[FileInTime], warn: Callable[[str], None]
) -> Iterator[tuple[str, list[FileRows]]]:
    """A file is opened when the others reach its start. Of equal times, the earlier file's is first."""
    waiting, opened = deque(sorted(files, key=lambda file: file.reached)), list[FileInTime]()
    has_warned = False
    while waiting or opened:
        opened = [file for file in opened if file.held or file.read_on()]
        until = min((file.reached for file in opened), default=None)
        is_due = bool(waiting) and (until is None or waiting[0].reached <= until)
        if is_due and len(opened) < MOST_OPEN:
            opened.append(waiting.popleft())
        elif until is not None:
            if is_due and not has_warned:
                has_warned = True
                warn(
                    f"warning: more than {MOST_OPEN} files overlap in time, so some are read late. Join some."
                )
            for stream in dict.fromkeys(file.stream for file in opened):
                yield stream, [file.take(until) for file in opened if file.stream == stream]


def merged(pieces: Sequence[FileRows]) -> tuple[Batch, Ints]:
    """The rows, and the partition of each."""
    if len(pieces) == 1:
        return pieces[0].batch, pieces[0].partitions
    rows = np.argsort(np.concatenate([piece.order for piece in pieces]), kind="stable")
    partitions = np.concatenate([piece.partitions for piece in pieces])
    return Batch.join([piece.batch for piece in pieces]).take(rows), partitions[rows]
