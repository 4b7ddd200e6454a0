from sketchwood.schemas.definitions import Definition, RollupDefinition
from sketchwood.workers.agents.aggregate.model import GlobalModel
from sketchwood.workers.agents.aggregate.rollup import GlobalRollup
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.state.journal import Journal


def restore_aggregate(
    definition: Definition, shard: int, journal: Journal, slot: int, writer: bytes
) -> AggregateTask:
    if isinstance(definition, RollupDefinition):
        return GlobalRollup(definition, shard, journal, slot, writer)
    return GlobalModel(definition, journal, slot, writer)
