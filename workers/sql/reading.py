"""Plans one reading of a stream from one rollup: what its cells must tell, and what it lacks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from sqlglot import exp

from sketchwood.schemas.buckets import MONDAY
from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.duration import Period
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.settings import NUMERIC
from sketchwood.schemas.summary_kinds import SUMMARY_KINDS
from sketchwood.schemas.text import as_toml
from sketchwood.workers.rollups import PageType
from sketchwood.workers.rollups.summaries.present import Present
from sketchwood.workers.rollups.summary import SketchSummary, Summary
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.needs import Need
from sketchwood.workers.sql.syntax import Node, column, mapped, names_in, substituted
from sketchwood.workers.sql.terms import StreamTerms, is_time_cast
from sketchwood.workers.sql.times import TimeUse
from sketchwood.workers.sql.tree import Aggregation, FromItem, has_subquery, is_strict

_page_type = lru_cache(maxsize=256)(PageType)
_NOT_VALUES = (exp.If, exp.Distinct, exp.Order, exp.Ordered, exp.Lambda, exp.PropertyEQ, exp.Kwarg)


class CellColumn(NamedTuple):
    """A number that each cell, or each key in it, has for a term."""

    part: str  # sum, min, max, count, or losses: the least that some of the values add up to
    term: str


class StreamReading:
    def __init__(
        self, context: Context, item: FromItem, terms: StreamTerms, definition: RollupDefinition
    ) -> None:
        self.context, self.item, self.terms, self.definition = context, item, terms, definition
        self.rollup, self.page_type, self.need = (
            definition.rollup,
            _page_type(definition),
            Need(terms.stream.name),
        )
        self.time, name = TimeUse(context.database, item.columns[0]), context.database.name
        # Columns of the cells' table. `moment` is any time in the cell; `span` has bounds for them all.
        self.cell, self.weight, self.moment, self.span = name("cell"), name("rows"), name("ts"), name("ts")
        self.groups: dict[str, str] = {}  # by term
        self.ambiguous: set[str] = set()  # the terms in which NULL may be empty text
        self.columns: dict[CellColumn, str] = {}
        self.filters: list[Node] = []  # on those columns
        self.traits: dict[
            Node, str
        ] = {}  # all that the rest of the query needs to know of a cell's group and time
        self.key = next((name for name in item.columns if name in context.hashed), None)
        self.summaries: dict[Any, int] = {}  # with their positions in a page
        self.page: Any = None  # once it is read
        self.is_blank = False  # whether it only shows what is needed, and has no cells
        self.last_read: dict[object, tuple[object, Any]] = {}
        self.counts_rows = self.is_nullable = False
        self._uses: dict[str, set[str | None]] = {}  # of each term in `by`: the conditions of WHERE, or None
        self._condition: str | None = None
        self._is_condition = False

    @property
    def sketches(self) -> int:
        return sum(isinstance(summary, SketchSummary) for summary in self.summaries)

    def restricted(self, conditions: Sequence[Node]) -> list[Node]:
        """Those of the item's filters that the rollup's `where` and the range of time do not stand for."""
        own = self.terms.conditions(self.rollup.where)
        meanings = [self.terms.meaning(each) if own else "" for each in conditions]
        if not own <= set(meanings):
            self.lack(f"the rows outside its `where = {as_toml(str(self.rollup.where))}`")
        others = (each for each, meaning in zip(conditions, meanings, strict=True) if meaning not in own)
        return [each for each in others if has_subquery(each) or not self.time.narrows(each)]

    def planned(self, whole: Aggregation, conditions: Sequence[Node]) -> Aggregation:
        """All but the calls, in terms of what the scan gives."""
        later, self._is_condition = [], True
        conditions = [each for each in conditions if each != exp.true()]
        for condition in conditions:
            self._condition = self.terms.sql(condition) if self.is_of_row(condition) else None
            self.need.filters.update({self._condition: []} if self._condition else {})
            form = None if has_subquery(condition) else self.on_cells(condition)
            self.filters.append(form) if form else later.append(self.rewritten(condition))
        self._condition, self._is_condition, self.is_nullable = None, False, whole.is_nullable(self.item)
        at, whole = whole.items.index(self.item), whole.changed(self.rewritten)
        whole.items[at] = replace(whole.items[at], filters=later)
        return whole

    def test(self, condition: Node) -> Node:
        self._is_condition = True
        condition, self._is_condition = self.rewritten(condition), False
        return condition

    def finish(self) -> None:
        need, time = self.need, self.time
        for term, uses in self._uses.items():
            if len(uses) == 1 and (only := next(iter(uses))):
                need.filters[only].append(term)
        terms = [
            *need.by,
            *(t for each in need.summaries.values() for key, rest in each.items() for t in (key, *rest)),
        ]
        need.derive = {t: self.terms.types[t] for t in terms if t not in self.terms.stream.fields}  # type: ignore[misc]
        if time.is_used and not self.rollup.every:
            self.lack("time buckets (every)")
        elif time.grids and not need.lacking:
            coverage, now = self.context.coverage(self.definition), self.context.view.now()
            start, end = coverage.span or (now, now)
            start, end = max(start, time.start), min(end, time.end)
            for grid in (
                g
                for g in time.grids
                if coverage.grid and not coverage.grid.nests_in(g, start, max(start, end))
            ):
                zone = f" in {grid.zone}" if grid.zone else ""
                is_moved = not grid.every.months and grid.origin != MONDAY
                length = Period(math.gcd(grid.every, grid.origin - MONDAY)) if is_moved else grid.every
                old = " (its first weeks were stored from Thursdays: start the range after them)"
                self.lack(
                    f'every = "{length}"{zone} or a part of it'
                    + old * bool(coverage.grid and coverage.grid.joined)
                )

    def lack(self, what: str) -> None:
        self.need.lacking += [what] * (what not in self.need.lacking)

    def is_own(self, node: Node) -> bool:
        names = names_in(node)
        return bool(names) and all(name in self.terms.fields for name in names) and not has_subquery(node)

    def is_of_row(self, node: Node, with_results: bool = False) -> bool:
        """Whether a field could be derived for it, or could be but for the results of subqueries."""
        has_result = any(isinstance(part, exp.Var) and part.name.startswith("(SELECT") for part in node.dfs())
        time = self.item.columns[0]  # which buckets stand for, unless it meets another time of the row
        has_two_times = any(is_time_cast(part) and {*names_in(part)} - {time} for part in node.dfs())
        underivable = {self.key} if has_two_times else {self.key, time}
        return (
            self.is_own(node) and (with_results or not has_result) and underivable.isdisjoint(names_in(node))
        )

    def on_cells(self, node: Node) -> Node | None:
        """The same from a cell's group and time, if they decide it."""
        if not names_in(node):
            return node
        if not isinstance(node, _NOT_VALUES) and node != column(self.key or ""):
            if term := next((field for field in self.terms.stored_as(node) if field in self.rollup.by), None):
                return self._group(node, term)
            if names_in(node) == self.item.columns[:1]:
                is_cut = self.time.is_cut(node)
                if is_cut or self.time.is_bucketed(node, self._is_condition):
                    time = column(self.span if is_cut else self.moment)
                    return substituted(node, lambda part: time if isinstance(part, exp.Column) else None)
        forms = {id(child): self.on_cells(child) for child in node.iter_expressions()}
        is_decided = not isinstance(node, exp.Column) and all(forms.values())
        return mapped(node, lambda child: forms[id(child)]) if is_decided else None

    def rewritten(self, node: Node) -> Node:
        """With each largest part that a cell decides replaced by a column."""
        if (
            self.is_own(node)
            and not isinstance(node, _NOT_VALUES)
            and (not self.is_nullable or is_strict(node))
        ):
            is_logic = isinstance(node, exp.Connector | exp.Not) or (
                isinstance(node, exp.Is) and type(node.expression) is exp.Boolean
            )
            if (form := self.on_cells(node)) is None and self.is_of_row(node) and not is_logic:
                form = self._group(node, term := self.terms.term(node))
                self.lack(f"{as_toml(term)} in `by`")
            if form is None and node == column(self.item.columns[0]):
                self.time.is_bare = self.time.is_used = True
                self.time.names_a_period |= self._is_condition
                return node
            if form is not None:
                return column(self.traits.setdefault(form, self.context.database.name(node.name)))
        return mapped(node, self.rewritten)

    def _group(self, node: Node, term: str) -> Node:
        self.need.by += [term] * (term not in self.need.by)
        self._uses.setdefault(term, set()).add(self._condition)
        self.ambiguous.update([term] * self.terms.is_ambiguous(node, term))
        return self.terms.value(
            node, term, column(self.groups.setdefault(term, self.context.database.name(term)))
        )

    def term(self, node: Node, *kinds: type[Summary]) -> str:
        kept = [field for each in self.page_type.summaries if type(each) in kinds for field in each.fields]
        return self.terms.term(node, kept)

    def keeps(self, kind: type[Summary], *terms: str) -> bool:
        return self.page_type.find(kind, *terms) is not None

    def summary(self, kind: type[Summary], *terms: str) -> Any:
        """Has it read from the cells. None if the rollup lacks it."""
        if summary := self.page_type.find(kind, *terms):
            self.summaries[summary] = self.page_type.summaries.index(summary)
        if terms:
            counts_numbers = kind is Present and self.terms.types[terms[0]] in NUMERIC
            self.want("totals" if counts_numbers else kind.setting, terms, met=summary is not None)
        return summary

    def want(self, setting: str, terms: Sequence[str], met: bool) -> None:
        kinds = SUMMARY_KINDS[setting].types
        for term in terms[SUMMARY_KINDS[setting].keyed :]:
            if self.terms.types[term] not in kinds:
                raise SketchwoodError(
                    f"this aggregate needs {kinds[0]}, and {term} is {self.terms.types[term]}."
                )
        rest = self.need.summaries.setdefault(setting, {}).setdefault(terms[0], [])
        rest += [term for term in terms[1:] if term not in rest]
        if not met:
            self.lack(f"{' with '.join(map(as_toml, terms))} in `{setting}`")

    def column(self, part: str, term: str) -> Node:
        return column(self.columns.setdefault(CellColumn(part, term), self.context.database.name(term)))
