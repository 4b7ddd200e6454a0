from sketchwood.schemas.definitions import Definition, RollupDefinition
from sketchwood.workers.engine.aggregate.model import GlobalModel
from sketchwood.workers.engine.aggregate.rollup import GlobalRollup
from sketchwood.workers.engine.aggregate.task import AggregateTask
from sketchwood.workers.engine.store.journal import Journal


def restore_aggregate(definition: Definition, journal: Journal, slot: int, writer: bytes) -> AggregateTask:
    if isinstance(definition, RollupDefinition):
        return GlobalRollup(definition, journal, slot, writer)
    return GlobalModel(definition, journal, slot, writer)
