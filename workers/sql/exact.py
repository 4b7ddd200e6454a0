"""Aggregates from exact summaries, for one group and for all groups at once."""

from operator import mul
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.sketches.estimate import UNKNOWN, Estimate
from sketchwood.workers.rollups.groups import SHARED
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.times import Times
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.sql.bounded import Value, settled
from sketchwood.workers.sql.columnar import number_distinct, where_true
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.group_table import GroupTable
from sketchwood.workers.sql.source import RollupSource, Selection


def row_count(selection: Selection) -> Expression:
    at = selection.index
    return Expression("integer", lambda row: row.cells[at].rows, lambda groups: pa.array(groups.rows(at)))


def value_count(source: RollupSource, selection: Selection, field: str) -> Expression:
    of_row, of_groups = source.feed(selection, Present, field), source.arrays(selection, Present, field)
    return Expression("integer", of_row, lambda groups: pa.array(of_groups(groups)[0]))


def count_of_key(key: Expression, selection: Selection, groups: GroupTable) -> pa.Array:
    """count() of a field that the query groups by: all of a group's rows, or none if its key is NULL."""
    return pa.array(groups.rows(selection.index) * where_true(key.column(groups, len(groups)).is_valid()))


def extreme_time(source: RollupSource, selection: Selection, is_max: bool) -> Expression:
    of_row, of_groups = source.feed(selection, Times), source.arrays(selection, Times)

    def on_columns(groups: GroupTable) -> pa.Array:
        first, last = of_groups(groups)
        return pa.array(last if is_max else first, mask=first > last)

    return Expression("time", lambda row: of_row(row)[is_max], on_columns)


def total(source: RollupSource, selection: Selection, function: str, field: str) -> Expression:
    """The sum, min or max of a numeric field."""
    of_row, of_groups = source.feed(selection, Totals, field), source.arrays(selection, Totals, field)
    part = ("sum", "min", "max").index(function)

    def on_columns(groups: GroupTable) -> pa.Array:
        least, most, *sums = of_groups(groups)
        return pa.array((least, most)[part - 1] if part else _joined(*sums), mask=least > most)

    return Expression(source.types[field], lambda row: of_row(row)[part], on_columns)


def _joined(high: Any, low: Any = None) -> Any:
    """An integer field's sum is kept in two halves."""
    if low is None:
        return high
    if np.abs(high).max(initial=0) >= 2**31:
        raise OverflowError
    return (high << 32) + low


def of_by_field(source: RollupSource, selection: Selection, function: str, field: str) -> Expression:
    """An aggregate of a field in `by`, whose every value is known, but for groups past `max_groups`."""
    index, source.aggregates_groups = source.by(field), True

    def run(row: GroupRow) -> Value:
        page, cells = row.cells[selection.index].page, row.cells[selection.index].indices
        unknown = int(page.rows[cells][page.hashes[cells] == SHARED].sum())
        values = page.groups[index].take(cells)
        values, rows = values.drop_null(), page.rows[cells][where_true(values.is_valid())]
        if function in ("count", "distinct"):
            known = int(rows.sum()) if function == "count" else len(number_distinct([values], len(values))[1])
            return settled(Estimate(known, known, known + unknown))
        if function in ("min", "max") or not len(values):
            value = (pc.max if function == "max" else pc.min)(values).as_py()
        else:
            value = sum(map(mul, values.to_pylist(), rows.tolist()))
            value = value if function == "sum" else value / int(rows.sum())
        return UNKNOWN._replace(value=value) if unknown else value

    kinds = {"count": "integer", "distinct": "integer", "avg": "number"}
    return Expression(kinds.get(function, source.types[field]), run)
