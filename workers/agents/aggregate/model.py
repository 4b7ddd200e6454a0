"""A model at the aggregator. It keeps each partition's newest snapshot, so that duplicates are harmless."""

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.model_updates import UPDATE_FORMAT, ModelUpdate
from sketchwood.schemas.snapshots import Covered, Parcel, Progress, Snapshot
from sketchwood.workers.agents.aggregate.state import Heard
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.agents.model_pace import SnapshotPace
from sketchwood.workers.models import kind_of
from sketchwood.workers.state.journal import Journal, Output
from sketchwood.workers.state.store import StateStore

SNAPSHOT = 0  # the label of its page, followed by its partition and its rows

_PAUSE = 2 * SECOND

_newest: dict[bytes, tuple[dict[int, bytes], bytes]] = {}  # by definition id: snapshots, and their model


def version_in(store: StateStore) -> int:
    return sum(page.label[2] for page in store.labelled(SNAPSHOT))


def model_in(store: StateStore, definition: ModelDefinition) -> bytes | None:
    """Combined when it is read. Storing it would write every partition's part for each one's snapshot."""
    snapshots = dict(sorted((page.label[1], store.read(page)) for page in store.labelled(SNAPSHOT)))
    if not snapshots:
        return None
    newest = _newest.get(definition.id)
    if newest is None or newest[0] != snapshots:
        newest = _newest[definition.id] = snapshots, kind_of(definition).combine(snapshots)
    return newest[1]


class ModelAggregator(AggregateTask):
    def __init__(self, definition: ModelDefinition, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(definition, 0, journal, slot, writer)
        self._definition = definition
        self._arrived: dict[int, Snapshot] = {}
        self._updates = SnapshotPace()
        self._received = self._received_at = 0  # the learners' rows, and when that last changed
        self._is_urgent = self._is_final = False

    async def write_pages(self, now: int, final: bool) -> None:
        arrived, self._arrived, self.unsaved_bytes, self._is_final = self._arrived, {}, 0, final
        for page in self.store.labelled(SNAPSHOT):
            if page.label[1] in arrived:
                self.store.remove(page)
        for partition, snapshot in arrived.items():
            self.store.write((SNAPSHOT, partition, snapshot.rows), snapshot.data)

    async def send(self, now: int) -> None:
        version, updates = version_in(self.store), self._updates
        received = sum(heard.latest.tally.learner_rows for heard in self.state.heard.values() if heard.latest)
        if received != self._received:
            self._received, self._received_at = received, now
        is_paused = version >= received and abs(now - self._received_at) >= _PAUSE
        if (self._is_final and version > updates.rows) or updates.claim(
            version, now, has_drifted=self._is_urgent, is_paused=is_paused
        ):
            definition, model = self._definition, model_in(self.store, self._definition)
            assert model is not None
            name, kind = definition.model.name, definition.model.kind
            update = UPDATE_FORMAT.encode(ModelUpdate(name, kind, definition.id, version, model))
            self.journal.publish(definition.updates_topic, [Output(name.encode(), update)])
            updates.note(version, len(update), now)
            self._is_urgent = False

    def _take(self, record: Parcel) -> None:
        if (
            isinstance(record, Snapshot)
            and self._wants(record)
            and self.state.is_from_the_same_topic(record.topic_id)
        ):
            heard = self._heard(record.partition)
            heard.applied, self._arrived[record.partition] = record.rows, record
            heard.is_whole = heard.applied >= (heard.latest.number if heard.latest else 0)
            self._is_urgent |= record.is_urgent
            self.unsaved_bytes += len(record.data)

    def _hear(self, report: Progress) -> None:
        """Only a missed snapshot of a stored learner needs `resend`. Ingest repeats the later ones."""
        heard = self._heard(report.partition)
        covered = heard.latest.covered if heard.latest else None
        if report.tally.learner_rows <= heard.applied and (
            covered is None or (report.offset, report.sent_at) > (covered.offset, covered.sent_at)
        ):
            sides = [join.rows.offsets, join.labels.offsets] if (join := report.tally.join) else []
            covered = Covered(report.offset, report.sent_at, sides)
        self.state.note_report(heard, report)
        latest = heard.latest or report
        latest.covered, heard.is_whole = covered, heard.applied >= latest.number

    def _wants(self, record: Parcel) -> bool:
        return isinstance(record, Snapshot) and record.rows > self._heard(record.partition).applied

    def _heard(self, partition: int) -> Heard:
        return self.state.heard.setdefault(partition, Heard(b""))
