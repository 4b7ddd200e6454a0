"""Subqueries that yield keys: sets of them, or a row of aggregates for each."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from sketchwood.algorithms.core.columns import Mask
from sketchwood.algorithms.sketches.key_sample import KeyColumn, KeySample
from sketchwood.algorithms.sketches.theta import ALL, ThetaSketch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import joins
from sketchwood.workers.sql.binding import Select, bind, source_of, stream_of, types_of
from sketchwood.workers.sql.calls import call_of, has_aggregate, is_aggregate
from sketchwood.workers.sql.choice import choose
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.expressions import NUMBERS, Compiler, Expression
from sketchwood.workers.sql.gathered import LIKELY, POSSIBLY, SURELY, GroupRow
from sketchwood.workers.sql.key_sets import KeySet, certain
from sketchwood.workers.sql.measures import check_type
from sketchwood.workers.sql.scan import scan
from sketchwood.workers.sql.source import RollupSource, Selection
from sketchwood.workers.sql.syntax import Node, bare, only, unsupported

_FORM = "A subquery selects one key of a stream, or groups by that key and adds count, sum and avg."


class SubqueryKeys(NamedTuple):
    name: str
    members: KeySet
    unique: bool  # whether SQL gives each key once
    within: ThetaSketch | None = None  # a superset of the members, which bounds their count


class KeyTable(NamedTuple):
    name: str  # the key column's name
    types: dict[str, str]
    sample: KeySample
    chosen: Mask
    columns: dict[str, KeyColumn]
    doubtful: Mask  # keys that may have other values than these, and may or may not be chosen
    unseen: float  # how many more keys are in doubt, in the sample or outside it

    @property
    def is_certain(self) -> bool:
        return not (self.unseen or self.doubtful.any())


def has_columns(query: Node) -> bool:
    """Whether the subquery aggregates for each key, rather than just naming keys."""
    query = bare(query)
    return isinstance(query, exp.Select) and any(map(has_aggregate, query.iter_expressions()))


def keys_of(context: Context, query: Node) -> SubqueryKeys:
    query = bare(query)
    if isinstance(query, exp.SetOperation):
        return _combine(context, query)
    if has_columns(query):
        table = table_of(context, query)
        if list(table.types) != [table.name]:
            raise unsupported(query, "Here, a subquery selects one column: the key.")
        return SubqueryKeys(table.name, _members_of(table), True)
    stream = stream_of(context, source_of(query))
    select = bind(query, types_of(stream))
    key = _key_of(query, select, select.outputs, stream.time_column)

    def plan(source: RollupSource) -> tuple[Callable[[GroupRow], ThetaSketch], joins.Membership]:
        selection, membership = _select(source, select, key)
        return joins.keys_feed(source, selection, key), membership

    source, (feed, membership) = choose(context, stream, plan)
    (row,) = scan(source)
    members = membership.of_cells(feed, row)
    return SubqueryKeys(select.names[0], members, bool(select.distinct or select.keys), feed(row.widest()))


def _members_of(table: KeyTable) -> KeySet:
    def keys(chosen: Mask) -> ThetaSketch:
        hashes = table.sample.hashes[chosen & (table.sample.hashes != 0)]
        return ThetaSketch.holding(hashes, table.sample.theta, 0, table.types[table.name])

    if table.is_certain:
        return certain(keys(table.chosen))
    sure = table.chosen & ~table.doubtful & (not table.unseen)
    return KeySet(keys(table.chosen), keys(sure), keys(table.chosen | table.doubtful), table.unseen)


def table_of(context: Context, query: Node) -> KeyTable:
    stream = stream_of(context, source_of(query := bare(query)))
    select = bind(query, types_of(stream))
    key = _key_of(query, select, select.keys, stream.time_column)
    if len({name.lower() for name in select.names}) < len(select.names):
        raise unsupported(query, "Give each column its own name.")
    source, plan = choose(context, stream, lambda source: _KeyPlan(source, select, key))
    (row,) = scan(source)
    return plan.table(row)


def values_of(column: KeyColumn, kind: str) -> list[float | None]:
    """The column's values as Python numbers, with None for NULL."""
    convert = int if kind == "integer" else float
    return [None if math.isnan(value) else convert(value) for value in column.values.tolist()]


class _KeyPlan:
    def __init__(self, source: RollupSource, select: Select, key: str) -> None:
        self._source, self._select, self._key = source, select, key
        selection, self._membership = _select(source, select, key)
        self._columns = joins.KeyColumns(source, selection, key, self._membership)
        self._aggregates: list[tuple[Node, str, str, int]] = []
        compiler = Compiler(source.context.now, self._resolve)
        self._having = compiler.all_of(select.having)
        named = list(zip(select.names, select.outputs, strict=True))
        self._key_names = [name for name, node in named if isinstance(node, exp.Column) and node.name == key]
        self._outputs = {
            n: (node, compiler.typed(node, *NUMBERS)) for n, node in named if n not in self._key_names
        }
        if len(self._key_names) > 1 or (select.distinct and not self._key_names):
            raise SketchwoodError(_FORM)

    def table(self, row: GroupRow) -> KeyTable:
        gathered, widest = row.gathered[0], row.widest()
        sample, chosen = self._columns.read(widest._replace(membership=LIKELY))
        doubtful = np.zeros_like(chosen)
        if gathered.doubtful or not self._membership.is_certain:
            sure, possible = (self._membership.chosen(sample.hashes, side) for side in (SURELY, POSSIBLY))
            touched = np.isin(sample.hashes, self._columns.read(row.only_doubtful())[0].hashes)
            doubtful = possible & (touched | ~sure)
        plain = {node: _aggregate(sample, function, index) for node, function, _, index in self._aggregates}
        columns = {name: plain.get(node) for name, (node, _) in self._outputs.items()}
        if self._select.having or None in columns.values():
            values = (values_of(plain[node], kind) for node, _, kind, _ in self._aggregates)
            rows = list(zip(*values, strict=True))
            chosen &= np.array([self._having.run(each) is True for each in rows], np.bool_)
            for name, (_, output) in self._outputs.items():
                columns[name] = columns[name] or KeyColumn(np.array(list(map(output.run, rows)), np.float64))
        types = dict.fromkeys(self._key_names, self._source.types[self._key])
        types |= {name: output.type for name, (_, output) in self._outputs.items()}
        filled = {name: column for name, column in columns.items() if column}
        return KeyTable(
            next(iter(self._key_names), ""), types, sample, chosen, filled, doubtful, gathered.unseen
        )

    def _resolve(self, node: Node) -> Expression | None:
        if not is_aggregate(node):
            return None
        call = call_of(node)
        check_type(call, self._source.types)
        if call.conditions or not joins.is_additive(call, self._source):
            raise unsupported(
                node, "For each key, only count, sum and avg of numbers are kept, with no FILTER."
            )
        kind = joins.result_type(call, self._source)
        self._aggregates.append((node, call.function, kind, self._columns.index(call.field)))
        return Expression(kind, operator.itemgetter(len(self._aggregates) - 1))


def _aggregate(sample: KeySample, function: str, index: int) -> KeyColumn:
    if function == "count":
        return sample.column(index)
    counts, sums = sample.column(index).values, sample.column(index + 1)
    totals = np.where(counts > 0, sums.values, np.nan)  # the sum of no values is NULL
    return KeyColumn(totals / np.maximum(counts, 1)) if function == "avg" else KeyColumn(totals, sums.buckets)


def _key_of(query: Node, select: Select, nodes: Sequence[Node], time_column: str) -> str:
    only(query, "expressions", "from_", "where", "group", "distinct", *["having"] * has_columns(query))
    key = bare(nodes[0]) if len(nodes) == 1 else None
    if (
        not isinstance(key, exp.Column)
        or key.name == time_column
        or list(map(bare, select.keys)) not in ([], [key])
    ):
        raise unsupported(query, _FORM)
    return str(key.name)


def _select(source: RollupSource, select: Select, key: str) -> tuple[Selection, joins.Membership]:
    selection, restriction = source.select(select.where)
    if restriction and (restriction.field != key or not restriction.by_identity):
        source.cannot_apply(restriction)
        restriction = None
    return selection, joins.Membership(source.context, restriction)


def _combine(context: Context, query: Node) -> SubqueryKeys:
    """sqlglot nests set operations from left to right, but INTERSECT binds tighter than the others."""
    chain = []
    while isinstance(query, exp.SetOperation):
        only(query, "this", "expression", "distinct")
        if not (query.args.get("distinct") or isinstance(query, exp.Union)):
            raise SketchwoodError(f"{query.key.upper()} ALL is not supported: a sketch holds each key once.")
        chain.append(query)
        query = query.this
    terms: list[tuple[Node | None, SubqueryKeys]] = [(None, keys_of(context, query))]
    for operation in reversed(chain):
        keys = keys_of(context, operation.expression)
        joins.check_same_type(terms[0][1].members.sure.kind, keys.members.sure.kind)
        if isinstance(operation, exp.Intersect):
            terms[-1] = (terms[-1][0], _apply(terms[-1][1], (operation, keys)))
        else:
            terms.append((operation, keys))
    return reduce(_apply, terms[1:], terms[0][1])


def _apply(left: SubqueryKeys, step: tuple[Node, SubqueryKeys]) -> SubqueryKeys:
    operation, right = step
    if isinstance(operation, exp.Union):
        return SubqueryKeys(left.name, left.members | right.members, bool(operation.args.get("distinct")))
    sides = [left] if isinstance(operation, exp.Except) else [left, right]
    holders = [s for side in sides for s in (side.members.possible, side.within) if s and s.theta == ALL]
    members = (
        left.members - right.members if isinstance(operation, exp.Except) else left.members & right.members
    )
    return SubqueryKeys(
        left.name, members, True, min(holders, key=lambda holder: len(holder.hashes), default=None)
    )
