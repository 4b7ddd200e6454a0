"""A global model."""

from collections.abc import Mapping

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.workers.engine.aggregate.task import AggregateTask
from sketchwood.workers.engine.models import kind_of
from sketchwood.workers.engine.store.journal import Journal


class GlobalModel(AggregateTask):
    def __init__(self, definition: ModelDefinition, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(definition, journal, slot, writer)
        self._kind = kind_of(definition)

    def _merge(self, cell: bytes, rows: int, parts: Mapping[int, bytes]) -> None:
        self.ledger.write(cell, self.offset, rows, self._kind.combine(parts))
