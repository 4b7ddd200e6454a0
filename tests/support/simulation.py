"""The real engine on a make-believe Kafka, under a seeded schedule of faults.

Several owners of the same partition may run at once, as frozen workers that wake up do. Any of them may
die between any two writes. Unacknowledged changelog writes land in any order, or never. Each owner has
a clock of its own, and `resend` runs at any moment.
"""

import random
from bisect import bisect_left
from collections import defaultdict
from types import coroutine

import numpy as np

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.schemas.snapshots import Snapshot, encode_snapshots
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from sketchwood.workers.agents.ingest.task import STATE_FORMAT
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import checkpoint
from sketchwood.workers.state.replica import Replica
from sketchwood.workers.state.store import StateStore

NOW = 1_800_000_000 * 10**6


class MemoryDisk:
    def __init__(self, values=(), position=0):
        self.values = dict(values)
        self.position = position
        self._sorted = None

    def keys(self, start, end):
        self._sorted = self._sorted or sorted(self.values)
        return iter(self._sorted[bisect_left(self._sorted, start) : bisect_left(self._sorted, end)])

    def get(self, key):
        return self.values[key]

    def apply(self, changes):
        self._sorted = None
        for key, value in changes:
            if value is None:
                self.values.pop(key, None)
            else:
                self.values[key] = value

    def frozen(self):
        return MemoryDisk(self.values, self.position)


class Changelog:
    def __init__(self):
        self.records = {}  # by offset
        self.end = 0
        self.left_disks = [MemoryDisk()]

    def append(self, key, value):
        self.records[self.end] = key, value
        self.end += 1

    def between(self, start, end):
        return [record for offset, record in self.records.items() if start <= offset < end]

    def compact(self, below, drop_tombstones):
        last = {key: offset for offset, (key, _) in self.records.items()}
        self.records = {
            offset: (key, value)
            for offset, (key, value) in self.records.items()
            if offset >= below or (last[key] == offset and not (value is None and drop_tombstones))
        }

    def live(self):
        disk = MemoryDisk()
        disk.apply(self.records.values())
        return disk.values


class Owner:
    """One tenure of a slot, and the journal that its tasks write to."""

    def __init__(self, world, changelog, restore, read):
        self.world, self.changelog, self.read = world, changelog, read
        self._disk = world.random.choice(changelog.left_disks).frozen()
        self._disk.apply(changelog.between(self._disk.position, changelog.end))
        self._disk.position = self.position = changelog.end
        self.puts, self.sends, self.acknowledged = [], [], []
        self.checkpointing = None
        self.skew = world.random.randint(-world.skew, world.skew)
        self.tasks = restore(self, world.random.randbytes(8))

    def disk(self, slot):
        return self._disk

    def put(self, slot, key, value):
        self.puts.append((key, value))

    def send_to_aggregator(self, definition_id, record):
        self.sends.append((definition_id, record))

    def publish(self, topic, outputs):
        self.world.published[topic] += outputs

    async def make_room(self):
        if self.world.random.random() < 0.1:
            await self.flush()

    @coroutine
    def flush(self):
        while self.puts or self.sends:
            yield
        self._disk.apply(self.acknowledged)
        self._disk.position, self.acknowledged = self.position, []

    def step(self):
        chance = self.world.random
        if self.checkpointing is None:
            self.read(self.tasks)
            if chance.random() < 0.6:
                self.begin_checkpoint(final=chance.random() < 0.5)
            return
        chance.shuffle(self.puts)
        for _ in range(chance.randint(0, len(self.puts))):
            self.acknowledged.append(self.puts.pop())
            self.position += self.position == self.changelog.end
            self.changelog.append(*self.acknowledged[-1])
        delivered = chance.randint(0, len(self.sends))
        self.world.merge += self.sends[:delivered]
        del self.sends[:delivered]
        try:
            self.checkpointing.send(None)
        except StopIteration:
            self.checkpointing = None

    def begin_checkpoint(self, final):
        self.checkpointing = self.world.protocol(self.tasks, self, self.world.now + self.skew, final=final)
        try:
            self.checkpointing.send(None)
        except StopIteration:
            self.checkpointing = None

    def die(self):
        if self.checkpointing:
            self.checkpointing.close()
        self.changelog.left_disks.append(self._disk.frozen())


class World:
    """`partitions` has a `Batch` for each. Slot "merge" is the aggregator's; the others are partitions.

    The time starts at `now` and gains `tick` at each step. An owner's clock is up to `skew` off.
    """

    def __init__(self, pipeline, partitions, seed, protocol=checkpoint, *, now=NOW, tick=0, skew=0):
        self.now, self.tick, self.skew = now, tick, skew
        self.pipeline, self.partitions, self.protocol = pipeline, partitions, protocol
        self.random = random.Random(seed)
        self.merge = []
        self.published = defaultdict(list)
        self.changelogs = defaultdict(Changelog)
        self.owners = []
        self.restart_replica()

    def restart_replica(self):
        self.replica, self._replicated = Replica(self.pipeline.definitions, MemoryDisk()), 0

    def view(self):
        return GlobalView(self.replica.stores, self.now)

    def suffer(self, steps, check):
        """`check(view)` is called whenever the replica has read."""
        slots = [*range(len(self.partitions)), "merge"]
        for _ in range(steps):
            roll = self.random.random()
            self.now += self.tick
            if roll < 0.05 or not self.owners:
                self.owners.append(self.take_over(self.random.choice(slots)))
            elif roll < 0.08 or len(self.owners) > 7:
                self.owners.pop(self.random.randrange(len(self.owners))).die()
            elif roll < 0.10:
                log = self.changelogs[self.random.choice(slots)]
                log.compact(self.random.randint(0, log.end), drop_tombstones=self.random.random() < 0.5)
            elif roll < 0.105:
                self.restart_replica()
            elif roll < 0.11:
                self.resend(self.random.choice(slots[:-1]))
            elif roll < 0.15:
                self.replicate(self.random.randint(self._replicated, self.changelogs["merge"].end))
                check(self.view())
            else:
                self.random.choice(self.owners).step()

    def finish(self, partitions=None):
        """New owners read to the end, undisturbed. Returns the ingest tasks."""
        for owner in self.owners:
            owner.die()
        tasks = []
        for slot in [*(partitions or range(len(self.partitions))), "merge"]:
            owner = self.take_over(slot)
            owner.read(owner.tasks, everything=True)
            owner.begin_checkpoint(final=True)
            while owner.checkpointing:
                owner.step()
            tasks += owner.tasks if slot != "merge" else []
        self.replicate(self.changelogs["merge"].end)
        return tasks

    def resend(self, partition):
        """Every rollup's cells again, as the command sends them."""
        disk = MemoryDisk(self.changelogs[partition].live())
        for definition in self.pipeline.definitions:
            store = StateStore(disk, keys.store_key(definition.id, partition))
            if not (isinstance(definition, RollupDefinition) and (manifest := store.manifest)):
                continue
            assert store.is_whole()
            cells = (Snapshot(c, v.rows, store.data(c, v)) for c, v in store.live_between(keys.CELLS))
            writer, state = self.random.randbytes(8), STATE_FORMAT.decode(manifest.state)
            records = encode_snapshots(
                cells, partition=partition, topic_id="", offset=manifest.offset, writer=writer, opening=True
            )
            source = Source(partition, len(self.partitions))
            report = state.progress(
                source, since=0, offset=manifest.offset, horizon=manifest.horizon, sent_at=self.now
            )
            self.merge += [(definition.id, record) for record in (*records, report)]

    def replicate(self, end):
        self.replica.apply(self.changelogs["merge"].between(self._replicated, end))
        self.replica.publish()
        self._replicated = end

    def take_over(self, slot):
        definitions = self.pipeline.definitions

        def restore(journal, writer):
            if slot == "merge":
                return [restore_aggregate(d, journal, 0, writer) for d in definitions]
            return [
                restore_task(d, Source(slot, len(self.partitions)), journal, 0, writer) for d in definitions
            ]

        def read(tasks, everything=False):
            size = len(self.merge if slot == "merge" else self.partitions[slot])
            start = min(task.offset for task in tasks)
            end = size if everything else min(size, start + self.random.randint(0, max(size // 6, 30)))
            for task in tasks:
                if slot == "merge":
                    self._read_merge(task, start, end)
                else:
                    task.receive(Arrival(self.partitions[slot].take(np.arange(start, end)), end), self.now)

        return Owner(self, self.changelogs[slot], restore, read)

    def _read_merge(self, task, start, end):
        for offset in range(start, end):
            if self.merge[offset][0] == task.definition.id:
                task.receive(offset, self.merge[offset][1])
        task.offset = max(task.offset, end)
