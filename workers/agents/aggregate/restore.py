from sketchwood.schemas.definitions import Definition, RollupDefinition
from sketchwood.workers.agents.aggregate.model import ModelAggregator
from sketchwood.workers.agents.aggregate.rollup import RollupAggregator
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.state.journal import Journal


def restore_aggregate(
    definition: Definition, shard: int, journal: Journal, slot: int, writer: bytes
) -> AggregateTask:
    if isinstance(definition, RollupDefinition):
        return RollupAggregator(definition, shard, journal, slot, writer)
    return ModelAggregator(definition, journal, slot, writer)
