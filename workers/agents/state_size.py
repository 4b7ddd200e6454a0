"""Estimates how much state a rollup or model will store, by building it from a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.schemas.duration import Duration
from sketchwood.workers.models import kind_of
from sketchwood.workers.rollups import CellType
from sketchwood.workers.rollups.grouping import cells_of_rows

_DAY = Duration.parse("1d")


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
    size = 0
    for batch in partitions:
        learner = kind_of(definition).start()
        learner.learn(batch)
        size += len(learner.to_bytes()) + len(learner.snapshot())
    return StateSize(None, size)


def _rollup_size(definition: RollupDefinition, partitions: Sequence[Batch]) -> StateSize:
    every, keep = definition.rollup.every, definition.rollup.keep
    whole = Batch.join(partitions)
    merged = _cell_sizes(definition, whole)
    # The aggregator keeps each partition's cell too, beside the merged one.
    size = sum(merged) + 2 * sum(sum(_cell_sizes(definition, batch)) for batch in partitions)
    if not every:
        return StateSize(len(merged), size)
    first, last = np.quantile(whole.times // every, [0.01, 0.99], method="nearest")  # without stray times
    a_bucket = size / (last - first + 1)
    return StateSize(
        len(merged), size, round(a_bucket * _DAY / every), keep and round(a_bucket * (keep / every + 1))
    )


def _cell_sizes(definition: RollupDefinition, batch: Batch) -> list[int]:
    keys, cell_of_row = cells_of_rows(definition.rollup, batch)
    cell_type = CellType(definition)
    cells = [cell_type.empty() for _ in keys]
    cell_type.update(cells, batch, cell_of_row)
    return [len(key) + len(cell.to_bytes()) for key, cell in zip(keys, cells, strict=True)]
