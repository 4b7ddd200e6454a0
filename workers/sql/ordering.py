"""ORDER BY and LIMIT, over rows whose places in the order may be uncertain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketchwood.algorithms.core.columns import Floats
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql.intervals import term_of
from sketchwood.workers.sql.relations import LIKELY, UNLIKELY, Relation
from sketchwood.workers.sql.syntax import Node, column, mapped, names_in, text_of

_FEW_ROWS = 10_000


def named(rows: Relation, node: Node) -> str:
    """A column with the expression's value."""
    term = term_of(rows, node)
    name = term.value if term.value in rows.columns else rows.put(term).value
    if not rows.context.estimated.isdisjoint(names_in(node)):
        rows.context.estimated.add(name)
    return name


def sort_keys(rows: Relation, order: Sequence[Node]) -> list[Node]:
    """The same order, by columns."""
    return [mapped(key, lambda node: column(named(rows, node))) for key in order]


def order_by(order: Sequence[Node]) -> str:
    return f"ORDER BY {', '.join(map(text_of, order))}" if order else ""


def limit(rows: Relation, order: list[Node], count: int | None, offset: int, warns: bool) -> None:
    """`order` is by columns. With `warns`, it warns if the shown rows' order is not certain."""
    is_cut, end = count is not None or offset > 0, 2**62 if count is None else offset + count
    if rows.estimates.isdisjoint(names_in(*order)) and not (rows.in_doubt and is_cut):
        rows.reshape(rest=f"{order_by(order)} LIMIT {'ALL' if count is None else count} OFFSET {offset}")
        return
    if order and 0 < end < len(rows.table()) > _FEW_ROWS and not order[0].args.get("nulls_first"):
        _drop_hopeless(rows, order[0], end)
    table, first, last = places(rows, [], order, breaks_ties=True)
    chance, many = _doubt_of(rows, table)
    loose = [rows.term(name) for name in names_in(*order) if name in rows.estimates]
    # A row that stands for unnamed items, and whose place nothing tells, must not pass for one far down.
    is_blind = np.zeros(len(table), np.bool_)
    for term in reversed(loose):
        is_blind = np.where(table[term.doubt].to_numpy(), table[term.value].is_null().to_numpy(), is_blind)
    place = np.cumsum(chance > float(UNLIKELY))
    is_shown = ((place > offset) & (place <= end)) | (is_blind & (many != 1))
    inside = np.where((first > offset) & (last <= end), 1, np.where(is_shown, float(LIKELY), float(UNLIKELY)))
    chance, kept = np.minimum(chance, inside), (first <= end) & (last > offset)
    rows.attach(table.filter(kept), {"_chance": chance[kept], "_many": many[kept]})
    rows.in_doubt = True
    rows.trusting |= is_cut and bool(loose) and rows.context.by_chance
    if warns and loose and (kept & (first < last) & (chance > float(UNLIKELY))).any():
        rows.context.warn("The order is not certain: the bounds of some rows, shown or not, overlap.")
    rows.table()


def _drop_hopeless(rows: Relation, key: Node, end: int) -> None:
    """Leaves out the rows that enough others surely precede by the first key. Ranking is far slower."""
    x, is_falling = rows.term(key.this.name), key.args.get("desc")
    best, worst = (x.high, x.low) if is_falling else (x.low, x.high)
    sure = f"SELECT {worst} FROM {rows.sql} WHERE {rows.chance} = 1 AND {x.doubt} < 2"
    bar = f"({sure} ORDER BY 1 {'DESC' if is_falling else ''} LIMIT 1 OFFSET {end - 1})"
    rows.reshape(rest=f"WHERE ({best} {'<' if is_falling else '>'} {bar}) IS NOT true")


def places(
    rows: Relation, partition: Sequence[str], order: Sequence[Node], breaks_ties: bool
) -> tuple[pa.Table, Floats, Floats]:
    """The rows in their likely order, and each one's earliest and latest place in its partition, from 1.

    Each row is sorted twice, with its best keys and with its worst. One row surely precedes another if its
    worst comes before the other's best, and possibly if its best comes before the other's worst.
    """
    table = rows.reshape(rest=order_by(order)).table()
    (chance, many), count = _doubt_of(rows, table), len(table)
    is_worst = np.arange(2 * count) >= count
    keys = [_ranks(rows, table, key, is_worst) for key in order]
    keys += [np.tile(2 * np.arange(count), 2) + is_worst] * breaks_ties
    parts = [np.tile(_dense(table[name]), 2) for name in partition] or [0 * is_worst]
    sorting = np.lexsort([*reversed(keys), *parts])

    def starts(columns: list[Any]) -> Any:
        """For each sorted entry, the first that equals it."""
        is_new = np.any([np.diff(each[sorting], prepend=0) != 0 for each in columns], axis=0)
        return np.maximum.accumulate(np.arange(2 * count) * is_new)

    own, peers = starts(parts), starts(parts + keys)

    def before(weights: Any) -> Any:
        sums, found = np.r_[0, np.cumsum(weights[sorting])], np.empty(2 * count)
        found[sorting] = sums[peers] - sums[own]
        return found

    first = 1 + before(np.r_[np.zeros(count), chance == 1])[:count]
    is_endless = before(np.r_[np.isinf(many), np.zeros(count)])[count:] > 0
    possibly = before(np.r_[np.where(np.isinf(many), 0, many), np.zeros(count)])[count:]
    counts_itself = np.any([key[:count] != key[count:] for key in keys] or [np.zeros(count)], axis=0)
    return table, first, np.where(is_endless, np.inf, possibly + 1 - counts_itself)


def _doubt_of(rows: Relation, table: pa.Table) -> list[Floats]:
    return [table[name].to_numpy() if rows.in_doubt else np.ones(len(table)) for name in ("_chance", "_many")]


def _ranks(rows: Relation, table: pa.Table, key: Node, is_worst: Any) -> Any:
    """Numbers that sort as each row's best value of the key does, and then as its worst."""
    x, sign = rows.term(key.this.name), -1 if key.args.get("desc") else 1
    ends = pa.chunked_array([table[part].combine_chunks() for part in (x.low, x.high)[::sign]])
    doubt = np.tile(table[x.doubt].to_numpy(), 2) if not x.is_exact else 0 * is_worst
    side, nulls, far = 2 * is_worst - 1, -1 if key.args.get("nulls_first") else 1, len(ends) + 1
    ranks = np.where(ends.is_null().to_numpy(), side * far, sign * _dense(ends))
    is_null = np.where(doubt == 0, ends.is_null().to_numpy(), (doubt == 2) & (side == nulls))
    return np.where(is_null, nulls * 2 * far, ranks)


def _dense(values: pa.ChunkedArray) -> Any:
    if pa.types.is_interval(values.type):  # Arrow sorts none. DuckDB takes a month for 30 days
        lengths = (v and (30 * v.months + v.days) * 86_400e9 + v.nanoseconds for v in values.to_pylist())
        values = pa.chunked_array([pa.array(lengths, pa.float64())])
    if pa.types.is_nested(values.type):
        raise SketchwoodError("estimates cannot be sorted or partitioned by a list, a map or a struct.")
    return pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64)
