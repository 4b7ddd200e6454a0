"""A SELECT of raw rows, from the cells' uniform samples."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream
from sketchwood.workers.rollups.groups import ARROW_TYPES
from sketchwood.workers.rollups.summaries.sample import RowSample
from sketchwood.workers.sql.choice import RollupPlan, best_of, note_need
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.reading import StreamReading
from sketchwood.workers.sql.relations import Relation
from sketchwood.workers.sql.scan import INSTANT, scan
from sketchwood.workers.sql.syntax import Node, names_in
from sketchwood.workers.sql.terms import StreamTerms
from sketchwood.workers.sql.tree import Aggregation, BoundSelect, FromItem, has_subquery


def sampled_rows(
    context: Context, select: BoundSelect, item: FromItem, stream: Stream
) -> tuple[Relation, list[Node], int]:
    """The rows, the conditions that they have yet to meet, and how many they were drawn from."""
    terms = StreamTerms(context.database, item, stream)
    if select.has_star and any(rollup.listed("sample") for rollup in stream.rollups):
        widest = max(({*r.by, *r.listed("sample")} for r in stream.rollups if r.listed("sample")), key=len)
        left_out = {name for name, field in list(terms.fields.items())[1:] if field not in widest}
        shown = [
            at
            for at, output in enumerate(select.outputs.values())
            if not (type(output) is exp.Column and output.name in left_out)
        ]
        select.names, select.outputs = (
            [select.names[at] for at in shown],
            dict(list(select.outputs.items())[at] for at in shown),
        )
    used = [name for name in names_in(*select.nodes, *item.filters) if name in item.columns[1:]]

    def plan(definition: RollupDefinition) -> RollupPlan:
        reading, whole = StreamReading(context, item, terms, definition), Aggregation([item], [], {}, {})
        summary, whole.where = (
            reading.summary(RowSample),
            reading.restricted(item.filters)
            if definition.rollup.every or definition.rollup.where
            else item.filters,
        )
        # Every condition is tested on the rows, since a cell may be cut by a time range or shared by groups.
        reading.filters = [
            form
            for each in whole.where
            if not has_subquery(each)
            and item.columns[0] not in names_in(each)
            and (form := reading.on_cells(each))
        ]
        for field in [terms.fields[name] for name in used] or list(stream.fields)[:1] * (not summary):
            reading.want(RowSample.setting, [field], met=bool(summary) and field in summary.fields)
        reading.finish()
        return RollupPlan(reading, whole)

    tried = list(map(plan, context.pipeline.rollups_of(stream.name)))
    if not (chosen := best_of(tried)) and not is_any_few(select):
        raise SketchwoodError(
            f"this needs every row of {stream.name}, and rows are not kept. Aggregate them with GROUP BY, or "
            "ask for a few with LIMIT and no ORDER BY."
        )
    if not chosen or context.lists_needs:
        blank = plan(RollupDefinition(stream, Rollup()))
        note_need(blank.reading, [each.reading for each in tried], met=bool(chosen))
    reading, rows, total = (chosen or blank).reading, [], 0
    cells, summary = (
        scan(reading).table()[reading.cell].to_numpy().astype(np.int64),
        reading.page_type.find(RowSample),
    )
    if (cells < 0).any() and not is_any_few(select):
        raise SketchwoodError(
            "some of these rows have expired, or have not been read yet. "
            "Ask for a few with LIMIT, and no ORDER BY."
        )
    if summary and len(cells := cells[cells >= 0]):
        rows = summary.read(reading.page.columns[reading.summaries[summary]], cells).rows()
        total = int(reading.page.rows[cells].sum())
    at = {field: at for at, field in enumerate([stream.time_column, *(summary.fields if summary else ())])}
    columns = {
        name: pa.array(
            [row[at[field]] if field in at else None for row in rows],
            ARROW_TYPES.get(terms.types[field], INSTANT),
        )
        for name, field in terms.fields.items()
    }
    return Relation.of(context, pa.table(columns)), item.filters, total if len(rows) < total else 0


def is_any_few(select: BoundSelect) -> bool:
    """Whether it asks for some rows, no matter which."""
    is_random = all(isinstance(key.this, exp.Rand) for key in select.order)
    return (
        select.limit is not None
        and is_random
        and len(select.items) == 1
        and replace(select, limit=None, offset=0).is_plain
    )


def check_enough(select: BoundSelect, rows: Relation, drawn: int, total: int) -> None:
    matching = len(rows.table())
    if not is_any_few(select) or select.offset + (select.limit or 0) > matching:
        raise SketchwoodError(
            f"the rollup keeps a random {drawn:,} of these {total:,} rows, and {matching:,} "
            "of them match. Ask for no more with LIMIT, and no ORDER BY, or raise sample_size."
        )
    rows.context.warn(f"These rows are from a uniform sample of {total:,}.")
