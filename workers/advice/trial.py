"""Tries a file of queries on a pipeline, and on samples of its streams if there are any."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.stream import Stream
from sketchwood.workers.advice.queries import NamedQuery, has_parameters
from sketchwood.workers.advice.refusal import advice_for
from sketchwood.workers.advice.sampled import SampledTerms
from sketchwood.workers.advice.terms import KnownTerms
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.local.folder import local_view
from sketchwood.workers.agents.local.run import LocalRun
from sketchwood.workers.sql import answer, needs_of
from sketchwood.workers.sql.needs import UnmetNeedsError


class TriedQuery(NamedTuple):
    query: NamedQuery
    refusal: str | None = None


def try_queries(
    pipeline: Pipeline, queries: Sequence[NamedQuery], samples: Mapping[str, Batch]
) -> list[TriedQuery]:
    def terms_of(stream: Stream) -> KnownTerms:
        return SampledTerms(stream, samples[stream.name]) if stream.name in samples else KnownTerms(stream)

    def refusal(sql: str) -> str | None:
        try:
            if not has_parameters(sql):
                answer(pipeline, view, sql)
            elif unmet := [need for need in needs_of(pipeline, sql) if not need.met]:
                return advice_for(pipeline, unmet, terms_of)
        except UnmetNeedsError as error:
            return advice_for(pipeline, error.needs, terms_of)
        except SketchwoodError as error:
            return str(error)
        return None

    with view_of_samples(replace(pipeline, models={}), samples) as view:
        return [TriedQuery(query, refusal(query.sql)) for query in queries]


@contextmanager
def view_of_samples(pipeline: Pipeline, samples: Mapping[str, Batch]) -> Iterator[GlobalView]:
    with TemporaryDirectory() as folder:
        with closing(LocalRun(pipeline, Path(folder), 1, wall_clock)) as run:
            for stream, batch in samples.items():
                file, rows = stream.encode().ljust(16)[:16], np.arange(len(batch))
                run.file_list.begin(stream, file, "sample")
                run.feed(stream, file, Batch(batch.columns, batch.times, rows), 0 * rows, len(rows))
                run.file_list.finish(stream, file)
            run.save()
        with local_view(pipeline, Path(folder), wall_clock()) as view:
            yield view
