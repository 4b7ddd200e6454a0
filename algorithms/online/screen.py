"""Filters out rows with extreme outliers (wild values) for the learners that measure distances."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.fences import (
    REACH,
    Fences,
    admit,
    is_review_due,
    new_fences,
    restore_fences,
    review,
    stored_fences,
)
from sketchwood.algorithms.core.kernels import inlined, kernel
from sketchwood.algorithms.online.rows import Floats, VectorReader

EARLY_ROWS = 4096  # a learner starts again only within these, so that it never loses much
_TILE = 16  # rows. Every review falls at the end of a tile


class Segment(NamedTuple):
    rows: Floats  # with missing values filled in
    is_wild: bool  # each of them has a wild value: they are answered, and not learned
    starts_again: bool  # the rows learned up to their end have turned out to hold wild values


@inlined
def _leaves_range(rows: Floats, bounds: Floats) -> bool:
    """`bounds` has the lows and the highs, repeated for several rows, which makes this one vector loop."""
    values, outside = rows.flat, 0
    for position in range(rows.size):
        outside += (values[position] < bounds[0, position]) | (values[position] > bounds[1, position])
    return outside > 0


@kernel
def _mark_wild(
    fences: Fences, rows: Floats, seen: int, wild: NDArray[np.bool_], bounds: Floats
) -> tuple[int, bool]:
    """Returns the rows done, and whether it stopped there because a range was narrowed."""
    start, width = 0, rows.shape[1]
    while start < len(rows):
        # Past the early rows a range only grows, so values within it need not be recorded.
        is_early, end = seen < EARLY_ROWS, min(start + _TILE - seen % _TILE, len(rows))
        if is_early or _leaves_range(rows[start:end], bounds):
            for row in range(start, end):
                for j in range(width):
                    value, fence = rows[row, j], fences[j]
                    if value < fence.low or value > fence.high or (is_early and value == value):
                        wild[row] |= not admit(fence, value)
            for row in range(0 if is_early else min(_TILE, len(rows))):
                for j in range(width):
                    bounds[0, row * width + j], bounds[1, row * width + j] = fences[j].low, fences[j].high
        start, seen = end, seen + end - start
        if is_review_due(seen) and review(fences, seen, True, is_early):
            return end, True
    return len(rows), False


class Screen:
    def __init__(self, reader: VectorReader) -> None:
        self.left_out = 0  # wild rows, and those from before the learner started again
        self._reader = reader
        self._fences = self._initial = new_fences(0)

    def segments(self, X: Any, seen: int) -> Iterator[Segment]:
        """X in order, cut where its rows turn wild or ordinary. It is checked in full before the first."""
        reader = self._reader
        names, rows, complete, sums = reader.numbers(X)
        if not len(rows):
            return
        if not reader.names:
            reader.start(names)
            self._fences = new_fences(len(names))
        wild, start = np.zeros(len(rows), np.bool_), 0
        bounds = np.repeat([[np.inf], [-np.inf]], min(_TILE, len(rows)) * len(names), axis=1)
        while start < len(rows):
            done, narrowed = _mark_wild(self._fences, rows[start:], seen + start, wild[start:], bounds)
            end = start + done
            if complete and done == len(rows) and not narrowed and not wild.any():
                reader.sums, reader.counts = sums, reader.counts + done
                yield Segment(rows, False, False)
                return
            turns = start + 1 + np.flatnonzero(np.diff(wild[start:end]))
            for first, last in pairwise([start, *turns.tolist(), end]):
                is_wild = bool(wild[first])
                self.left_out += (last - first) * is_wild
                part = reader.filled(rows[first:last], learn=not is_wild)
                yield Segment(part, is_wild, narrowed and last == end)
            if narrowed:
                self.left_out = seen + end
                reader.start(names)
            start = end

    def state(self) -> dict[str, Any]:
        left_out = {"left_out": self.left_out} if self.left_out else {}
        return left_out | stored_fences(self._fences, self._initial)

    def restore(self, state: Any, typical: Floats) -> None:
        """A model that was stored without fences gets them around these rows."""
        self.left_out, self._fences = state.get("left_out", 0), new_fences(typical.shape[1])
        if "fences" not in state and typical.size:
            self._fences["low"], self._fences["high"] = typical.min(axis=0), typical.max(axis=0)
            self._fences["margin"] = REACH * np.ptp(typical, axis=0).max() or np.inf
            self._fences["evidence"] = self._reader.counts
        self._initial = self._fences.copy()
        restore_fences(self._fences, state)
