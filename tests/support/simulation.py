"""The real agents, replica and view on a simulated Kafka, under a seeded schedule of faults.

Several workers may run one slot at once, as frozen workers that wake up do. Any of them may die between any
two writes, and what it had not had acknowledged is lost or lands late. Each has a clock of its own, and may
start from a disk that another left long ago. Compaction and `resend` run at any moment.
"""

import random
from collections import Counter, defaultdict

import numpy as np

from sketchwood.schemas.definitions import SHARDS
from sketchwood.schemas.errors import LostDataError
from sketchwood.workers.agents import resend
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.replica import Replica
from sketchwood.workers.state.store import BrokenCheckpointError, StateStore
from tests.support.memory_disk import MemoryDisk
from tests.support.simulated_kafka import Log, Producer, SimulatedJournal, pause

NOW = 1_800_000_000 * 10**6

# How often each comes, in a thousand steps. In the other steps a process goes on.
FAULTS = {
    "take_over": 22,
    "reassign": 6,
    "freeze": 8,
    "crash": 10,
    "compact": 25,
    "restart_replica": 2,
    "resend": 2,
}
LOSSES = {
    "drop_merge_records": 3,
    "recreate_merge_topic": 0.5,
    "lose_aggregate_changelog": 0.5,
    "lose_ingest_changelog": 0.7,
    "resend": 8,
}
_READS_OF_THE_REPLICA = 50


class Process:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.producer = Producer(world.random)
        self.frozen_until = 0
        self._running = self.run()

    @property
    def has_ended(self):
        return self._running is None and not self.producer.is_busy

    def step(self):
        self.producer.deliver_some()
        try:
            if self._running:
                self._running.send(None)
        except StopIteration:
            self._running = None

    def run_to_its_end(self):
        while not self.has_ended:
            self.step()

    def freeze(self):
        self.frozen_until = self.world.steps + self.random.choice([0, 30, 100, 300])

    def crash(self):
        if self._running:
            self._running.close()
        self._running = None
        self.producer.lose_some()

    async def catch_up(self, disk, log):
        """To where the log ends now. Returns whether no offset was missing."""
        end, is_unbroken, offsets = log.end, True, set(log.records)
        while disk.position < end:
            if self.random.random() < 0.05:
                self.freeze()
            await pause()
            stop = end if self.random.random() < 0.5 else self.random.randint(disk.position, end)
            disk.apply(changes := log.changes(disk.position, stop))
            is_unbroken &= len(changes) == stop - disk.position
            if len(changes) < len(offsets.intersection(range(disk.position, stop))):
                self.world.seen["compaction during a restore"] += 1
            disk.position = stop
        return is_unbroken


class Worker(Process):
    """Runs one slot of one role. The `last` reads to the end, checkpoints and stops."""

    def __init__(self, world, slot, *, last=False):
        super().__init__(world)
        self.slot, self.last, self.tasks = slot, last, []
        self.changelog, self.merge = world.changelogs[type(self), slot], world.merge
        self.disk = self.random.choice(world.left_disks[self.changelog]).frozen()
        self.skew = self.random.randint(-world.skew, world.skew)
        self.is_replaced = False

    async def run(self):
        world = self.world
        while await self.restore():
            while True:
                self.read()
                if self.last or self.random.random() < 0.7:
                    final = self.last or self.random.random() < 0.3
                    if await world.protocol(self.tasks, self.journal, world.now + self.skew, final=final):
                        break
                if self.last:
                    return
                await pause()
            world.seen["lost checkpoint"] += 1
            if self.is_replaced and self.random.random() < 0.7:  # or else it has not been told yet
                return

    async def restore(self):
        while True:
            await self.catch_up(self.disk, self.changelog)
            self.journal = SimulatedJournal(self.world, self.producer, self.changelog, self.disk)
            try:
                self.tasks = self.restore_tasks(self.new_writer_id())
            except BrokenCheckpointError:
                if self.disk.position == self.changelog.end:
                    raise
            else:
                return True

    def begin_again(self):
        """It gives the slot up at any point of a checkpoint, and is given it again."""

        async def run_again():
            await self.producer.flush()
            self.producer.landed.clear()
            await self.run()

        if self._running:
            self.crash()
            self._running = run_again()

    def new_writer_id(self):
        return self.random.randbytes(8)

    def crash(self):
        super().crash()
        self.world.left_disks[self.changelog].append(self.disk.frozen())


class IngestWorker(Worker):
    def restore_tasks(self, writer):
        source = Source(self.slot, len(self.world.partitions))
        return [restore_task(d, source, self.journal, 0, writer) for d in self.world.pipeline.definitions]

    def read(self):
        rows, start = self.world.partitions[self.slot], min(task.offset for task in self.tasks)
        end = len(rows) if self.last else min(len(rows), start + self.random.randint(0, len(rows) // 12))
        for task in self.tasks:
            task.receive(Arrival(rows.take(np.arange(start, end)), end), self.world.now)


class Aggregator(Worker):
    def restore_tasks(self, writer):
        definitions = [d for d in self.world.pipeline.definitions if self.slot < d.shards]
        tasks = [restore_aggregate(d, self.slot, self.journal, 0, writer) for d in definitions]
        topic_id = self.world.merge_topic_id
        for task in tasks:
            if task.store.manifest and task.state.merge_topic_id != topic_id:
                task.skip_lost(self.merge[self.slot].first)
            task.state.merge_topic_id = topic_id
        return tasks

    def read(self):
        log = self.merge[self.slot]
        start = min(task.offset for task in self.tasks)
        end = log.end if self.last or self.random.random() < 0.3 else self.random.randint(start, log.end)
        for task in self.tasks:
            if task.offset < log.first:
                task.skip_lost(log.first)
            for offset, key, value in log.between(start, end):
                if key == task.definition.id:
                    task.receive(offset, value)
            task.offset = max(task.offset, end)


class Resend(Process):
    async def run(self):
        world, attempt = self.world, self.random.randbytes(8)
        for definition in world.pipeline.definitions:
            await self.send(definition, resend.announce(definition, attempt, "begin"))
        for partition in range(len(world.partitions)):
            disk, log = MemoryDisk(), world.changelogs[IngestWorker, partition]
            while not await self.catch_up(disk, log):
                pass
            for definition in world.pipeline.definitions:
                if (store := StateStore(disk, keys.partition_store(definition.id, partition))).manifest:
                    await self.send(definition, resend.whole_state(definition, partition, store, attempt, 0))
        for definition in world.pipeline.definitions:
            await self.send(definition, resend.announce(definition, attempt, "end"))

    async def send(self, definition, records):
        for shard, record in records:
            self.producer.send(self.world.merge[shard], definition.id, record)
        await self.producer.flush()


class World:
    """`partitions` has a `Batch` for each. Each partition and each shard has a slot of its own.

    The time starts at `now` and gains `tick` at each step. A worker's clock is up to `skew` off.
    """

    def __init__(self, pipeline, partitions, seed, protocol=checkpoint, *, now=NOW, tick=10**5, skew=0):
        self.now, self.tick, self.skew = now, tick, skew
        self.pipeline, self.partitions, self.protocol = pipeline, partitions, protocol
        self.random = random.Random(seed)
        self.shards = range(max(definition.shards for definition in pipeline.definitions))
        self.slots = [(IngestWorker, n) for n in range(len(partitions))]
        self.slots += [(Aggregator, n) for n in self.shards]
        self._unlucky = self.random.choice(self.slots)  # rare races need many faults in one slot
        self.changelogs = {slot: Log() for slot in self.slots}
        self.left_disks = defaultdict(lambda: [MemoryDisk()])  # by changelog
        self.merge, self.merge_topic_id = [Log() for _ in range(SHARDS)], "first"
        self.published = defaultdict(list)
        self.processes, self.steps = [], 0
        self.has_lost_records = False  # until then, no view may refuse
        self.seen = Counter()  # what has happened, so that a test can tell that it did
        self.restart_replica(lose_disk=True)

    def view(self):
        return GlobalView(self.replica.stores, self.now)

    def suffer(self, steps, check, faults=FAULTS):
        """`check(view)` is called whenever the replica has read."""
        chances = {fault: chance * self.random.choice([0.3, 1, 2]) for fault, chance in faults.items()}
        chances["replicate"] = _READS_OF_THE_REPLICA
        chances["go_on"] = 1000 - sum(chances.values())
        for slot in self.slots:
            self.take_over(slot)
        try:
            for event in self.random.choices(list(chances), chances.values(), k=steps):
                self.now, self.steps = self.now + self.tick, self.steps + 1
                getattr(self, event)()
                if event == "replicate":
                    self._check(check)
        finally:
            self._stop(Process)
            self.processes = []

    def finish(self, partitions=None):
        """New workers read to the end, undisturbed. Returns the ingest tasks."""
        tasks = []
        for partition in partitions or range(len(self.partitions)):
            (worker := IngestWorker(self, partition, last=True)).run_to_its_end()
            tasks += worker.tasks
        self.aggregate_all()
        return tasks

    def aggregate_all(self):
        for shard in self.shards:
            Aggregator(self, shard, last=True).run_to_its_end()
        self.replicate(everything=True)

    def resend_undisturbed(self):
        Resend(self).run_to_its_end()
        self.aggregate_all()

    def go_on(self):
        if awake := [process for process in self.processes if process.frozen_until <= self.steps]:
            (process := self.random.choice(awake)).step()
            if process.has_ended:
                self.processes.remove(process)

    def replicate(self, *, everything=False):
        for shard in self.shards:
            log, start = self.changelogs[Aggregator, shard], self._replicated[shard]
            limit = self.random.choice(
                [log.end, self.random.randint(start, log.end), start + self._replica_pace]
            )
            end = log.end if everything else min(limit, start + 30 * self._replica_pace, log.end)
            self.replica.apply(log.changes(start, end))
            self._replicated[shard] = end
        self.replica.publish()
        if all(self._replicated[shard] == self.changelogs[Aggregator, shard].end for shard in self.shards):
            self.replica.drop_stale_keys()

    def take_over(self, slot=None):
        """Whoever had the slot is frozen for a while, or goes on as if nothing had happened."""
        role, number = slot or self._some_slot()
        for process in self.processes:
            if isinstance(process, role) and process.slot == number:
                if process.is_replaced:
                    process.crash()
                process.is_replaced = True
                process.freeze()
        self.processes.append(role(self, number))

    def reassign(self):
        if workers := [process for process in self.processes if isinstance(process, Worker)]:
            self.random.choice(workers).begin_again()

    def freeze(self):
        if self.processes:
            self.random.choice(self.processes).freeze()

    def crash(self):
        if self.processes:
            (process := self.random.choice(self.processes)).crash()
            if isinstance(process, Worker) and not process.is_replaced and self.random.random() < 0.8:
                self.take_over((type(process), process.slot))

    def compact(self):
        for log in (self.changelogs[self._some_slot()] for _ in range(2)):
            below = self.random.choice([log.end, self.random.randint(0, log.end)])
            log.compact(below, drop_tombstones=self.random.random() < 0.5)

    def restart_replica(self, *, lose_disk=False):
        if lose_disk or self.random.random() < 0.5:
            self._replica_disk, self._replicated = MemoryDisk(), Counter()
        self.replica = Replica(self.pipeline.definitions, self._replica_disk)
        self._replica_pace = self.random.choice([1, 10, 1000])

    def resend(self):
        """An aggregator that has heard nothing yet would take it as a sign of loss."""
        view = self.view()
        if self.has_lost_records or all(view.reports(d).latest for d in self.pipeline.definitions):
            self.processes.append(Resend(self))

    def drop_merge_records(self):
        self.has_lost_records = True
        for log in self.random.sample(self.merge, self.random.randint(1, SHARDS)):
            log.drop(self.random.choice([log.end, self.random.randint(log.first, log.end)]))

    def recreate_merge_topic(self):
        self.merge, self.merge_topic_id = [Log() for _ in self.merge], self.random.randbytes(8).hex()
        self._restart(Worker)

    def lose_aggregate_changelog(self):
        self.changelogs |= {slot: Log() for slot in self.slots if slot[0] is Aggregator}
        self._restart(Aggregator)
        self.restart_replica(lose_disk=True)

    def lose_ingest_changelog(self):
        self.changelogs |= {slot: Log() for slot in self.slots if slot[0] is IngestWorker}
        self._restart(IngestWorker)

    def _some_slot(self):
        return self.random.choice([self._unlucky, self.random.choice(self.slots)])

    def _restart(self, role):
        self.has_lost_records = True
        self._stop(role)
        for slot in self.slots:
            if issubclass(slot[0], role):
                self.take_over(slot)

    def _stop(self, role):
        for process in self.processes:
            if isinstance(process, role):
                process.crash()

    def _check(self, check):
        view = self.view()
        try:
            for definition in self.pipeline.definitions:
                view.coverage(definition)
        except LostDataError:
            assert self.has_lost_records, "a view refused although nothing was lost"
            self.seen["refusal"] += 1
        else:
            check(view)
