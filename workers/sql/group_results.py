"""HAVING, ORDER BY, LIMIT and the output of a GROUP BY: in columns where values are exact, else by row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sketchwood.workers.sql import limits
from sketchwood.workers.sql.binding import Select
from sketchwood.workers.sql.bounded import Value
from sketchwood.workers.sql.calls import has_aggregate
from sketchwood.workers.sql.columnar import where_true
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.expressions import Expression
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.group_table import GroupTable
from sketchwood.workers.sql.results import Results, ResultTable
from sketchwood.workers.sql.syntax import Node

_KEPT_ROWS = 4096  # whose sketches stay read from one clause to the next


class GroupResults(Results):
    def __init__(
        self, context: Context, select: Select, resolve: Callable[[Node], Expression | None]
    ) -> None:
        super().__init__(context, select, resolve)
        self._kept: dict[int, GroupRow] = {}  # by the group's number

    def table_of_groups(self, groups: GroupTable) -> ResultTable:
        shown = self._shown(groups)
        limits.check_answer_size(len(shown) * len(self.outputs) * limits.VALUE_BYTES)
        return self.table_of(list(self.values_of_groups(self.outputs, shown)))

    def values_of_groups(
        self, expressions: Sequence[Expression], groups: GroupTable, keep: bool = False
    ) -> Iterator[list[Value]]:
        """`keep` says that other expressions will be asked of these groups."""
        columns = [self._column(expression, groups) for expression in expressions]
        by_row = groups.in_doubt() | (None in columns)
        rows = iter(groups.take(by_row))
        filled = (column or [None] * len(groups) for column in columns)
        for number, is_by_row, *values in zip(groups.numbers.tolist(), by_row.tolist(), *filled, strict=True):
            if is_by_row:
                self._context.check_time()
                row = self._kept.pop(number, next(rows))
                is_whole = all(gathered.is_whole for gathered in row.gathered)
                values = [
                    value if column and is_whole else expression.run(row)
                    for expression, column, value in zip(expressions, columns, values, strict=True)
                ]
                if keep and len(self._kept) < _KEPT_ROWS:
                    self._kept[number] = row
            yield values

    @staticmethod
    def _column(expression: Expression, groups: GroupTable) -> list[Value] | None:
        """The values that hold for groups with no row in doubt. None if they need sketches or overflow."""
        if expression.constant:
            return [expression.run(None)] * len(groups)
        with suppress(OverflowError):
            return expression.column(groups, len(groups)).to_pylist() if expression.on_columns else None
        return None

    def _shown(self, groups: GroupTable) -> GroupTable:
        clauses, start, limit = [self.having, *self.order], self._select.offset, self._select.limit
        end = None if limit is None else start + limit
        if all(clause.on_columns for clause in clauses):
            nodes = (*self._select.having, *(key.node for key in self._select.order))
            in_doubt = groups.in_doubt() & any(map(has_aggregate, nodes))
            with suppress(OverflowError):
                # One more than is shown tells whether a group in doubt surely precedes those cut off.
                best = self._best(groups.take(~in_doubt), None if end is None else end + 1)
                if not in_doubt.any():
                    return replace(best, numbers=best.numbers[start:end])
                groups = replace(groups, numbers=np.concatenate([best.numbers, groups.numbers[in_doubt]]))
        groups = groups.first()
        positions = self.positions(self.values_of_groups(clauses, groups, keep=True))
        return groups.take(np.array(positions, np.int64))

    def _best(self, groups: GroupTable, count: int | None) -> GroupTable:
        if self._select.having:
            groups = groups.take(where_true(self.having.column(groups, len(groups))))
        order = [
            (expression.column(groups, len(groups)), key.descending, key.nulls_first)
            for key, expression in zip(self._select.order, self.order, strict=True)
        ]
        return groups.first(order, count)
