"""Keeps a replica up with the aggregator's changelog. It joins no group."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.kafka.changelog import RECORDS_AT_ONCE, changes_in
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.input_watch import InputWatch
from sketchwood.workers.kafka.layout import Layout, merge_partitions
from sketchwood.workers.kafka.reader import OutOfRangeError, PartitionReader, TopicPartition
from sketchwood.workers.kafka.recovery import RESTART_AND_RESEND, rebuild_aggregator
from sketchwood.workers.kafka.topics import BrokerError, Topics
from sketchwood.workers.state.disk import RocksDisk, open_database
from sketchwood.workers.state.replica import Replica

PATIENCE_S = 20  # for a manifest that matches, and for a broker that has gone quiet
_GATHER_S = 0.05
_LOOK_EVERY_S = 3
_SKIP_MANIFESTS_S = 5


class Follower:
    """Builds its disk afresh at each start. One thread calls `poll`; any may call `view`."""

    def __init__(self, pipeline: Pipeline, connection: Connection, folder: Path) -> None:
        layout, topics = Layout(pipeline.name), Topics(connection)
        self._changelog = layout.changelog("aggregate")
        if (topic := topics.find(self._changelog)) is None:
            raise SketchwoodError(
                f'no worker of pipeline "{pipeline.name}" has run at {connection.broker}: '
                f'there is no topic "{self._changelog}". If it was deleted, start the workers and run '
                "`sketchwood resend`."
            )
        self._pipeline, self._topics, self._topic = pipeline, topics, topic
        shutil.rmtree(folder, ignore_errors=True)
        self._disk = RocksDisk(open_database(folder, has_changelog=True))
        self._replica = Replica(pipeline.definitions, self._disk)
        self._reader = PartitionReader(connection, layout.offsets_group("query"), "pages")
        # A reader of its own, because a request waits behind an idle fetch.
        self._input_reader = PartitionReader(connection, layout.offsets_group("query"))
        self._watch = InputWatch(pipeline, topics, self._input_reader)
        tps = {TopicPartition(self._changelog, partition) for partition in merge_partitions(pipeline)}
        bounds = {tp: self._reader.bounds(tp) for tp in tps}
        self._reader.assign({tp: first for tp, (first, _) in bounds.items()})
        self._unread = {tp: end for tp, (first, end) in bounds.items() if first < end}
        self._verified_at = self._looked_at = self.heard_at = time.monotonic()
        self.ready = False

    def poll(self, idle_s: float) -> None:
        try:
            lot = self._reader.read(RECORDS_AT_ONCE, _GATHER_S, idle_s)
        except OutOfRangeError as error:
            raise LostDataError(
                f'topic "{self._changelog}" has lost records. {RESTART_AND_RESEND}'
            ) from error
        now = time.monotonic()
        if now - self._looked_at > _LOOK_EVERY_S:
            self._looked_at = now
            with suppress(BrokerError):
                if self._topics.is_gone(self._topic):
                    raise LostDataError(
                        f'topic "{self._changelog}" was deleted. Start the workers again, and if queries '
                        "then ask for it, run `sketchwood resend`."
                    )
        for fetched in lot:
            self.heard_at = now
            self._replica.apply(changes_in(fetched))
            if fetched.end >= self._unread.get(fetched.tp, 0):
                self._unread.pop(fetched.tp, None)
        if self._unread:
            self._verified_at = now
            return
        backlog = sum(self._reader.ends[fetched.tp] - fetched.end for fetched in lot)
        if self.ready and backlog > 4 * RECORDS_AT_ONCE and now - self._verified_at < _SKIP_MANIFESTS_S:
            return  # checking manifests that later ones have outdone would only put us further behind
        self._replica.publish()
        unverified = self._replica.unverified
        if self.ready or not unverified:
            self._watch.update(self._replica.stores)
        if not unverified:
            self.ready, self._verified_at = self.ready or not self._watch.in_doubt, now
        elif now - self._verified_at > PATIENCE_S and not self._reader.behind:
            raise LostDataError(
                f'{unverified[0]}: stored pages are missing from topic "{self._changelog}". '
                + rebuild_aggregator(self._pipeline)
            )

    def view(self) -> GlobalView:
        return self._watch.view()

    def close(self) -> None:
        self._reader.close()
        self._input_reader.close()
        self._disk.close()


@contextmanager
def changelog_view(pipeline: Pipeline, connection: Connection) -> Iterator[GlobalView]:
    """The global state as it is now, with no worker."""
    with TemporaryDirectory() as folder, closing(Follower(pipeline, connection, Path(folder))) as follower:
        while not follower.ready:
            follower.poll(0)
            if not follower.ready and time.monotonic() - follower.heard_at > 2 * PATIENCE_S:
                raise BrokerError(f"{connection.broker} has stopped sending the changelog.")
        yield follower.view()
