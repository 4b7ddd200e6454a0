"""Chooses the rollup that answers a SELECT."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.rollup import Rollup
from sketchwood.schemas.stream import Stream
from sketchwood.workers.sql.bucket_ranges import bucket_ranges, horizon_met
from sketchwood.workers.sql.context import Context
from sketchwood.workers.sql.source import RollupSource

Plan = TypeVar("Plan")


def choose(
    context: Context, stream: Stream, plan: Callable[[RollupSource], Plan]
) -> tuple[RollupSource, Plan]:
    """Plan against each rollup, and take the one that answers best."""
    definitions = context.pipeline.rollups_of(stream.name)
    sources = [
        RollupSource(context, definition)
        for definition in definitions or [RollupDefinition(stream, Rollup())]
    ]
    planned, refusals = [], []
    for source in sources:
        try:
            planned.append((source, plan(source)))
        except SketchwoodError as refusal:
            refusals.append(refusal)
    if definitions and (able := [pair for pair in planned if not pair[0].needs.lacking]):
        return able[0] if len(able) == 1 else min(able, key=lambda pair: _drawbacks(pair[0]))
    if not planned:
        raise refusals[0]
    nearest = min((source.needs for source, _ in planned), key=lambda needs: len(needs.lacking))
    reason = f"The nearest lacks {' and '.join(nearest.lacking)}" if definitions else "It has none"
    raise SketchwoodError(
        f'no rollup of "{stream.name}" can answer this. {reason}. '
        f"Add this to the pipeline file:\n\n{nearest.suggestion()}"
    )


def _drawbacks(source: RollupSource) -> tuple[Any, ...]:
    coverage, every = source.context.coverage(source.definition), source.rollup.every
    horizon = horizon_met(source)
    return (
        -math.inf if horizon is None else horizon,
        coverage.unread,
        sum(coverage.first_offsets.values()),
        len(coverage.warnings),
        every if any(buckets.is_cut for buckets in bucket_ranges(source)) else 0,
        source.sketches,
        len(source.rollup.by),
        -(every or math.inf),
    )
