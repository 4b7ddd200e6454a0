"""Summaries that are exact: counts, sums and extremes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sketchwood.schemas.rollup import Rollup
from sketchwood.workers.rollups.rows import Rows
from sketchwood.workers.rollups.summary import Part, Summary, singly


class Times(Summary):
    """The first and last event time."""

    setting = "every"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return [()]

    def summarize(self, rows: Rows) -> Sequence[Part]:
        times = rows.batch.times[rows.order]
        return list(zip(rows.reduce(np.minimum, times), rows.reduce(np.maximum, times), strict=True))

    def merge(self, parts: Sequence[Part]) -> Part:
        if not parts:
            return None, None
        firsts, lasts = zip(*parts, strict=True)
        return min(firsts), max(lasts)


class Present(Summary):
    """How many rows have a value in the field."""

    setting = "distinct"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        return singly(*{use.field for use in rollup.uses()} - set(rollup.by))

    def summarize(self, rows: Rows) -> Sequence[Part]:
        return rows.counts(self.fields[0])

    def merge(self, parts: Sequence[Part]) -> Part:
        return sum(parts)


class Total(NamedTuple):
    sum: float | None
    least: float | None
    most: float | None


class Totals(Summary):
    """A part is the least value, the greatest, and the sum in two halves; or None if there are no values.

    Integers are summed as their high and low 32 bits, since msgpack holds no more than 64.
    """

    setting = "totals"

    @staticmethod
    def wanted_by(rollup: Rollup) -> Iterable[tuple[str, ...]]:
        tables = (rollup.weighted, rollup.turnstile, rollup.per)
        weights = (field for table in tables for fields in table.values() for field in fields)
        return singly(*rollup.totals, *rollup.quantiles, *rollup.sequence, *weights)

    def summarize(self, rows: Rows) -> Sequence[Part]:
        field = self.fields[0]
        present = rows.present(field)
        if self.types[0] == "integer":
            values, limits = rows.integers(field), np.iinfo(np.int64)
            least = rows.reduce(np.minimum, np.where(present, values, limits.max))
            most = rows.reduce(np.maximum, np.where(present, values, limits.min))
            highs, lows = rows.reduce(np.add, values >> 32), rows.reduce(np.add, values & 0xFFFFFFFF)
        else:
            numbers = rows.numbers(field)
            least, most = rows.reduce(np.fmin, numbers), rows.reduce(np.fmax, numbers)
            with np.errstate(over="ignore", invalid="ignore"):
                highs, lows = [0] * len(least), rows.reduce(np.add, np.where(present, numbers, 0))
        return [part if part[0] <= part[1] else None for part in zip(least, most, highs, lows, strict=True)]

    def merge(self, parts: Sequence[Part]) -> Part:
        if not (filled := [part for part in parts if part]):
            return None
        least, most, highs, lows = zip(*filled, strict=True)
        if self.types[0] != "integer":
            return min(least), max(most), 0, sum(lows)
        carry, low = divmod(sum(lows), 1 << 32)
        return min(least), max(most), sum(highs) + carry, low

    def read(self, parts: Sequence[Part]) -> Total:
        if (part := self.merge(parts)) is None:
            return Total(None, None, None)
        least, most, high, low = part
        return Total(high * 2**32 + low, least, most)
