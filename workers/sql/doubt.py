"""Bounds for aggregates of rows of which some may or may not count.

An aggregate is worked out on the rows that surely count, and again on all that possibly do. Each kind of
aggregate says what lies between.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.workers.sql.bounded import Value, best_guess, bounds_of, divide, settled
from sketchwood.workers.sql.gathered import POSSIBLY, SURELY, GroupRow

Read = Callable[[GroupRow], Value]


class FieldReaders(NamedTuple):
    """Reads a numeric field over all the rows of a row's cells."""

    count: Read
    sum: Read
    least: Read
    most: Read


class Doubt:
    """What is uncertain about the rows that one selection has in one row of the answer."""

    def __init__(self, row: GroupRow, selection: int, keys_in_doubt: bool) -> None:
        gathered = row.gathered[selection]
        self.unseen, self._share = gathered.unseen, gathered.likely_share
        self._narrow, self._wide = row, row.widest()
        self._keys_in_doubt = keys_in_doubt
        self._doubtful = self._wide if keys_in_doubt else row.only_doubtful()

    def count(self, read: Read) -> Value:
        """Bounds for a count of rows or of distinct values. Each further row adds at most 1."""
        sure, possible, likely = self._readings(read)
        low = bounds_of(sure).low
        return settled(Estimate.within(round(likely), low, max(low, bounds_of(possible).high) + self.unseen))

    def sum(self, read: Read, spread: FieldReaders, kind: str) -> Value:
        sure, possible, likely = self._readings(read)
        likely = round(likely) if kind == "integer" else likely
        if self.unseen:
            return UNKNOWN._replace(value=None if possible is None else likely)
        if possible is None:
            return None
        (_, sure_low, sure_high), (_, low, high) = bounds_of(sure or 0), bounds_of(possible)
        losses, gains = _signed_totals(*(part(self._doubtful) for part in spread))
        low, high = max(sure_low - losses, low - gains), min(sure_high + gains, high + losses)
        if kind == "integer":
            low, high = _outwards(math.floor, low), _outwards(math.ceil, high)
        total = Estimate.within(likely, *sorted((low, high)))
        return total if sure is None else settled(total)  # the sum of no values is NULL

    def mean(self, read: Read, total: Value, count: Value, spread: FieldReaders) -> Value:
        sure, possible = self._sides(read)
        if total is None or (type(total) is not Estimate and type(count) is not Estimate):
            return sure
        _, low, high = bounds_of(divide(total, count))
        if not self.unseen:
            low = max(low, bounds_of(spread.least(self._wide)).low)
            high = min(high, bounds_of(spread.most(self._wide)).high)
        guess = best_guess(possible if sure is None or self._share > 0.5 else sure)
        return UNKNOWN if guess is None else Estimate.within(guess, *sorted((low, high)))

    def extreme(self, read: Read, is_max: bool) -> Value:
        sure, possible = self._sides(read)
        if not self.unseen and (sure == possible or possible is None):
            return sure
        guess = best_guess(possible if sure is None else sure)
        if sure is None:  # one of the doubtful values, or NULL
            return UNKNOWN._replace(value=guess)
        if is_max:
            return Estimate(guess, bounds_of(sure).low, math.inf if self.unseen else bounds_of(possible).high)
        return Estimate(guess, -math.inf if self.unseen else bounds_of(possible).low, bounds_of(sure).high)

    def _sides(self, read: Read) -> tuple[Value, Value]:
        return read(self._narrow._replace(membership=SURELY)), read(self._wide._replace(membership=POSSIBLY))

    def _readings(self, read: Read) -> tuple[Value, Value, float]:
        sides = self._sides(read)
        likely = (read(self._narrow), read(self._wide)) if self._keys_in_doubt else sides
        narrow, wide = (best_guess(value) or 0 for value in likely)
        return *sides, narrow + self._share * (wide - narrow)


def _signed_totals(count: Value, total: Value, least: Value, most: Value) -> tuple[float, float]:
    """At most how much the negative values, and the positive ones, add up to."""
    if any(type(part) is Estimate for part in (count, total, least, most)):
        return math.inf, math.inf
    if not count or least >= 0:
        return 0, total or 0
    if most <= 0:
        return -total, 0
    # The gains are greatest when every value is the least or the most.
    gains = most * (total - count * least) / (most - least) * (1 + 1e-12)
    return gains - total, gains


def _outwards(rounding: Callable[[float], int], bound: float) -> float:
    return rounding(bound) if math.isfinite(bound) else bound
