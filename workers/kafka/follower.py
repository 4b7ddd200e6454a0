"""Keeps a replica up with the aggregator's changelog. It joins no group."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.kafka.changelog import RECORDS_AT_ONCE, aggregate_changelog, changes_in
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.input_watch import InputWatch
from sketchwood.workers.kafka.layout import Layout, merge_partitions, shard_stores
from sketchwood.workers.kafka.pulse import Pulse
from sketchwood.workers.kafka.reader import OutOfRangeError, PartitionReader, TopicPartition
from sketchwood.workers.kafka.recovery import RESTART_AND_RESEND, missing_pages
from sketchwood.workers.kafka.replica_disk import Bookmarks, open_replica_disk
from sketchwood.workers.kafka.steady_cut import SteadyCut
from sketchwood.workers.kafka.topics import BrokerError, Topics
from sketchwood.workers.state.disk import DamagedDiskError
from sketchwood.workers.state.replica import Replica

log = logging.getLogger(__name__)

_GATHER_S = 0.05
_LOOK_EVERY_S = 3
_MERGE_EVERY_S = 1
_SKIP_MANIFESTS_S = 5
_REBUILD_AFTER_S, _GIVE_UP_AFTER_S = 3, 20  # of a manifest whose pages are missing


class Follower:
    """Resumes from the disk in `folder`. One thread calls `poll`; any may call `view`."""

    def __init__(self, pipeline: Pipeline, connection: Connection, folder: Path) -> None:
        self._pipeline, self._folder, self._topics = pipeline, folder, Topics(connection)
        self._changelog = aggregate_changelog(pipeline, self._topics, connection.broker)
        self._bookmarks = Bookmarks(shard_stores(pipeline.definitions))
        group = Layout(pipeline.name).offsets_group("query")
        self._reader = PartitionReader(connection, group, "pages")
        # A reader of its own, because a request waits behind an idle fetch.
        self._input_reader = PartitionReader(connection, group)
        self._watch = InputWatch(pipeline, self._topics, self._input_reader)
        self._cut = SteadyCut(pipeline.definitions)
        self._merge = [TopicPartition(Layout(pipeline.name).merge, p) for p in merge_partitions(pipeline)]
        self._merge_ends: dict[TopicPartition, int] = {}
        self._looked_at = self._merge_looked_at = self._merge_grew_at = time.monotonic()
        self.records_read = 0
        try:
            self._start(afresh=False)
        except DamagedDiskError as error:
            self._rebuild(error)

    def poll(self, idle_s: float) -> None:
        try:
            self._poll(idle_s)
        except DamagedDiskError as error:
            if not self._may_rebuild:
                raise
            self._rebuild(error)

    def view(self) -> GlobalView:
        return self._watch.view()

    def pulse(self) -> Pulse:
        return self._watch.pulse(time.monotonic() - self._merge_grew_at)

    def close(self) -> None:
        self._reader.close()
        self._input_reader.close()
        self._disk.close()

    def _start(self, *, afresh: bool) -> None:
        self.ready = False
        self._disk = open_replica_disk(self._folder, self._changelog, afresh=afresh)
        self._replica = Replica(self._pipeline.definitions, self._disk)
        positions = self._bookmarks.resume(self._disk)
        self._may_rebuild = any(positions.values())  # not a disk that has just been built
        starts, self._unread = {}, {}
        for partition, position in positions.items():
            tp = TopicPartition(self._changelog.name, partition)
            first, end = self._reader.bounds(tp)
            if position > end:
                raise DamagedDiskError("the query role's disk is ahead of its changelog")
            starts[tp] = max(first, position)
            if starts[tp] < end:
                self._unread[tp] = end
        self._reader.assign(starts)
        self._verified_at = time.monotonic()

    def _rebuild(self, cause: DamagedDiskError) -> None:
        log.warning("%s. Rebuilding the query role's disk from the changelog.", cause)
        self._start(afresh=True)

    def _poll(self, idle_s: float) -> None:
        if self._disk.damage:
            raise self._disk.damage
        try:
            lot = self._reader.read(RECORDS_AT_ONCE, _GATHER_S, _GATHER_S if self._cut.is_waiting else idle_s)
        except OutOfRangeError as error:
            raise LostDataError(
                f'topic "{self._changelog.name}" has lost records. {RESTART_AND_RESEND}'
            ) from error
        now = time.monotonic()
        self._check_topic(now)
        self._look_at_merge(now)
        for fetched in lot:
            self._replica.apply(changes_in(fetched), self._bookmarks.at(fetched.tp.partition, fetched.end))
            self.records_read += len(fetched.records)
            if fetched.end >= self._unread.get(fetched.tp, 0):
                self._unread.pop(fetched.tp, None)
        if self._unread:
            self._verified_at = now
            return
        backlog = sum(self._reader.ends[fetched.tp] - fetched.end for fetched in lot)
        # Checking manifests that later ones have replaced would only add to a backlog.
        if not self.ready or backlog < RECORDS_AT_ONCE or now - self._verified_at > _SKIP_MANIFESTS_S:
            self._publish(now)

    def _publish(self, now: float) -> None:
        self._replica.publish()
        unverified = self._replica.unverified
        if self.ready or not unverified:
            self._watch.update(self._cut.of(self._replica.stores, now))
        if not unverified:
            self._verified_at = now
            if not (self.ready or self._watch.in_doubt or self._cut.is_waiting):
                self._replica.drop_stale_keys()
                self.ready = self._may_rebuild = True
        elif not self._reader.behind:
            if self._may_rebuild and now - self._verified_at > _REBUILD_AFTER_S:
                raise DamagedDiskError(f"{unverified[0]}: stored pages are missing")
            if now - self._verified_at > _GIVE_UP_AFTER_S:
                raise LostDataError(missing_pages(self._pipeline, unverified[0]))

    def _look_at_merge(self, now: float) -> None:
        """Its growth tells a stopped aggregator from a stopped ingest."""
        if now - self._merge_looked_at > _MERGE_EVERY_S:
            self._merge_looked_at = now
            with suppress(BrokerError):
                ends = self._input_reader.edges(self._merge, latest=True)
                if any(end > self._merge_ends.get(tp, end) for tp, end in ends.items()):
                    self._merge_grew_at = now
                self._merge_ends = ends

    def _check_topic(self, now: float) -> None:
        if now - self._looked_at > _LOOK_EVERY_S:
            self._looked_at = now
            with suppress(BrokerError):
                if self._topics.is_gone(self._changelog):
                    raise LostDataError(
                        f'topic "{self._changelog.name}" was deleted. Start the workers again, and if '
                        "queries then ask for it, run `sketchwood resend`."
                    )
