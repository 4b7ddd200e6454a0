"""One input partition's rollups and models."""

from sketchwood.schemas.definitions import Definition, RollupDefinition
from sketchwood.workers.engine.ingest.model import ModelTask
from sketchwood.workers.engine.ingest.rollup import RollupTask
from sketchwood.workers.engine.ingest.task import Arrival, IngestTask, Source
from sketchwood.workers.engine.store.journal import Journal

__all__ = ["Arrival", "IngestTask", "Source", "restore_task"]


def restore_task(
    definition: Definition, source: Source, journal: Journal, slot: int, writer: bytes
) -> IngestTask:
    if isinstance(definition, RollupDefinition):
        return RollupTask(definition, source, journal, slot, writer)
    return ModelTask(definition, source, journal, slot, writer)
