"""Estimates how much state a rollup or model will store, by building it from a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.schemas.duration import DAY
from sketchwood.workers.models import kind_of
from sketchwood.workers.rollups import PageType


class StateSize(NamedTuple):
    """Of all partitions and the aggregator together, before compression and replication."""

    cells: int | None  # global ones, in the sample
    sample_bytes: int
    bytes_a_day: int | None = None  # with time buckets, if the data goes on as in the sample
    kept_bytes: int | None = None  # once `keep` has been reached


def state_size(definition: Definition, partitions: Sequence[Batch]) -> StateSize:
    if isinstance(definition, ModelDefinition):
        return _model_size(definition, partitions)
    return _rollup_size(definition, partitions)


def _model_size(definition: ModelDefinition, partitions: Sequence[Batch]) -> StateSize:
    size, learners = 0, min(definition.model.learners or len(partitions), len(partitions))
    for batch in (Batch.join(partitions[first::learners]) for first in range(learners)):
        learner = kind_of(definition).start()
        learner.learn(batch)
        size += len(learner.to_bytes()) + len(learner.snapshot())
    return StateSize(None, size)


def _rollup_size(definition: RollupDefinition, partitions: Sequence[Batch]) -> StateSize:
    every, keep = definition.rollup.every, definition.rollup.keep
    pages = PageType(definition)
    parts = [pages.merge(pages.build(batch), definition.rollup.max_groups) for batch in partitions]
    merged = pages.merge(pages.concat(parts), definition.rollup.max_groups)
    # Each partition keeps its own cells, and the aggregator keeps the merged ones.
    size = sum(len(pages.encode(page)) for page in (*parts, merged))
    if not every:
        return StateSize(len(merged), size)
    times = np.concatenate([batch.times for batch in partitions])
    first, last = np.quantile(times // every, [0.01, 0.99], method="nearest")  # without stray times
    a_bucket = size / (last - first + 1)
    return StateSize(
        len(merged), size, round(a_bucket * DAY / every), keep and round(a_bucket * (keep / every + 1))
    )
