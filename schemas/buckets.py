"""Where time buckets begin and end. Times are microseconds since 1970: one, or an array of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from sketchwood.schemas.duration import DAY, SECOND, Period
from sketchwood.schemas.zones import Instants, changes_between, changes_near, telling_part

Time = TypeVar("Time", int, Instants)

# DuckDB counts buckets of months from January 2000, and the others from the first Monday in it.
_JANUARY_2000 = 30 * 12
MONDAY = 10_959 * DAY
_LEVELS = tuple(Period(seconds * SECOND) for seconds in (10, 60, 600, 3_600, 21_600, 86_400))


@dataclass(frozen=True)
class Grid:
    """Buckets that begin when the zone's clocks reach a multiple of `every`, counted from `origin`.

    A day is as long as the clocks show its date, which may be 23 or 25 hours. A shorter bucket also ends
    where the clocks are changed, so an hour that is repeated is two buckets.
    """

    every: Period
    zone: str | None = None
    origin: int = MONDAY  # not of months
    joined: tuple[int, ...] = ()  # the starts and ends of runs of buckets that count as one each, in order

    def start(self, times: Time) -> Time:
        """Of the bucket that each time is in."""
        return _on_array(lambda each: self._out_of_runs(each, self._edges(each, 0), 0), times)

    def end(self, times: Time) -> Time:
        """Of the bucket that each time is in. It is the next one's start."""
        return _on_array(lambda each: self._out_of_runs(each, self._edges(each, 1), 1), times)

    def ceil(self, times: Time) -> Time:
        """The first edge that is not before each time."""
        return self.end(times - 1)

    def levels(self) -> list["Grid"]:
        """Ever coarser grids, each of which the one before nests in. Stored pages depend on this list."""
        grids = [self]
        for span in _LEVELS:
            if span >= 4 * grids[-1].every and span % grids[-1].every == 0:
                grids.append(replace(self, every=span))
        return grids[1:]

    def around(self, starts: Instants) -> "Grid":
        """With its buckets joined where other buckets of the same length, at these starts, cross them."""
        crossed = np.unique(np.r_[self.start(starts), self.end(starts)])
        edges = np.setxor1d(crossed, self.end(crossed))  # two buckets that touch have no edge between them
        return replace(self, joined=tuple(edges.tolist()))

    def nests_in(self, other: "Grid", start: int, end: int) -> bool:
        """Whether each bucket from `start` up to `end` is sure to lie within one of the other grid's."""
        runs = np.array(self.joined, np.int64).reshape(-1, 2)
        runs = runs[(runs[:, 0] < end) & (runs[:, 1] > start)]
        if not self._divides(other) or (other.end(runs[:, 0]) < runs[:, 1]).any():
            return False
        if self.zone == other.zone:
            return True
        start, end = telling_part(start, end)
        own, others = changes_between(self.zone, start, end), changes_between(other.zone, start, end)
        changes = np.r_[start, own.times, others.times]
        changes = changes[(changes >= start) & (changes < end)]
        apart = own.offset_at(changes) - others.offset_at(changes)
        edges = changes[other.start(changes) == changes]
        return not (apart % int(self.every)).any() and bool((self.start(edges) == edges).all())

    def _divides(self, other: "Grid") -> bool:
        """On a clock that is never changed."""
        if self.every.months:
            return other.every.months > 0 and other.every.months % self.every.months == 0
        length, origin = (DAY, 0) if other.every.months else (other.every, other.origin)
        return math.gcd(length, origin - self.origin) % self.every == 0

    def _edges(self, times: Instants, later: int) -> Instants:
        """The starts of the times' buckets, or with `later` their ends."""
        if self.zone is None:
            return self._on_clock(times, later)
        changes, sign = changes_near(self.zone, times), 1 if later else -1
        index = changes.index_at(times)
        clock = times + changes.offsets[index]
        shown = self._on_clock(clock, later)
        edges = shown - changes.offsets[index]
        # An edge may lie beyond a change of the clocks. The bucket ends there, or goes on at another offset.
        rows = np.arange(len(times))
        while len(rows := rows[sign * edges[rows] >= sign * changes.times[index[rows] + later]]):
            change, beyond = changes.times[index[rows] + later], index[rows] + sign
            offset = changes.offsets[beyond]
            goes_on = self._on_clock(change - 1 + later + offset, later) == shown[rows]
            goes_on &= self.every >= DAY
            edges[rows], index[rows] = np.where(goes_on, shown[rows] - offset, change), beyond
            rows = rows[goes_on]
        return edges

    def _on_clock(self, clock: Instants, later: int) -> Instants:
        if not (months := self.every.months):
            length, phase = int(self.every), self.origin % self.every
            return (clock - phase) // length * length + (phase + later * length)
        number = (_month_of(clock) - _JANUARY_2000) // months + later
        return _start_of_month(_JANUARY_2000 + number * months)

    def _out_of_runs(self, times: Instants, edges: Instants, later: int) -> Instants:
        if self.joined:
            joined = np.array(self.joined)
            passed = joined.searchsorted(times, "right")
            is_inside = passed % 2 == 1
            edges[is_inside] = joined[passed[is_inside] - 1 + later]
        return edges


def earlier_by(period: Period, times: Time) -> Time:
    """Months are UTC's. A day that the earlier month lacks becomes that month's end."""

    def back(each: Instants) -> Instants:
        month = _month_of(each)
        moved = each - _start_of_month(month) + _start_of_month(month - period.months)
        return np.minimum(moved, _start_of_month(month - period.months + 1) - 1)

    return _on_array(back, times) if period.months else times - int(period)


def _month_of(times: Instants) -> Instants:
    return times.view("M8[us]").astype("M8[M]").view(np.int64)


def _start_of_month(months: Instants) -> Instants:
    return months.view("M8[M]").astype("M8[us]").view(np.int64)


def _on_array(function: Callable[[Instants], Instants], times: Time) -> Time:
    if isinstance(times, np.ndarray):
        return function(times)
    return int(function(np.array([times], np.int64))[0])
