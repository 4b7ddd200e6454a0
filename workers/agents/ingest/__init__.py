"""One input partition's rollups and models."""

from sketchwood.schemas.definitions import JoinSide, RollupDefinition, StreamUser
from sketchwood.workers.agents.ingest.model import ModelTask
from sketchwood.workers.agents.ingest.rollup import RollupTask
from sketchwood.workers.agents.ingest.task import Arrival, IngestTask, Source
from sketchwood.workers.agents.join.forward import ForwardTask
from sketchwood.workers.agents.join.task import JoinTask
from sketchwood.workers.state.journal import Journal

__all__ = ["Arrival", "ForwardTask", "IngestTask", "JoinTask", "Source", "restore_task"]


def restore_task(
    definition: StreamUser, source: Source, journal: Journal, slot: int, writer: bytes
) -> IngestTask:
    if isinstance(definition, RollupDefinition):
        return RollupTask(definition, source, journal, slot, writer)
    if isinstance(definition, JoinSide):
        return ForwardTask(definition, source, journal, slot, writer)
    return (JoinTask if definition.sides else ModelTask)(definition, source, journal, slot, writer)
