"""Checks the sketches of a rollup's cells against a count of the rows in plain Python."""

from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from sketchwood.schemas.rollup import OTHER_GROUPS
from sketchwood.workers.rollups import CellType
from sketchwood.workers.rollups.summaries.sample import Sample


class Recount:
    """The rollup samples `n`, which numbers the rows, and its sample has room for all.

    So a cell names its own rows, even in the middle of a checkpoint.
    """

    def __init__(self, definition, partitions):
        self.definition, self.type = definition, CellType(definition)
        self.rows = {}  # by `n`
        rollup = definition.rollup
        for partition, batch in enumerate(partitions):
            groups = defaultdict(set)  # by bucket
            for offset, (row, time) in enumerate(zip(batch.columns.to_pylist(), batch.times, strict=True)):
                bucket, group = time // rollup.every * rollup.every, tuple(row[by] for by in rollup.by)
                if len(groups[bucket]) < rollup.max_groups:
                    groups[bucket].add(group)
                group = group if group in groups[bucket] else OTHER_GROUPS
                self.rows[row["n"]] = row | {"at": (partition, offset), "bucket": bucket, "group": group}
        self._checked = {}  # the rows of each cell seen so far

    def check(self, view):
        """The coarsest cells and the finest each hold every covered row once."""
        coverage = view.coverage(self.definition)
        live = {n for n, row in self.rows.items() if row["bucket"] >= (coverage.horizon or 0)}
        covered = {n for n in live if (at := self.rows[n]["at"])[1] < coverage.offsets.get(at[0], 0)}
        coarse, fine = (
            sorted(n for cell in view.cells(self.definition, step=step) for n in self._numbers_in(cell))
            for step in (None, self.definition.rollup.every)
        )
        assert coarse == fine == sorted(set(fine)), "sample"
        assert covered <= set(fine) <= live, "sample"

    def _numbers_in(self, cell):
        if cell not in self._checked:
            sample = self.type.find(Sample)
            _, parts = self.type.peek(cell.data, [self.type.summaries.index(sample)])
            self._checked[cell] = [row[-1] for row in sample.read(parts).rows()]
            rows = [self.rows[n] for n in self._checked[cell]]
            assert {row["group"] for row in rows} == {cell.group}, "by"
            check_cell(self.type, cell.data, rows)
        return self._checked[cell]


def check_cell(kind, data, rows):
    """Every summary must hold these rows, which must have too few distinct values for any to be dropped."""
    cell = kind.load(data)
    assert cell.rows == len(rows), "rows"
    for summary, part in zip(kind.summaries, cell.parts, strict=True):
        if holds := _CHECKS.get(type(summary).__name__):
            columns = ([row[field] for row in rows] for field in summary.fields)
            assert holds(summary.read([part]), *columns), f"{summary.setting} of {summary.fields}"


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
    "Totals": _totals,
    "Theta": _distinct,
    "Hll": _hll,
    "PerKey": _per,
    "Quantiles": _quantiles,
    "Frequent": _frequent,
    "Gains": _frequent,
    "Sample": _sample,
    "Numbering": _sequence,
}
