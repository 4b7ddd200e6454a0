"""One run of a standing query."""

from collections.abc import Callable
from typing import Literal

import msgspec

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.standing_query import StandingQuery
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.standing.gauges import Series, series_of

MOST_ROWS = 10_000


class Run(msgspec.Struct, frozen=True):
    """Only one that is current has an answer."""

    at: int
    state: Literal["current", "behind", "lost", "failed"]
    reason: str | None = None
    answer: Answer | None = None
    series: list[Series] = []


def run_query(query: StandingQuery, ask: Callable[[str], Answer], now: int) -> Run:
    try:
        answer = ask(query.sql)
        if answer.covers.behind:
            return Run(now, "behind", " ".join(answer.warnings))
        if len(answer.rows) > MOST_ROWS:
            raise SketchwoodError(f"it gives {len(answer.rows):,} rows, and the most is {MOST_ROWS:,}.")
        return Run(now, "current", None, answer, series_of(answer) if query.metric else [])
    except LostDataError as error:
        return Run(now, "lost", str(error))
    except SketchwoodError as error:
        return Run(now, "failed", str(error))


def check_queries(pipeline: Pipeline) -> None:
    """Refuses those that the pipeline could never answer, by running them on no data."""
    for query in pipeline.queries.values():
        from sketchwood.workers.sql import answer  # slow to import

        try:
            empty = answer(pipeline, GlobalView({}, wall_clock()), query.sql)
            if len(set(empty.columns)) < len(empty.columns):
                raise SketchwoodError("two columns have one name. Name them apart with AS.")
            if query.metric:
                series_of(empty)
        except SketchwoodError as error:
            raise SketchwoodError(f"queries.{query.name}.sql: {error}") from error
