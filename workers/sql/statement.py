"""Runs a statement."""

from threading import Event

import duckdb
from sqlglot import exp

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.parameters import Parameters
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.view import View
from sketchwood.workers.sql import limits
from sketchwood.workers.sql.binding import Binder
from sketchwood.workers.sql.catalog import describe_stream, show_tables
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.database import open_database
from sketchwood.workers.sql.extent import QueryExtent
from sketchwood.workers.sql.growth import bound_growth
from sketchwood.workers.sql.keys import KeyFinder
from sketchwood.workers.sql.measures import NotForKeysError
from sketchwood.workers.sql.needs import Need, UnmetNeedsError
from sketchwood.workers.sql.output import answer_of
from sketchwood.workers.sql.relations import Relation
from sketchwood.workers.sql.selects import SelectRunner
from sketchwood.workers.sql.spelling import respelled
from sketchwood.workers.sql.syntax import Node, has_only, parse, unsupported
from sketchwood.workers.sql.times import format_time
from sketchwood.workers.sql.tree import BoundSelect, stream_named


def answer(
    pipeline: Pipeline, view: View, sql: str, parameters: Parameters | None = None, stop: Event | None = None
) -> Answer:
    """Raises `SketchwoodError` for SQL that cannot be answered rightly, and soon after `stop` is set."""
    result, needs = _run(pipeline, view, sql, parameters or {}, stop)
    if needs:
        raise UnmetNeedsError(needs)
    return result


def needs_of(pipeline: Pipeline, sql: str) -> list[Need]:
    """One for each reading of a stream, met or not. Parameters need no values."""
    return _run(pipeline, GlobalView({}, wall_clock()), sql, None, None)[1]


def _run(
    pipeline: Pipeline, view: View, sql: str, parameters: Parameters | None, stop: Event | None
) -> tuple[Answer, list[Need]]:
    try:
        statement, extent = parse(sql), QueryExtent()
        if (
            isinstance(statement, exp.Show)
            and statement.name.upper() in ("TABLES", "ALL TABLES")
            and has_only(statement, "this")
        ):
            return show_tables(pipeline), []
        if (
            isinstance(statement, exp.Describe)
            and isinstance(statement.this, exp.Table)
            and has_only(statement, "this")
        ):
            return describe_stream(stream_named(pipeline, statement.this)), []
        if not isinstance(statement, exp.Query | exp.Pivot | exp.Values):
            raise unsupported(statement, "Write SELECT, SHOW TABLES or DESCRIBE.")
        statement = respelled(statement, format_time(view.now()), parameters)
        bound_growth(statement)
        with open_database(stop) as database:
            while True:
                context = Context(pipeline, view, database, extent)
                context.lists_needs = parameters is None
                try:
                    result = _answer(context, statement)
                except (duckdb.InvalidInputException, duckdb.ConversionException, OSError):
                    if all(need.met for need in context.needs):
                        raise
                    result = Answer(columns=[], types=[], rows=[], bounds=[])  # it failed on made-up values
                if extent.has_settled():
                    return result, context.needs
    except RecursionError:
        raise limits.too_deep() from None
    except OverflowError:
        raise SketchwoodError("a number in the query is too large to work with.") from None


def _answer(context: Context, statement: Node) -> Answer:
    def run(select: BoundSelect, is_shown: bool = False) -> Relation:
        """Tries each choice of keys. If the rollups allow none, the first one's needs are noted."""
        before, failures = context.needs, list[tuple[Relation, list[Need]] | SketchwoodError]()
        for context.hashed in KeyFinder(select, binder.subqueries).choices():
            context.needs, warnings = [], dict(context.warnings)
            try:
                rows = SelectRunner(context, binder.subqueries).run(select, is_shown)
            except NotForKeysError as error:
                failures.append(error)
            else:
                failures.append((rows, context.needs))
                if all(need.met for need in context.needs):
                    failures.reverse()
                    break
            context.warnings = warnings
        found = next((each for each in failures if isinstance(each, tuple)), failures[0])
        if isinstance(found, SketchwoodError):
            raise found
        context.needs = before + found[1]
        if not is_shown:
            found[0].table()
        return found[0]

    binder = Binder(context, run)
    select = binder.query(statement, {})
    rows = run(select, is_shown=True)
    if not all(need.met for need in context.needs):
        context.hidden_groups, rows.base = "", f"(FROM {rows.sql} LIMIT 0)"
    return answer_of(rows, select)
