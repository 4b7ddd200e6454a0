"""Runs a job on the slots that its group gives this worker."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple

from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.input.records.registry import RegistryUnavailableError
from sketchwood.workers.kafka.compaction import GapLookupError
from sketchwood.workers.kafka.faust.membership import FaustMembership
from sketchwood.workers.kafka.job import Job, T
from sketchwood.workers.kafka.journal import KafkaJournal
from sketchwood.workers.kafka.ownership import GroupMembership
from sketchwood.workers.kafka.reader import Fetched, OutOfRangeError, PartitionReader, TopicPartition
from sketchwood.workers.kafka.slots import Slots
from sketchwood.workers.kafka.status import PartitionStatus, Phase, RoleStatus
from sketchwood.workers.kafka.topics import BrokerError, Topic
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.pacer import Pacer

log = logging.getLogger(__name__)

_TICK_S = 0.25
_LONGEST_IDLE_S = 1.0  # a rebalance or a stop waits for it
_PAUSE_S = 3.0
_LAST_CHECKPOINT_S = 45
_RECOVERY_STALL_S = 3.0


class Delivery(NamedTuple):
    """Sent even when nothing was fetched, so that an idle agent still checkpoints and reports."""

    number: int
    fetched: list[Fetched]


class Role(Generic[T]):
    """joining -(assigned)-> recovering -(Faust has read the changelog)-> positioning -> running.

    A rebalance leads back to joining. New partitions, or a break in the records, lead back to positioning.
    """

    def __init__(self, job: Job[T], changelog: Topic) -> None:
        self.job = job
        settings = job.settings
        self._group: GroupMembership[Delivery] = FaustMembership(
            job.layout, job.role, changelog, settings, self
        )
        self.journal = KafkaJournal(
            settings.connection, self._group.tables, changelog.name, job.layout.merge, job.largest_records
        )
        self.slots = Slots(job, changelog, self._group.tables, self.journal)
        interval_s = settings.checkpoint_interval_s * job.share_of_interval
        self.pacer = Pacer(interval_s, time.monotonic(), job.unsaved_limit)
        self.phase: Phase = "joining"
        self.status = RoleStatus(job.role, self.phase)  # any thread may read it, and `progressed_at`
        self.progressed_at = self._assigned_at = time.monotonic()
        self._reader = PartitionReader(
            settings.connection, job.layout.offsets_group(job.role), job.fetching, is_prompt=job.is_prompt
        )
        self._working = asyncio.Lock()  # held by whoever touches the tasks
        self._sent = self._expected = 0
        self._taken = asyncio.Event()
        self._behind = self._is_busy = self._has_new_partitions = False
        self._checkpointed: dict[TopicPartition, int] = {}
        self._paused: dict[TopicPartition, Fetched] = {}  # with the records that could not be read yet
        self._failure: asyncio.Future[None] = asyncio.Future()

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set, and then checkpoint and leave the group; or until something fails."""
        loops = (self._group.run, self._feed, self._observe, self._retry_paused)
        running = [asyncio.ensure_future(self._guarded(loop)) for loop in loops]
        stopping: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
        try:
            await asyncio.wait([self._failure, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not self._failure.done():
                try:
                    await asyncio.wait_for(self._hand_over(), _LAST_CHECKPOINT_S)
                except TimeoutError:
                    log.warning(
                        "Stopping without a last checkpoint. The next owner reads those records again."
                    )
            if self._failure.done():
                self._failure.result()
        finally:
            self._failure.cancel()
            for task in (*running, stopping):
                task.cancel()
            await self.job.close()
            await self._group.leave()
            self.journal.close()

    async def _observe(self) -> None:
        status, seen = self.status, None
        while True:
            status.phase = self.phase
            status.slots = self._group.owned
            status.records_restored = self._group.tables.records_restored
            status.records_to_restore = self._group.records_to_restore if self.phase == "recovering" else 0
            status.partitions = self._partitions() if self.phase == "running" else []
            if seen != (seen := (self._expected, status.records_restored, self.journal.bytes_written)):
                self.progressed_at = time.monotonic()
            # Faust waits for ever for a last offset that has no record. We read the rest ourselves.
            if time.monotonic() - max(self.progressed_at, self._assigned_at) > _RECOVERY_STALL_S:
                await self.on_recovered()
            await asyncio.sleep(1)

    def _partitions(self) -> list[PartitionStatus]:
        partitions = []
        for tp, offset in self.slots.offsets.items():
            end = max(offset, self._reader.ends.get(tp, 0))
            tallies = self.job.tallies(self.slots.by_partition[tp])
            partitions.append(PartitionStatus(*tp, offset, end, end - offset, tallies))
        return partitions

    async def _guarded(self, step: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        """Faust would log an error and go on without the batch. We stop, and a restart restores."""
        try:
            await step(*arguments)
        except Exception as error:
            self.phase = "joining"
            if not self._failure.done():
                self._failure.set_exception(error)

    async def on_revoked(self) -> None:
        await asyncio.shield(self._hand_over())  # tasks cannot go on from a checkpoint that was cancelled

    async def _hand_over(self) -> None:
        async with self._working:
            was, self.phase = self.phase, "joining"
            if was == "running":
                await self._guarded(self._checkpoint, True)

    async def on_assigned(self) -> None:
        self.phase, self._assigned_at = "recovering", time.monotonic()

    async def on_recovered(self) -> None:
        if self.phase == "recovering":
            self.phase = "positioning"

    async def _feed(self) -> None:
        while not self._failure.done():
            if self.phase == "positioning":
                await self._position()
            elif self.phase == "running":
                await self._fetch()
            else:
                await asyncio.sleep(0.05)

    async def _position(self) -> None:
        async with self._working:
            if not self._is_positioning():
                return
            owned = self._group.owned
            before = self.slots.by_partition.keys()
            try:
                await asyncio.to_thread(self.slots.adopt, owned)
            except BrokerError as error:
                log.warning("%s. Trying again.", error)
                await asyncio.sleep(1)
                return
            if not self._is_positioning():  # a rebalance came meanwhile
                return
            self._reader.assign({p: n for p, n in self.slots.offsets.items() if p not in self._paused})
            if self.slots.by_partition.keys() - before:
                # What came during a handover is read before the first report, and so is no backlog.
                self.pacer.last_ended_s, self._has_new_partitions = time.monotonic(), True
            self._expected = self._sent
            self.phase = "running"
            log.info("The %s role is running, with slots %s.", self.job.role, owned)

    async def _fetch(self) -> None:
        most = self.job.records_at_once
        try:
            # A backlog needs no waiting, so it is read on this thread, whose CPU cache then holds it.
            fetched = self._reader.read(most, 0) if self._behind and not self._is_busy else []
            if not fetched and not self._is_busy:
                fetched = await asyncio.to_thread(self._reader.read, most, *self._waits())
        except OutOfRangeError:
            async with self._working:
                self._reposition()
            return
        backlog = self._reader.backlog if fetched else 0
        self._behind = self._is_busy or backlog > most or (backlog > 0 and self._reader.was_cut_short)
        self._sent += 1
        self._taken.clear()
        await self._group.deliver(Delivery(self._sent - 1, fetched))
        # The agent has the reader until it is done, unless Faust has dropped the delivery.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._taken.wait(), 1)
        async with self._working:
            pass

    def _waits(self) -> tuple[float, float]:
        """How long to gather, and before that to wait for a first record. Waking up is the main cost."""
        due_in = self.pacer.due_in(time.monotonic()) if self._needs_checkpoint else _LONGEST_IDLE_S
        wait_s = min(max(due_in, _TICK_S), _LONGEST_IDLE_S)
        return (_TICK_S, wait_s) if self.job.is_prompt or self._has_new_partitions else (wait_s, 0)

    @property
    def _needs_checkpoint(self) -> bool:
        return self.job.reports_when_idle or self.slots.offsets != self._checkpointed

    async def _retry_paused(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_S)
            for tp, fetched in list(self._paused.items()):
                if await asyncio.to_thread(self.job.can_read, fetched):
                    async with self._working:
                        self._paused.pop(tp, None)
                        self._reposition()

    async def on_event(self, event: Delivery) -> None:
        async with self._working:
            self._taken.set()
            if self.phase == "running" and event.number >= self._expected:
                await self._guarded(self._process, event)
            event.fetched.clear()  # Faust holds on to an event until the next

    async def _process(self, delivery: Delivery) -> None:
        if delivery.number > self._expected:  # Faust empties its queues around a rebalance
            return self._reposition()
        self._expected += 1
        for fetched in delivery.fetched:
            self.status.records_read += len(fetched.records)
            tasks = self.slots.by_partition[fetched.tp]
            for task in tasks:
                task.input_end = self._reader.ends[fetched.tp]
            try:
                await self.job.process(fetched, tasks, self.journal)
            except GapLookupError as error:
                log.warning("%s. Trying again.", error)
                return self._reposition()
            except RegistryUnavailableError as error:
                log.warning("%s Partition %d of %s waits.", error, fetched.tp.partition, fetched.tp.topic)
                self._paused[fetched.tp] = fetched
                self._reposition()
        self._is_busy = self.job.follow_up(self.slots.by_partition, self._is_read_to)
        if self._needs_checkpoint and self._is_checkpoint_due(time.monotonic()):
            await self._checkpoint(False)
        return None

    def _is_checkpoint_due(self, now_s: float) -> bool:
        """Early once new partitions have been read to their ends, since answers are waiting for them."""
        return self.pacer.is_due(self.slots.tasks, now_s, behind=self._behind) or (
            self._has_new_partitions
            and now_s - self.pacer.last_ended_s >= self.job.settings.checkpoint_interval_s / 10
            and all(self._is_read_to(tp, offset) for tp, offset in self.slots.offsets.items())
        )

    async def _checkpoint(self, final: bool) -> None:
        tasks, pacer, self._has_new_partitions = self.slots.tasks, self.pacer, False
        self.job.interval_s = pacer.due_in(pacer.last_ended_s, self._behind) + pacer.last_cost_s
        try:
            # First, so that records of a topic that has been replaced are never stored.
            if await asyncio.to_thread(self.job.look_at_topics, tasks):
                self._reposition()
        except BrokerError as error:
            log.warning("%s. The checkpoint waits.", error)
            return
        started = time.monotonic()
        try:
            if lost := await checkpoint(tasks, self.journal, wall_clock(), final=final):
                log.warning("Another worker has written to slots %s. Restoring them again.", sorted(lost))
                self._reposition()
        except BrokerError:
            with suppress(BrokerError):  # if a topic has just been deleted, this says what to do
                await asyncio.to_thread(self.job.look_at_topics, tasks)
            raise
        if lost:
            self._checkpointed = {}
        elif self._checkpointed != (offsets := self.slots.offsets):
            self._checkpointed = offsets
            self._reader.commit(offsets)
        self.pacer.record(started, time.monotonic())
        status, written = self.status, self.journal.bytes_written
        status.checkpoints += 1
        status.checkpointed_at, status.checkpoint_seconds = time.time(), self.pacer.last_cost_s
        status.checkpoint_bytes, status.bytes_written = written - status.bytes_written, written

    def _is_read_to(self, tp: TopicPartition, offset: int) -> bool:
        """While the job is busy nothing is fetched, so the reader's knowledge is old."""
        return not self._is_busy and tp not in self._paused and self._reader.is_read_to(tp, offset)

    def _is_positioning(self) -> bool:
        return self.phase == "positioning"

    def _reposition(self) -> None:
        if self.phase == "running":
            self.phase = "positioning"
