"""A global model. It keeps each partition's newest snapshot, so that duplicates are harmless."""

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.model_updates import UPDATE_FORMAT, ModelUpdate
from sketchwood.schemas.snapshots import Parcel, Progress, Snapshot
from sketchwood.workers.agents.aggregate.state import Heard
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.models import kind_of
from sketchwood.workers.state.journal import Journal, Output

SNAPSHOT, COMBINED = 0, 1  # labels of pages. The partition follows the one, and the version the other

_UPDATE_EVERY = 2 * SECOND
_UPDATE_BYTES_A_SECOND = 500_000


class GlobalModel(AggregateTask):
    """Publishes its newest version as often as the two limits above allow."""

    def __init__(self, definition: ModelDefinition, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(definition, 0, journal, slot, writer)
        self._kind = kind_of(definition)
        self._arrived: dict[int, bytes] = {}
        self._published = self._quiet_until = 0

    async def write_pages(self, now: int, final: bool) -> None:
        arrived, self._arrived, self.unsaved_bytes = self._arrived, {}, 0
        if not arrived:
            return
        store, snapshots = self.store, dict(arrived)
        for page in store.labelled(SNAPSHOT):
            if page.label[1] in arrived:
                store.remove(page)
            else:
                snapshots[page.label[1]] = store.read(page)
        for partition, snapshot in arrived.items():
            store.write((SNAPSHOT, partition), snapshot)
        for page in store.labelled(COMBINED):
            store.remove(page)
        version = sum(heard.applied for heard in self.state.heard.values())
        store.write((COMBINED, version), self._kind.combine(dict(sorted(snapshots.items()))))

    async def send(self, now: int) -> None:
        for page in self.store.labelled(COMBINED):
            if (version := page.label[1]) > self._published and now >= self._quiet_until:
                definition = self._kind.definition
                name, kind = definition.model.name, definition.model.kind
                update = UPDATE_FORMAT.encode(
                    ModelUpdate(name, kind, definition.id, version, self.store.read(page))
                )
                self.journal.publish(definition.updates_topic, [Output(name.encode(), update)])
                self._published = version
                self._quiet_until = now + max(_UPDATE_EVERY, len(update) * SECOND // _UPDATE_BYTES_A_SECOND)

    def _take(self, record: Parcel) -> None:
        if (
            isinstance(record, Snapshot)
            and self._wants(record)
            and self.state.is_from_the_same_topic(record.topic_id)
        ):
            heard = self._heard(record.partition)
            heard.applied, self._arrived[record.partition] = record.rows, record.data
            heard.is_whole = heard.applied >= (heard.latest.number if heard.latest else 0)
            self.unsaved_bytes += len(record.data)

    def _hear(self, report: Progress) -> None:
        heard = self._heard(report.partition)
        self.state.note_report(heard, report)
        heard.is_whole = heard.applied >= (heard.latest or report).number

    def _wants(self, record: Parcel) -> bool:
        return isinstance(record, Snapshot) and record.rows > self._heard(record.partition).applied

    def _heard(self, partition: int) -> Heard:
        return self.state.heard.setdefault(partition, Heard(b""))
