"""One input partition's rollups and models."""

from sketchwood.schemas.definitions import JoinSide, RollupDefinition, StreamUser
from sketchwood.workers.engine.ingest.forward import ForwardTask
from sketchwood.workers.engine.ingest.join import JoinTask
from sketchwood.workers.engine.ingest.model import ModelTask
from sketchwood.workers.engine.ingest.rollup import RollupTask
from sketchwood.workers.engine.ingest.task import Arrival, IngestTask, Source
from sketchwood.workers.engine.store.journal import Journal

__all__ = ["Arrival", "IngestTask", "JoinTask", "Source", "restore_task"]


def restore_task(
    definition: StreamUser, source: Source, journal: Journal, slot: int, writer: bytes
) -> IngestTask:
    if isinstance(definition, RollupDefinition):
        return RollupTask(definition, source, journal, slot, writer)
    if isinstance(definition, JoinSide):
        return ForwardTask(definition, source, journal, slot, writer)
    return (JoinTask if definition.sides else ModelTask)(definition, source, journal, slot, writer)
