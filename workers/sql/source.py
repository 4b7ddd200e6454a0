"""A stream as one of its rollups sees it: the cells that a query chooses, and the summaries it reads."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlglot import exp

from sketchwood.algorithms.sketches.estimate import UNKNOWN
from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.duration import SECOND, Period
from sketchwood.workers.rollups import PageType
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summaries.totals import Totals
from sketchwood.workers.rollups.summary import SketchSummary, Summary
from sketchwood.workers.sql.binding import types_of
from sketchwood.workers.sql.calls import has_aggregate
from sketchwood.workers.sql.conditions import Restriction, rounded, time_cuts
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.expressions import NUMBERS, Compiler, Expression
from sketchwood.workers.sql.gathered import GroupRow
from sketchwood.workers.sql.group_table import GroupTable
from sketchwood.workers.sql.needs import Needs
from sketchwood.workers.sql.syntax import Node, columns_in, has_subquery, unsupported

_page_type = lru_cache(maxsize=256)(PageType)


class BucketAndGroup(NamedTuple):
    """What conditions and keys are functions of: values for one cell, or columns for a page."""

    time: Any
    group: Sequence[Any]


class Selection:
    """The cells that WHERE chooses, or WHERE and a FILTER, and the summaries wanted from them."""

    def __init__(self, index: int, chooses: Expression, cuts: set[int]) -> None:
        self.index, self.chooses, self.cuts = index, chooses, cuts
        self.summaries: list[Summary] = []


class RollupSource:
    def __init__(self, context: Context, definition: RollupDefinition) -> None:
        self.context, self.definition, self.rollup = context, definition, definition.rollup
        self.page_type = _page_type(definition)
        self.types, self.time_column = types_of(definition.stream), definition.stream.time_column
        self.selections: list[Selection] = []
        self.needs = Needs(definition)
        self.sketches = 0  # how many sketches the query reads; a rollup that needs fewer is preferred
        self.groups_by_time = False
        self.aggregates_groups = False  # whether an aggregate takes a field in `by`
        self._by_conditions: dict[tuple[Node, ...], Selection] = {}

    def select(self, conditions: Sequence[Node]) -> tuple[Selection, Restriction | None]:
        """Split conditions into those on cells, and those on the rows inside them."""
        on_cells, on_rows = [], defaultdict(list)
        for condition in conditions:
            fields = {column.name for column in columns_in(condition)}
            inside = fields - {*self.rollup.by, self.time_column}
            if has_aggregate(condition):
                raise unsupported(condition, "An aggregate belongs in HAVING, not in WHERE.")
            if has_subquery(condition) and (len(fields) != 1 or self.time_column in fields):
                raise unsupported(condition, "A subquery is joined by AND, as key IN (SELECT key FROM ...).")
            if has_subquery(condition) or (inside and len(fields) == 1):
                on_rows[fields.pop()].append(condition)
            else:
                on_cells.append(condition)
        restrictions = [
            Restriction(self.context.now, f, self.types[f], nodes) for f, nodes in on_rows.items()
        ]
        frequent = self.rollup.listed("frequent")
        restrictions.sort(key=lambda r: (r.joins, r.kind == "number", r.field in frequent))
        for restriction in restrictions[:-1]:
            self.cannot_apply(restriction)
        if (key := tuple(on_cells)) not in self._by_conditions:
            chooses = Compiler(self.context.now, self._resolve_on_cells).all_of(on_cells)
            cuts = time_cuts(self.context.now, on_cells, self.time_column)
            self._by_conditions[key] = Selection(len(self.selections), chooses, cuts)
            self.selections.append(self._by_conditions[key])
        return self._by_conditions[key], restrictions[-1] if restrictions else None

    def key(self, node: Node) -> Expression:
        """Compile something to group cells by."""
        for column in columns_in(node):
            if column.name == self.time_column:
                if (buckets := rounded(column).buckets) is None:
                    raise unsupported(
                        node, f"Group by time_bucket(INTERVAL '1 hour', {column.name}) or the like."
                    )
                if buckets.step % SECOND:
                    raise unsupported(node, "A bucket is a whole number of seconds.")
                months, length = buckets.width
                grid = Grid(Period.of_months(months) if months else Period(length))
                self.needs.add_grid(grid, self.context.coverage(self.definition))
                self.groups_by_time = True
        return Compiler(self.context.now, self._resolve_on_cells).compile(node)

    def _resolve_on_cells(self, node: Node) -> Expression | None:
        if not isinstance(node, exp.Column):
            return None
        if node.name == self.time_column:
            self.needs.add_time()
            return Expression("time", lambda cell: cell.time, lambda cells: cells.time)
        index = self.by(node.name)
        return Expression(
            self.types[node.name], lambda cell: cell.group[index], lambda cells: cells.group[index]
        )

    def any_group(self, time: int) -> BucketAndGroup:
        return BucketAndGroup(time, (UNKNOWN,) * len(self.rollup.by))

    def by(self, field: str) -> int:
        """The field's position in a cell's group."""
        self.needs.add("by", (field,), met=field in self.rollup.by)
        return self.rollup.by.index(field) if field in self.rollup.by else 0

    def cannot_apply(self, restriction: Restriction) -> None:
        if restriction.joins:
            hint = f"After it, ask for count(DISTINCT {restriction.field}), count, sum or avg."
            raise unsupported(restriction.nodes[0], f"This subquery cannot be applied here. {hint}")
        self.by(restriction.field)

    def keeps(self, kind: type[Summary], *fields: str) -> bool:
        return self.page_type.find(kind, *fields) is not None

    def summary(self, selection: Selection, kind: type[Summary], *fields: str) -> Any:
        """Have a summary gathered from the selection's cells. None if the rollup lacks it."""
        summary = self.page_type.find(kind, *fields)
        self.need(kind, *fields, met=summary is not None)
        if summary and summary not in selection.summaries:
            selection.summaries.append(summary)
            self.sketches += isinstance(summary, SketchSummary)
        return summary

    def feed(self, selection: Selection, kind: type[Summary], *fields: str) -> Callable[[GroupRow], Any]:
        """A function that gives a row's summary, ready to be read."""
        summary = self.summary(selection, kind, *fields)

        def read(row: GroupRow) -> Any:
            cells = row.cells[selection.index]
            if summary not in cells.read:
                cells.read[summary] = summary.read(cells.page.columns[self.position(summary)], cells.indices)
            return cells.read[summary]

        return read

    def arrays(self, selection: Selection, kind: type[Summary], *fields: str) -> Callable[[GroupTable], Any]:
        """A function that gives an exact summary's arrays, with an entry for each group."""
        summary = self.summary(selection, kind, *fields)
        return lambda groups: groups.arrays(selection.index, summary, self.position(summary))

    def position(self, summary: Any) -> int:
        """The position of the summary's column in a page."""
        return self.page_type.summaries.index(summary)

    def need(self, kind: type[Summary], *fields: str, met: bool) -> None:
        if fields:
            # `totals` is the cheapest setting that counts a numeric field.
            counts_numbers = kind is Present and self.types[fields[0]] in NUMBERS
            self.needs.add(Totals.setting if counts_numbers else kind.setting, fields, met)
