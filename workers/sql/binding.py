"""Resolves the names, aliases and positions in a SELECT."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.calls import has_aggregate, is_aggregate
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.syntax import (
    Node,
    bare,
    columns_in,
    conjuncts,
    only,
    text_of,
    unsupported,
    whole_number,
)


class SortKey(NamedTuple):
    node: Node
    descending: bool
    nulls_first: bool


@dataclass
class Select:
    """Every column in it is a bare name, spelled as its table spells it."""

    names: list[str]
    outputs: list[Node]
    where: list[Node]
    keys: list[Node]
    having: list[Node]
    order: list[SortKey]
    limit: int | None
    offset: int
    distinct: bool

    @property
    def aggregates(self) -> bool:
        nodes = (*self.outputs, *(key.node for key in self.order))
        return bool(self.keys or self.having) or any(map(has_aggregate, nodes))


def source_of(node: Node) -> Node | None:
    """What a SELECT reads: a table, a subquery or nothing."""
    if not isinstance(node, exp.Select):
        raise unsupported(node, "Write SELECT, SHOW TABLES or DESCRIBE.")
    only(node, "expressions", "from_", "where", "group", "having", "order", "limit", "offset", "distinct")
    source = only(node.args["from_"], "this").this if node.args.get("from_") else None
    if source is not None and (alias := source.args.get("alias")):
        only(alias, "this")
    return source


def stream_of(context: Context, table: Node) -> Stream:
    if table is None:
        raise SketchwoodError("FROM is missing.")
    if not (isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)):
        raise unsupported(table, "Here, FROM must name a stream.")
    name = ".".join(part.name for part in only(table, "this", "db", "catalog", "alias").parts)
    return context.pipeline.streams[_match_name("stream", name, context.pipeline.streams)]


def types_of(stream: Stream) -> Mapping[str, str]:
    return {stream.time_column: "time"} | {f: t for f, t in stream.fields.items() if f != stream.time_column}


def bind(node: Node, columns: Iterable[str]) -> Select:
    return _Binder(node, list(columns)).select()


class _Binder:
    def __init__(self, node: Node, columns: list[str]) -> None:
        source = source_of(node)
        self._node, self._columns = node, columns
        self._table = source.alias_or_name.lower() if source else ""
        self._aliases: dict[str, Node] = {}
        self._outputs: list[Node] = []
        self._keys: list[Node] = []
        self._size = 0

    def select(self) -> Select:
        parts, names = self._node.args, []
        for written in self._node.expressions:
            self._outputs.append(output := self._bind(written.unalias()))
            if isinstance(written, exp.Alias):
                self._aliases[written.alias.lower()] = output
            plain = isinstance(written, exp.Column) and isinstance(output, exp.Column)
            names.append(written.alias or (output.name if plain else text_of(written)))
        if not names:
            raise SketchwoodError("SELECT needs at least one column.")
        if group := parts.get("group"):
            self._keys = [
                self._position(key) or self._bind(key)
                for key in only(group, "expressions", "all").expressions
            ]
            if group.args.get("all"):
                self._keys = [
                    output for output in self._outputs if columns_in(output) and not has_aggregate(output)
                ]
        return Select(
            names=names,
            outputs=self._outputs,
            where=[self._bind(condition) for condition in conjuncts(parts.get("where"))],
            keys=self._keys,
            having=[
                self._bind(condition, after_grouping=True) for condition in conjuncts(parts.get("having"))
            ],
            order=self._order(only(parts["order"], "expressions").expressions) if parts.get("order") else [],
            limit=self._count("limit"),
            offset=self._count("offset") or 0,
            distinct=bool(parts.get("distinct") and only(parts["distinct"])),
        )

    def _order(self, terms: list[Node]) -> list[SortKey]:
        order = []
        for term in terms:
            key = bare(only(term, "this", "desc", "nulls_first").this)
            if isinstance(key, exp.Var) and key.name.upper() == "ALL":
                nodes = self._outputs
            elif isinstance(key, exp.Column) and not key.table and key.name.lower() in self._aliases:
                nodes = [self._aliases[key.name.lower()]]
            else:
                nodes = [self._position(key) or self._bind(key, after_grouping=True)]
            order += [
                SortKey(n, bool(term.args.get("desc")), bool(term.args.get("nulls_first"))) for n in nodes
            ]
        return order

    def _count(self, clause: str) -> int | None:
        node = self._node.args.get(clause)
        return whole_number(only(node, "expression").expression, clause.upper()) if node else None

    def _position(self, node: Node) -> Node | None:
        if not (node := bare(node)).is_number:
            return None
        if not 1 <= (position := whole_number(node, "a position")) <= len(self._outputs):
            raise SketchwoodError(f"there is no column {position}: SELECT has {len(self._outputs)}.")
        return self._outputs[position - 1]

    def _bind(self, node: Node, after_grouping: bool = False) -> Node:
        holder = exp.Paren(this=node.copy())
        found = holder.walk(prune=lambda below: isinstance(below, exp.Query | exp.Column))
        for column in [below for below in found if isinstance(below, exp.Column)]:
            column.replace(meaning := self._meaning(column, after_grouping).copy())
            self._size += sum(1 for _ in meaning.walk())
            if self._size > limits.MAX_TERMS:
                raise SketchwoodError(
                    f"with its aliases written out, the query has over {limits.MAX_TERMS:,} terms."
                )
        while isinstance(holder, exp.Paren):
            holder = holder.this
        return holder.pop()

    def _meaning(self, column: Node, after_grouping: bool) -> Node:
        if not isinstance(column.this, exp.Identifier):
            raise unsupported(column)
        parts = [part.name for part in column.parts]
        qualified = len(parts) > 1 and parts[0].lower() == self._table
        name = ".".join(parts[qualified:])
        if not qualified and (alias := self._aliases.get(name.lower())):
            is_column = name.lower() in map(str.lower, self._columns)
            is_key = any(
                isinstance(key, exp.Column) and key.name.lower() == name.lower() for key in self._keys
            )
            if not is_column or (after_grouping and not is_key and not _inside_aggregate(column)):
                return exp.Paren(this=alias.copy())
        return exp.column(_match_name("column", name, self._columns))


def _inside_aggregate(node: Node) -> bool:
    return node.parent is not None and (is_aggregate(node.parent) or _inside_aggregate(node.parent))


def _match_name(what: str, name: str, known: Iterable[str]) -> str:
    """SQL names ignore case."""
    known = list(known)
    matches = [name] if name in known else [other for other in known if other.lower() == name.lower()]
    if len(matches) != 1:
        raise SketchwoodError(unknown(what, name, known))
    return matches[0]
