"""The global state with no worker and no replica. It fetches what a question reads, when it reads it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from sketchwood.schemas.definitions import Definition, ModelDefinition
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.global_view import GlobalView, Shards
from sketchwood.workers.kafka.changelog import aggregate_changelog
from sketchwood.workers.kafka.changelog_disk import ChangelogDisk
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.format_1 import refuse_until_upgraded
from sketchwood.workers.kafka.input_watch import InputWatch, Verdict, WatchedView
from sketchwood.workers.kafka.layout import Layout, shard_stores
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition
from sketchwood.workers.kafka.recovery import missing_pages
from sketchwood.workers.kafka.steady_cut import SteadyCut
from sketchwood.workers.kafka.topics import Topics
from sketchwood.workers.state.manifest import PageRef
from sketchwood.workers.state.store import BrokenCheckpointError, StateStore

_LOOK_AGAIN_S = 0.25


@contextmanager
def changelog_view(
    pipeline: Pipeline, connection: Connection, needed: Sequence[Definition] = ()
) -> Iterator[GlobalView]:
    """The manifests of `needed` are found at once, and so share any wait for newer reports."""
    topics, group = Topics(connection), Layout(pipeline.name).offsets_group("query")
    changelog = aggregate_changelog(pipeline, topics, connection.broker)
    with closing(PartitionReader(connection, group, "lookups")) as reader:
        watch = InputWatch(pipeline, topics, reader)
        stores = _StoresOnDemand(pipeline, connection, changelog.name, ChangelogDisk(reader), watch)
        stores.find(needed)
        yield WatchedView(stores, stores.verdicts, watch.partitions)


class _FetchingStore(StateStore):
    def __init__(self, disk: ChangelogDisk, key: bytes, tp: TopicPartition, if_missing: str) -> None:
        self._changelog, self._tp, self._if_missing = disk, tp, if_missing
        disk.find_manifest(key, tp)
        super().__init__(disk, key)

    def read(self, page: PageRef, start: int = 0, end: int | None = None) -> bytes:
        self._changelog.locate(self.key, self._tp, page)
        try:
            return super().read(page, start, end)
        except BrokenCheckpointError:
            raise BrokenCheckpointError(self._if_missing) from None


class _StoresOnDemand(Mapping[bytes, Shards]):
    """A definition's shards do not change once they have been found."""

    def __init__(
        self,
        pipeline: Pipeline,
        connection: Connection,
        changelog: str,
        disk: ChangelogDisk,
        watch: InputWatch,
    ) -> None:
        self._pipeline, self._changelog, self._disk, self._watch = pipeline, changelog, disk, watch
        self._connection = connection
        self._definitions = {definition.id: definition for definition in pipeline.definitions}
        self._found: dict[bytes, Shards] = {}
        self.verdicts: dict[bytes, Verdict] = {}

    def __getitem__(self, key: bytes) -> Shards:
        if key not in self._found:
            self.find(self._asked_with(self._definitions[key]))
        return self._found[key]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._definitions)

    def __len__(self) -> int:
        return len(self._definitions)

    def find(self, definitions: Sequence[Definition]) -> None:
        cut = SteadyCut(definitions)
        while True:
            stores = cut.of({d.id: self._shards(d) for d in definitions}, time.monotonic())
            self._watch.update(stores)
            if not (cut.is_waiting or self._watch.in_doubt):
                break
            time.sleep(_LOOK_AGAIN_S)
            self._disk.refresh()
        view = GlobalView(stores, 0)
        if definitions and not any(view.reports(definition).latest for definition in definitions):
            refuse_until_upgraded(self._pipeline, self._connection, "aggregate")
        self._found |= stores
        self.verdicts |= self._watch.verdicts

    def _asked_with(self, definition: Definition) -> list[Definition]:
        """A query compares all the rollups of its stream."""
        if isinstance(definition, ModelDefinition):
            return [definition]
        rollups = (d for d in self._definitions.values() if not isinstance(d, ModelDefinition))
        return [d for d in rollups if d.stream.name == definition.stream.name and d.id not in self._found]

    def _shards(self, definition: Definition) -> Shards:
        if_missing = missing_pages(self._pipeline, definition)
        return [
            _FetchingStore(self._disk, key, TopicPartition(self._changelog, partition), if_missing)
            for key, partition in shard_stores([definition]).items()
        ]
