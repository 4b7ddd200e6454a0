"""A global model."""

from collections.abc import Mapping

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.model_updates import UPDATE_FORMAT, ModelUpdate
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.models import kind_of
from sketchwood.workers.state import keys
from sketchwood.workers.state.journal import Journal, Output
from sketchwood.workers.state.store import Stored

_UPDATE_EVERY = 2 * SECOND
_UPDATE_BYTES_A_SECOND = 500_000


class GlobalModel(AggregateTask):
    """Publishes its newest version as often as the two limits above allow."""

    def __init__(self, definition: ModelDefinition, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(definition, journal, slot, writer)
        self._kind = kind_of(definition)
        self._published = 0
        self._quiet_until = 0
        stored = self.store.find(keys.MODEL_CELL).live
        self._newest = (stored.rows, self.store.data(keys.MODEL_CELL, stored)) if stored else (0, b"")

    async def write_changes(self, now: int, final: bool) -> None:
        await super().write_changes(now, final)
        version, data = self._newest
        if version > self._published and now >= self._quiet_until:
            definition = self._kind.definition
            name = definition.model.name
            update = UPDATE_FORMAT.encode(
                ModelUpdate(name, definition.model.kind, definition.id, version, data)
            )
            self.journal.publish(definition.updates_topic, [Output(name.encode(), update)])
            self._published = version
            self._quiet_until = now + max(_UPDATE_EVERY, len(update) * SECOND // _UPDATE_BYTES_A_SECOND)

    def _merge(self, old: Stored, rows: int, parts: Mapping[int, bytes]) -> None:
        self._newest = rows, self._kind.combine(parts)
        self.store.write(old, self.offset, *self._newest)
