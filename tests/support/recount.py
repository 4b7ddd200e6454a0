"""Checks a rollup's pages against a count of the rows in plain Python."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from sketchwood.workers.rollups import PageType
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.rollups.summaries.hll import Hll
from sketchwood.workers.rollups.summaries.per_key import PerKey
from sketchwood.workers.rollups.summaries.quantiles import Quantiles
from sketchwood.workers.rollups.summaries.sample import RowSample
from sketchwood.workers.rollups.summaries.sequence import Numbering
from sketchwood.workers.rollups.summaries.theta import Theta
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.rollups.summaries.weighted import Gains


class Recount:
    """The rollup has `totals` of `n`, which numbers the rows.

    If it also samples `n`, with room for all, each cell names its rows, and every sketch is checked by them.
    """

    def __init__(self, definition, partitions):
        self.definition, self.type = definition, PageType(definition)
        self.rows = {}  # by `n`
        rollup = definition.rollup
        for partition, batch in enumerate(partitions):
            rows = zip(batch.columns.to_pylist(), batch.times.tolist(), strict=True)
            for offset, (row, time) in enumerate(rows):
                bucket, group = time // rollup.every * rollup.every, tuple(row[by] for by in rollup.by)
                self.rows[row["n"]] = row | {"at": (partition, offset), "bucket": bucket, "group": group}
        self._checked = {}  # the rows of each page seen so far

    def check(self, view):
        """The finest cells and the coarsest each hold every covered row once, and at most `unread` more."""
        coverage = view.coverage(self.definition)
        live = [row for row in self.rows.values() if row["bucket"] >= (coverage.horizon or 0)]
        covered = [row for row in live if row["at"][1] < coverage.offsets.get(row["at"][0], 0)]
        fine, coarse = (list(view.pages(self.definition, within=grids)) for grids in ([coverage.grid], []))
        counts, sums = self._figures(fine, self._key)
        (fewest, least), (most, greatest) = self._recount(covered), self._recount(live)
        assert fewest <= counts <= most, "rows"
        assert counts.total() - len(covered) <= coverage.unread, "rows"
        assert least <= sums <= greatest, "totals"
        assert counts.total() > len(covered) or sums == least, "totals"
        assert self._figures(coarse, self._group) == self._figures(fine, self._group), "levels"
        if self.type.find(RowSample):
            held, coarsely_held = (
                sorted(n for page in pages for n in self._numbers_in(page)) for pages in (fine, coarse)
            )
            assert held == coarsely_held == sorted(set(held)), "sample"
            assert {row["n"] for row in covered} <= set(held) <= {row["n"] for row in live}, "sample"

    def _group(self, start, group):
        """Which groups go past `max_groups` depends on their order, so then only buckets are compared."""
        return () if self.definition.rollup.max_groups == 1 else group

    def _key(self, start, group):
        return start, self._group(start, group)

    def _recount(self, rows):
        counts, sums = Counter(), Counter()
        for row in rows:
            key = self._key(row["bucket"], row["group"])
            counts[key] += 1
            sums[key] += row["n"]
        return counts, sums

    def _figures(self, pages, key_of):
        counts, sums, page = Counter(), Counter(), self.type.concat(pages)
        *_, high, low = page.columns[self.type.summaries.index(self.type.find(Totals, "n"))].arrays
        for cell, rows, total in zip(keys_in(page), page.rows.tolist(), high * 2**32 + low, strict=True):
            counts[key_of(*cell)] += rows
            sums[key_of(*cell)] += int(total)
        return counts, sums

    def _numbers_in(self, page):
        if (data := self.type.encode(page)) not in self._checked:
            sample, numbers = self.type.find(RowSample), []
            column = page.columns[self.type.summaries.index(sample)]
            for index, (_, group) in enumerate(keys_in(page)):
                rows = [self.rows[row[-1]] for row in sample.read(column, np.array([index])).rows()]
                assert page.hashes[index] == 0 or {row["group"] for row in rows} == {group}, "by"
                check_cell(self.type, page, index, rows)
                numbers += [row["n"] for row in rows]
            self._checked[data] = numbers
        return self._checked[data]


def keys_in(page):
    """Each cell's start and group."""
    cells = zip(page.starts.tolist(), *(group.to_pylist() for group in page.groups), strict=True)
    return [(start, tuple(group)) for start, *group in cells]


def check_cell(page_type, page, index, rows):
    """Every summary must hold these rows, which must have too few distinct values for any to be dropped."""
    assert page.rows[index] == len(rows), "rows"
    for position, summary in enumerate(page_type.summaries):
        if holds := _CHECKS.get(type(summary)):
            columns = ([row[field] for row in rows] for field in summary.fields)
            held = summary.read(page.columns[position], np.array([index]))
            assert holds(held, *columns), f"{summary.setting} of {summary.fields}"


def _distinct(sketch, values):
    return sketch.estimate().value == len(set(values))


def _hll(sketch, values):
    return sketch.estimate().value == pytest.approx(len(set(values)), rel=0.06, abs=1)


def _per(sketch, keys, values):
    return _distinct(sketch.keys(), keys) and sketch.sum().value == pytest.approx(sum(values))


def _quantiles(ranks, values):
    """The median's rank may be off by 1%, which is nothing in a small cell and thrice the sketch's error."""
    ordered, middle, slack = sorted(values), (len(values) - 1) // 2, len(values) // 100
    low, high = ordered[middle - slack], ordered[middle + slack]
    return ranks.count == len(values) and low <= ranks.quantile(0.5).value <= high


def _frequent(counters, items, weights=None):
    truth = Counter()
    for item, weight in zip(items, weights or [1] * len(items), strict=True):
        truth[item] += weight
    return +Counter({item: counters.estimate(item).value for item in counters.heaviest()}) == +truth


def _sequence(sketch, numbers):
    first, last = min(numbers), max(numbers)
    gaps = [(before + 1, after - 1, 0) for before, after in pairwise(sorted(numbers)) if after > before + 1]
    faults = sketch.faults(first, last)
    return faults == gaps or (faults is None and len(gaps) > sketch.size)


def _sample(sketch, *columns):
    kept = [tuple(row[1:]) for row in sketch.rows()]
    return len(kept) == len(set(kept) & set(zip(*columns, strict=True))) == min(len(columns[0]), sketch.size)


def _totals(total, values):
    return total == (pytest.approx(sum(values)), min(values), max(values))


_CHECKS = {
    Totals: _totals,
    Theta: _distinct,
    Hll: _hll,
    PerKey: _per,
    Quantiles: _quantiles,
    Frequent: _frequent,
    Gains: _frequent,
    RowSample: _sample,
    Numbering: _sequence,
}
