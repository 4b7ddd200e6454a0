"""Leaves out the groups that cannot reach the top of an order, whichever rows in doubt count."""

import numpy as np

from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.sql.binding import Select
from sketchwood.workers.sql.calls import call_of, is_aggregate
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.group_table import GroupTable
from sketchwood.workers.sql.source import RollupSource
from sketchwood.workers.sql.syntax import bare

_ROUNDING = 1e-9  # of sums that are compared as doubles


def contenders(source: RollupSource, select: Select, score: Expression, groups: GroupTable) -> GroupTable:
    """`score` is the first sort key. It must be a count or a sum for any group to be left out."""
    first = select.order[0]
    if select.limit is None or select.having or first.nulls_first or not is_aggregate(bare(first.node)):
        return groups
    call = call_of(bare(first.node))
    wanted = select.offset + select.limit + 1  # the one after those shown decides if the order is certain
    if call.function not in ("count", "sum") or not score.on_columns or len(groups) <= wanted:
        return groups
    selected = groups.selections[source.select([*select.where, *call.conditions])[0].index]
    if selected.unseen.min() != selected.unseen.max() or not groups.in_doubt().any():
        return groups
    try:
        column = score.column(groups, len(groups))
    except OverflowError:
        return groups

    least, most = 1, 1  # what one row adds
    if call.function == "sum":
        totals = source.position(source.page_type.find(Totals, str(call.field)))
        least, most, *_ = groups.page.columns[totals].arrays
    sure = column.cast("double", safe=False).to_numpy(zero_copy_only=False)  # NaN for NULL
    rows = groups.page.rows.astype(np.float64)
    losses = selected.doubtful_total(rows * np.minimum(least, 0))[groups.numbers]
    gains = selected.doubtful_total(rows * np.maximum(most, 0))[groups.numbers]
    if not first.descending:
        sure, losses, gains = -sure, -gains, -losses
    worst = np.where(np.isnan(sure), -np.inf, sure + losses)
    bar = np.partition(worst, -wanted)[-wanted]
    return groups.take(np.nan_to_num(sure) + gains >= bar - _ROUNDING * abs(bar))
