"""Answers a query, or says what the pipeline lacks for it."""

from functools import partial
from threading import Event

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.expressions import quoted
from sketchwood.schemas.parameters import Parameters
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.view import View
from sketchwood.workers.sql import answer, needs_of
from sketchwood.workers.sql.needs import UnmetNeedsError

_ROWS_TO_JUDGE_BY = 5_000


def answer_or_advise(
    pipeline: Pipeline, view: View, sql: str, parameters: Parameters | None = None, stop: Event | None = None
) -> Answer:
    def count_values(stream: str, field: str) -> int | None:
        counts = f"SELECT count(DISTINCT {quoted(field)}), count(*) FROM {quoted(stream)}"
        try:
            ((values, rows),) = answer(pipeline, view, counts, stop=stop).rows
        except SketchwoodError:  # no rollup counts them
            return None
        return values if rows >= _ROWS_TO_JUDGE_BY else None

    try:
        return answer(pipeline, view, sql, parameters, stop)
    except UnmetNeedsError as error:
        from sketchwood.workers.advice.refusal import advice_for
        from sketchwood.workers.advice.terms import KnownTerms

        # The advice is to serve any values of the parameters, and not just these.
        needs = needs_of(pipeline, sql) if parameters else error.needs
        advice = advice_for(
            pipeline, needs, lambda stream: KnownTerms(stream, partial(count_values, stream.name))
        )
        raise SketchwoodError(advice) from error
