"""Applies HAVING, ORDER BY and LIMIT to rows whose values may be estimates."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql.binding import Select
from sketchwood.workers.sql.bounded import Value, best_guess, compare
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.expressions import Compiler, Expression
from sketchwood.workers.sql.syntax import Node, text_of, unsupported


class ResultTable(NamedTuple):
    names: list[str]
    types: list[str]
    rows: list[list[Value]]


class Results:
    def __init__(
        self, context: Context, select: Select, resolve: Callable[[Node], Expression | None]
    ) -> None:
        self._context, self._select, self._resolve = context, select, resolve
        compiler = Compiler(context.now, self._resolve_or_query)
        self.outputs = [compiler.compile(output) for output in select.outputs]
        self.having = compiler.all_of(select.having)
        self.order = [compiler.compile(key.node) for key in select.order]
        for key, compiled in zip(select.order, self.order, strict=True):
            if compiled.type in ("list", "map"):
                raise unsupported(key.node, "A list or map cannot be sorted.")

    def choose(self, rows: Sequence[Any]) -> list[Any]:
        """The rows to show, in order."""
        return [rows[at] for at in self.positions(self.values([self.having, *self.order], rows))]

    def positions(self, rows: Iterable[list[Value]]) -> list[int]:
        """The positions of the rows to show, in order. A row holds HAVING and then the sort keys."""
        passed = []
        for position, (truth, *keys) in enumerate(rows):
            if type(truth) is Estimate:
                self._context.warn("HAVING is not certain: a row may be missing, or may not belong.")
            if best_guess(truth):
                passed.append((position, keys))
        for index, (_, descending, nulls_first) in reversed(list(enumerate(self._select.order))):
            nulls = [entry for entry in passed if best_guess(entry[1][index]) is None]
            others = [entry for entry in passed if best_guess(entry[1][index]) is not None]
            others.sort(key=lambda entry: best_guess(entry[1][index]), reverse=descending)
            passed = nulls + others if nulls_first else others + nulls
        start, limit = self._select.offset, self._select.limit
        end = len(passed) if limit is None else start + limit
        if self.order and start < end and not self._is_certain([keys for _, keys in passed], end):
            self._context.warn("The order is not certain: the bounds of some rows, shown or not, overlap.")
        return [position for position, _ in passed[start:end]]

    def ranks_unknown(self, row: Any) -> bool:
        """Whether the row might pass HAVING, and nothing at all is known of its place in the order."""
        estimates = [value for key in self.order if type(value := key.run(row)) is Estimate]
        return bool(self.having.run(row) and estimates and estimates[0].value is None)

    def values(self, expressions: Sequence[Expression], rows: Iterable[Any]) -> Iterator[list[Value]]:
        for row in rows:
            self._context.check_time()
            yield [expression.run(row) for expression in expressions]

    def table(self, rows: Iterable[Any]) -> ResultTable:
        return self.table_of(list(self.values(self.outputs, rows)))

    def table_of(self, values: list[list[Value]]) -> ResultTable:
        return ResultTable(self._select.names, [output.type for output in self.outputs], values)

    def _is_certain(self, keys: list[list[Value]], end: int) -> bool:
        """Each row shown must surely precede the next, and the last one all those that are cut off."""
        pairs = ((keys[min(index, end) - 1], keys[index]) for index in range(1, len(keys)))
        return all(self._surely_precedes(*pair) for pair in pairs)

    def _surely_precedes(self, first: list[Value], second: list[Value]) -> bool:
        for key, ours, theirs in zip(self._select.order, first, second, strict=True):
            if type(ours) is Estimate or type(theirs) is Estimate:
                # A tie matters only if a later key would break it.
                precedes = operator.le if key is self._select.order[-1] else operator.lt
                return compare(precedes, *((theirs, ours) if key.descending else (ours, theirs))) is True
            if ours != theirs:
                break
        return True

    def _resolve_or_query(self, node: Node) -> Expression | None:
        if isinstance(node, exp.Subquery):
            return self._context.scalar_subquery(node)
        if isinstance(node, exp.Star):
            raise unsupported(node, "Name the columns.")
        resolved = self._resolve(node)
        if resolved is None and isinstance(node, exp.Column):
            raise SketchwoodError(f"{text_of(node)} must be in GROUP BY or inside an aggregate.")
        return resolved
