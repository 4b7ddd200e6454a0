"""Chooses the rollups that answer a SELECT."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sqlglot import exp

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream
from sketchwood.workers.rollups.summaries.frequent import Frequent
from sketchwood.workers.sql.calls import AggregateCall
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.items import ItemGroups
from sketchwood.workers.sql.key_samples import plan_keys
from sketchwood.workers.sql.measures import measure, without_null_test
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.restrictions import NotInSketchError, restricted_reader
from sketchwood.workers.sql.scan import horizon_met
from sketchwood.workers.sql.syntax import Node, column, names_in, readable, unsupported
from sketchwood.workers.sql.terms import StreamTerms
from sketchwood.workers.sql.tree import Aggregation


class RollupPlan(NamedTuple):
    reading: StreamReading
    aggregation: Aggregation  # in terms of what the scan gives
    items: ItemGroups | None = None
    size: str | None = (
        None  # a call that is 0 for a group that has no rows, where WHERE tests rows inside cells
    )


def choose(
    context: Context, whole: Aggregation, at: int, stream: Stream, is_ranked: bool
) -> list[RollupPlan]:
    """One plan for the item at this position, or if it is alone, one for each share of the calls."""
    terms, definitions = (
        StreamTerms(context.database, whole.items[at], stream),
        context.pipeline.rollups_of(stream.name),
    )

    def plans(whole: Aggregation, definition: RollupDefinition) -> list[RollupPlan]:
        found = [_plan(StreamReading(context, whole.items[at], terms, definition), whole, False)]
        if found[0].reading.need.lacking and len(whole.items) == 1 and not found[0].reading.key:
            with suppress(NotInSketchError):
                found.append(_plan(StreamReading(context, whole.items[at], terms, definition), whole, True))
        return found

    def best(whole: Aggregation, among: list[RollupDefinition] = definitions) -> RollupPlan | None:
        return best_of([plan for definition in among for plan in plans(whole, definition)])

    tried = [plan for definition in definitions for plan in plans(whole, definition)]
    chosen = [plan] if (plan := best_of(tried)) else []
    if not chosen and len(whole.items) == 1 and len(definitions) > 1 and not tried[0].reading.key:
        chosen = _shared_out(whole, best)
    if not chosen or context.lists_needs:
        by_cells, *inside = plans(whole, RollupDefinition(stream, Rollup()))
        # A derived condition is exact and small, but cannot have a parameter or a subquery's result.
        tests = [
            *whole.items[at].filters,
            *(test for each in whole.calls.values() for test in each.conditions),
        ]
        varies = any(
            part.name.startswith(("NULL/*", "(SELECT")) for test in tests for part in test.find_all(exp.Var)
        )
        by_rank = inside and varies and "quantiles" in inside[0].reading.need.summaries
        is_cheaper = inside and (is_ranked if inside[0].items else by_rank)
        blank = inside[0] if is_cheaper else by_cells
        note_need(blank.reading, [plan.reading for plan in tried], met=bool(chosen))
    return chosen or [blank]


def note_need(blank: StreamReading, tried: list[StreamReading], met: bool) -> None:
    need = blank.need
    need.met, need.lacking = (
        met,
        [] if met else min((each.need.lacking for each in tried), key=len, default=[]),
    )
    if blank.time.is_used:
        rollup = blank.time.suggestion(blank.context.view.now(), "1d" if blank.key else "1m")
        need.every, need.time_zone = rollup.every, rollup.time_zone
    blank.is_blank = True
    blank.context.needs.append(need)


def best_of(plans: list[RollupPlan]) -> RollupPlan | None:
    able = [plan for plan in plans if not plan.reading.need.lacking]
    return min(able, key=lambda plan: _drawbacks(plan.reading)) if len(able) > 1 else next(iter(able), None)


def _shared_out(whole: Aggregation, best: Any) -> list[RollupPlan]:
    """Each call goes to the rollup that answers it best. The first plan has every group."""
    shares: dict[tuple[bytes, tuple[Node, ...]], tuple[RollupDefinition, dict[str, AggregateCall]]] = {}

    def part(calls: dict[str, AggregateCall], moved: tuple[Node, ...]) -> Aggregation:
        """A FILTER may be what a rollup's `where` asks for."""
        item = replace(whole.items[0], filters=[*whole.items[0].filters, *moved])
        return replace(
            whole,
            items=[item],
            calls={n: c._replace(conditions=()) if moved else c for n, c in calls.items()},
        )

    for name, each in whole.calls.items():
        plan = best(part({name: each}, moved := ())) or best(part({name: each}, moved := each.conditions))
        if not plan or plan.items:
            return []
        definition = plan.reading.definition
        shares.setdefault((definition.id, moved), (definition, {}))[1][name] = each
    plans = [
        best(part(calls, moved), [definition])
        for (_, moved), (definition, calls) in sorted(shares.items(), key=lambda share: len(share[0][1]))
    ]
    if whole.keys and all(moved for _, moved in shares):
        plans.insert(0, best(part({}, ())))
    return plans if all(plan and not plan.items for plan in plans) else []


def _plan(reading: StreamReading, whole: Aggregation, in_sketches: bool) -> RollupPlan:
    """With `in_sketches`, a field that is not in `by` is tested, or grouped by, through its own sketches."""

    def split(conditions: Any) -> tuple[list[Node], tuple[Node, ...]]:
        inner = [each for each in conditions if in_sketches and is_inner(each)]
        return inner, tuple(each for each in conditions if each not in inner)

    def is_inner(node: Node) -> bool:
        if items:
            return (
                reading.is_of_row(node)
                and set(names_in(node)) <= set(names_in(items.subject))
                and not reading.on_cells(node)
                and items.subject in node.dfs()
            )
        return reading.is_of_row(node, with_results=True) and not reading.on_cells(node)

    items, size, keys = None, None, dict(whole.keys)
    conditions = reading.restricted(reading.item.filters)
    if candidates := [name for name, key in keys.items() if in_sketches and is_inner(key)]:
        name = max(
            reversed(candidates), key=lambda n: reading.keeps(Frequent, reading.term(keys[n], Frequent))
        )
        items = ItemGroups(reading, name, keys.pop(name))
    inner, on_cells = split(conditions)
    planned = reading.planned(replace(whole, keys=keys), on_cells)
    time = column(reading.item.columns[0])
    for name, key in planned.keys.items() if not reading.key else ():
        if time in key.dfs(prune=lambda part: isinstance(part, exp.Predicate)):
            bucket = f"time_bucket(INTERVAL '1 hour', {readable(time.name)})"
            raise unsupported(keys[name], f"It varies inside buckets. Group by {bucket} or the like.")
    calls = dict(whole.calls)
    if items or (inner and keys):
        size = items.size if items else reading.context.database.name()
        calls = {size: AggregateCall("count", ()), **calls}
    for name, each in calls.items():
        own, others = split(each.conditions)
        own, each = without_null_test(each, [*inner, *own]), each._replace(conditions=others)
        if items or own:
            reader = items.reader(name, each, own) if items else restricted_reader(reading, each, own)
            each = each._replace(arguments=(column(reading.cell),), reader=reader)
        planned.calls[name] = measure(reading, each)
    if reading.key:
        plan_keys(reading)
    reading.finish()
    return RollupPlan(reading, planned, items, None if items else size)


def _drawbacks(reading: StreamReading) -> tuple[Any, ...]:
    coverage, every, horizon = (
        reading.context.coverage(reading.definition),
        reading.rollup.every,
        horizon_met(reading),
    )
    is_cut = coverage.grid and any(coverage.grid.start(cut) != cut for cut in reading.time.all_cuts)
    return (
        -math.inf if horizon is None else horizon,
        coverage.unread,
        sum(coverage.first_offsets.values()),
        len(coverage.warnings),
        bool(reading.key and reading.time.is_bare and not reading.rollup.listed("first_last")),
        every if is_cut or reading.time.is_bare else 0,
        reading.sketches,
        len(reading.rollup.by),
        -(every or math.inf),
    )
