"""Resolves the names, aliases and positions in the clauses of one SELECT."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import NamedTuple

from sqlglot import exp

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.calls import aggregates_in, is_aggregate
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.syntax import (
    Node,
    call,
    column,
    has_only,
    mapped,
    names_in,
    text_of,
    unsupported,
)
from sketchwood.workers.sql.tree import (
    EXISTS,
    IN,
    SCALAR,
    BoundSelect,
)
from sketchwood.workers.sql.unions import as_set

Tables = Mapping[str, Callable[[], BoundSelect]]  # those of WITH, by name


class UnknownFormError(Exception):
    """DuckDB may know the form, and can run it as it stands if all that it reads is exact."""


class VisibleColumn(NamedTuple):
    table: str
    name: str
    node: Node
    is_merged: bool = False  # by USING, so that only its table's name reaches it


@dataclass
class NameScope:
    select: BoundSelect
    tables: Tables
    outer: "NameScope | None"
    visible: list[VisibleColumn] = field(default_factory=list)
    aliases: dict[str, Node] = field(default_factory=dict)
    windows: dict[str, Node] = field(default_factory=dict)
    taken: dict[Node, str] = field(default_factory=dict)  # from the outer query

    def find(self, parts: list[str]) -> Node | None:
        """A field's name may have dots."""
        for table, name in (("", ".".join(parts)), (parts[0].lower(), ".".join(parts[1:]))):
            found = [v for v in self.visible if (v.table == table if table else not v.is_merged)]
            found = [v for v in found if v.name == name] or [
                v for v in found if v.name.lower() == name.lower()
            ]
            if len(found) > 1 and found[0].table != found[1].table:
                raise SketchwoodError(f'"{name}" is ambiguous. Write {found[0].table}.{name} or the like.')
            if found:
                return found[0].node
        return None


class ClauseBinder(ABC):
    def __init__(self, context: Context) -> None:
        self._context, self._name = context, context.database.name
        self.subqueries: list[BoundSelect] = []
        self._terms = 0

    @abstractmethod
    def query(self, node: Node, tables: Tables, outer: NameScope | None = None) -> BoundSelect:
        """`outer` is the scope around a subquery in an expression."""

    def _outputs(self, node: Node, scope: NameScope) -> list[tuple[str, Node]]:
        star = node.this if isinstance(node, exp.Column) else node
        if not isinstance(star, exp.Star):
            output = self._bind(node.unalias(), scope)
            spelled = (
                v.name
                for v in scope.visible
                if v.node is output and v.name.lower().endswith(node.name.lower())
            )
            return [(node.alias or next(spelled, node.name), output)]
        if not has_only(star, "except_", "replace"):
            raise UnknownFormError(star)
        table, left_out = (
            node.text("table").lower(),
            {each.name.lower() for each in star.args.get("except_") or ()},
        )
        replaced = {
            each.alias.lower(): self._bind(each.this, scope) for each in star.args.get("replace") or ()
        }
        shown = [v for v in scope.visible if (v.table == table if table else not v.is_merged)]
        if not shown or {*left_out, *replaced} - {v.name.lower() for v in shown}:
            raise unsupported(node, "It names a table or column that is not there.")
        scope.select.has_star = True
        return [
            (v.name, replaced.get(v.name.lower(), v.node)) for v in shown if v.name.lower() not in left_out
        ]

    def _group(self, node: Node, scope: NameScope) -> None:
        def sets(part: Node) -> list[list[Node]]:
            if isinstance(part, exp.GroupingSets):
                return [each for inner in part.expressions for each in sets(inner)]
            if isinstance(part, exp.Rollup | exp.Cube):
                units, sizes = (
                    [sets(inner)[0] for inner in part.expressions],
                    range(len(part.expressions), -1, -1),
                )
                _check_groupings(2 ** len(units) if isinstance(part, exp.Cube) else 0)
                chosen = [
                    c
                    for n in sizes
                    for c in (combinations(units, n) if type(part) is exp.Cube else [units[:n]])
                ]
                return [[key for unit in each for key in unit] for each in chosen]
            keys = part.expressions if isinstance(part, exp.Tuple) else [part]
            return [[self._position(key, scope) or self._bind(key, scope) for key in keys]]

        select, choices = scope.select, list(map(sets, node.expressions))
        if not has_only(node, "expressions", "all"):
            raise unsupported(node)
        if node.args.get("all"):
            choices = [
                [
                    [
                        n
                        for n in select.outputs.values()
                        if names_in(n) and not (aggregates_in(n) or n.find(exp.Window))
                    ]
                ]
            ]
        select.keys = list(dict.fromkeys(key for each in choices for keys in each for key in keys))
        for chosen in product(*choices):
            select.groupings.append(
                tuple(sorted({select.keys.index(key) for keys in chosen for key in keys}))
            )
            _check_groupings(len(select.groupings))

    def _end(self, node: Node, scope: NameScope) -> None:
        select = scope.select
        for key in node.args["order"].expressions if node.args.get("order") else ():
            is_all = isinstance(key.this, exp.Var) and key.this.name.upper() == "ALL"
            for each in select.outputs.values() if is_all else [self._sort_key(key.this, scope)]:
                select.order.append(exp.Ordered(**{**key.args, "this": each}))
        if limit := node.args.get("limit"):
            options = limit.args.get("limit_options")
            if options and (options.args.get("percent") or options.args.get("with_ties")):
                raise unsupported(limit, "LIMIT takes a whole number.")
            select.limit = self._count(
                limit.args.get("count") or limit.expression or exp.Literal.number(1), scope
            )
        select.offset = (
            self._count(node.args["offset"].expression, scope) or 0 if node.args.get("offset") else 0
        )

    def _count(self, node: Node, scope: NameScope) -> int:
        count = (
            int(node.name)
            if node.is_int and isinstance(node, exp.Literal)
            else self._context.database.value(text_of(self._bind(node, scope)))
        )
        if count is None:
            return 2**61
        if type(count) is not int or not 0 <= count < 2**61:
            raise SketchwoodError(f"LIMIT and OFFSET take a whole number, not {text_of(node)}.")
        return count

    def _sort_key(self, node: Node, scope: NameScope) -> Node:
        is_alias = isinstance(node, exp.Column) and not node.table and node.name.lower() in scope.aliases
        return (
            scope.aliases[node.name.lower()]
            if is_alias
            else self._position(node, scope) or self._bind(node, scope, True)
        )

    @staticmethod
    def _position(node: Node, scope: NameScope) -> Node | None:
        outputs = list(scope.select.outputs.values())
        if node.is_int and not 1 <= node.to_py() <= len(outputs):
            raise SketchwoodError(f"there is no column {node.to_py()}: SELECT has {len(outputs)}.")
        return outputs[node.to_py() - 1] if node.is_int else None

    def _bind(self, node: Node, scope: NameScope, after_grouping: bool = False) -> Node:
        if isinstance(node, exp.Column):
            found = self._column([part.name for part in node.parts], scope, after_grouping)
            self._terms += sum(1 for _ in found.dfs())
            if self._terms > limits.MAX_TERMS:
                raise SketchwoodError(
                    f"with its aliases written out, the query has over {limits.MAX_TERMS:,} terms."
                )
            return found
        if isinstance(node, exp.In) and node.args.get("query"):
            number, *taken = self._subquery(node.args["query"], scope, is_set=True)
            if taken or isinstance(node.this, exp.Tuple):
                raise UnknownFormError("IN")
            return call(IN, number, self._bind(node.this, scope, after_grouping))
        if isinstance(node, exp.Exists):
            return call(EXISTS, *self._subquery(node.this, scope, is_set=True, has_value=False))
        if isinstance(node, exp.Subquery):
            return call(SCALAR, *self._subquery(node, scope))
        if isinstance(node, exp.Query | exp.Any | exp.All):
            raise UnknownFormError(node)
        if isinstance(node, exp.Window):
            parts = dict(node.args)
            for _ in scope.windows:  # one may build on another
                base = scope.windows.get(parts.pop("alias").name.lower()) if parts.get("alias") else None
                parts = {**base.args, **{k: v for k, v in parts.items() if v}} if base else parts
            node = exp.Window(**{k: parts.get(k) for k in ("this", "partition_by", "order", "spec")})
        return mapped(node, lambda child: self._bind(child, scope, after_grouping and not is_aggregate(node)))

    def _column(self, parts: list[str], scope: NameScope, after_grouping: bool = False) -> Node:
        alias, found = scope.aliases.get(".".join(parts).lower()), scope.find(parts)
        if alias and (not found or (after_grouping and scope.select.keys and found not in scope.select.keys)):
            return alias
        if (
            alias
            and after_grouping
            and aggregates_in(alias)
            and found not in scope.select.keys
            and not scope.select.keys
        ):
            return alias
        if found:
            return found
        if len(parts) > 1 and (struct := scope.find(parts[:-1])):
            return call("struct_extract", struct, exp.Literal.string(parts[-1]))
        if not scope.outer:
            raise SketchwoodError(unknown("column", ".".join(parts), [each.name for each in scope.visible]))
        if (taken := self._column(parts, scope.outer)) not in scope.taken:
            scope.taken[taken] = self._name(parts[-1])
            scope.select.parameters[scope.taken[taken]] = taken
        return column(scope.taken[taken])

    def _subquery(
        self, node: Node, scope: NameScope, is_set: bool = False, has_value: bool = True
    ) -> list[Node]:
        """Its number, and what it takes from the outer query."""
        select = self.query(node, scope.tables, scope)
        if has_value and len(select.outputs) != 1:
            raise unsupported(node, "Here, a subquery selects one column.")
        if not has_value and select.is_plain:
            select.outputs = {self._name(): exp.true()}
        is_total = select.groupings == [()] and len(select.items) == 1 and not (select.having or is_set)
        if select.parameters and (select.limit is not None or not (select.is_plain if is_set else is_total)):
            raise UnknownFormError("correlated subquery")
        self.subqueries.append(as_set(select, self._name) if is_set and not select.parameters else select)
        return [exp.Literal.number(len(self.subqueries) - 1), *select.parameters.values()]


def _check_groupings(count: int) -> None:
    if count > limits.MAX_GROUPINGS:
        raise SketchwoodError(f"GROUP BY has more than {limits.MAX_GROUPINGS} grouping sets, the limit.")
