"""Finds the values at which a condition on one column can change."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from sketchwood.workers.sql import times
from sketchwood.workers.sql.bounded import Value
from sketchwood.workers.sql.expressions import COMPARISONS, Compiler, Expression, operands_of
from sketchwood.workers.sql.syntax import Node, columns_in, has_subquery, unsupported


class Restriction:
    """Conditions on one field that is not in `by`, which only that field's own sketch can apply."""

    def __init__(self, now: int, field: str, kind: str, nodes: Sequence[Node]) -> None:
        self.field, self.kind, self.nodes, self._now = field, kind, nodes, now
        self.joins = any(map(has_subquery, nodes))
        self.tests = [test_of(column) for node in nodes for column in columns_in(node)]

    @property
    def by_identity(self) -> bool:
        """Whether it asks only if the value is NULL, or in a subquery."""
        return all(_is_null_test(test) or (test and test.args.get("query")) for test in self.tests)

    @property
    def by_equality(self) -> bool:
        return self.by_order and all(isinstance(t, exp.EQ | exp.NEQ | exp.In | exp.Is) for t in self.tests)

    @property
    def by_order(self) -> bool:
        return not self.joins and None not in self.tests

    def compile(self) -> Expression:
        """A function of the field's value."""
        value = Expression(self.kind, lambda value: value)
        return Compiler(self._now, lambda n: value if isinstance(n, exp.Column) else None).all_of(self.nodes)

    def constants(self) -> list[Value]:
        return sorted({value for test in self.tests for value in _constants(self._now, test, self.kind)})


class _Rounded(NamedTuple):
    node: Node
    buckets: times.Buckets | None


def rounded(column: Node) -> _Rounded:
    """The time column together with the function that rounds it down, if one does."""
    node = _with_brackets(column)
    rounding = times.bucketing(node.parent) if node.parent else None
    return _Rounded(node.parent, rounding[0]) if rounding and rounding[1] is node else _Rounded(node, None)


def time_cuts(now: int, conditions: Sequence[Node], time_column: str) -> set[int]:
    """The instants from which the conditions may have another result than just before."""
    cuts: set[int] = set()
    for column in (c for condition in conditions for c in columns_in(condition) if c.name == time_column):
        node, buckets = rounded(column)
        if (test := test_of(node)) is None:
            raise unsupported(node.parent or node, f"Compare {time_column} itself with a constant time.")
        for time in _constants(now, test, "date" if times.is_date(node) else "time"):
            cuts.update((buckets.floor(time), buckets.after(time)) if buckets else _edges(test, node, time))
    return cuts


def _edges(test: Node, column: Node, time: int) -> tuple[int, ...]:
    """Where one comparison changes its result. Fewer cuts let a query read coarser cells."""
    starts_there = (exp.GTE, exp.LT) if test.this is column else (exp.LTE, exp.GT)
    return (time,) if isinstance(test, starts_there) else (time, time + 1)


def test_of(node: Node) -> Node | None:
    """The comparison that sets this node, as it is, against constants or a subquery."""
    node = _with_brackets(node)
    test = node.parent
    if _is_null_test(test) or (isinstance(test, exp.In) and test.args.get("query")):
        return test
    if type(test) not in (*COMPARISONS, exp.Between, exp.In) or test.args.get("field"):
        return None
    others = [operand for operand in operands_of(test) if operand is not node]
    return None if any(columns_in(other) or has_subquery(other) for other in others) else test


def _constants(now: int, test: Node, kind: str) -> list[Value]:
    operands = [operand for operand in operands_of(test) if not columns_in(operand)]
    values = (Compiler(now).like(operand, kind).run(None) for operand in operands)
    return [value for value in values if value is not None]


def _is_null_test(test: Node | None) -> bool:
    return isinstance(test, exp.Is) and isinstance(test.expression, exp.Null)


def _with_brackets(node: Node) -> Node:
    return _with_brackets(node.parent) if isinstance(node.parent, exp.Paren) else node
