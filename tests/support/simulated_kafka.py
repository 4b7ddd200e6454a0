"""The parts of Kafka that the checkpoint protocol depends on, moved one step at a time."""

from collections import defaultdict, deque
from types import coroutine

from sketchwood.workers.state.manifest import change_of
from tests.support.memory_disk import MemoryDisk


@coroutine
def pause():
    """Anything may happen here, and the caller may never go on."""
    yield


class Log:
    """One partition of a topic."""

    def __init__(self):
        self.records = {}  # by offset
        self.first = self.end = 0

    def append(self, key, value):
        self.records[self.end] = key, value
        self.end += 1
        return self.end - 1

    def between(self, start, end):
        return [(offset, *self.records[offset]) for offset in range(start, end) if offset in self.records]

    def changes(self, start, end):
        return [change_of(key, value, offset) for offset, key, value in self.between(start, end)]

    def compact(self, below, drop_tombstones):
        last = {key: offset for offset, (key, _) in self.records.items()}
        self.records = {
            offset: (key, value)
            for offset, (key, value) in self.records.items()
            if offset >= below or (last[key] == offset and not (value is None and drop_tombstones))
        }

    def drop(self, below):
        self.first = max(self.first, below)
        self.records = {offset: record for offset, record in self.records.items() if offset >= below}

    def as_disk(self):
        disk = MemoryDisk()
        disk.apply(self.changes(0, self.end))
        return disk


class Producer:
    """Its records reach each log in order, but the logs in any order."""

    def __init__(self, random):
        self._random = random
        self._waiting = defaultdict(deque)
        self.landed = defaultdict(list)  # by log: (key, value, offset)

    @property
    def is_busy(self):
        return any(self._waiting.values())

    def send(self, log, key, value):
        self._waiting[log].append((key, value))

    def unacknowledged(self, log):
        return len(self._waiting[log]) + len(self.landed[log])

    def deliver_some(self):
        for log, waiting in self._waiting.items():
            count = len(waiting) if self._random.random() < 0.7 else self._random.randint(0, len(waiting))
            for _ in range(count):
                record = waiting.popleft()
                self.landed[log].append((*record, log.append(*record)))

    def lose_some(self):
        for waiting in self._waiting.values():
            for _ in range(self._random.randint(0, len(waiting))):
                waiting.pop()

    async def flush(self):
        while self.is_busy:
            await pause()


class SimulatedJournal:
    """One slot's. `disk.position` is the next offset of the changelog that the disk needs."""

    def __init__(self, world, producer, changelog, disk):
        self._world, self._producer, self._changelog, self._disk = world, producer, changelog, disk
        self._merge = world.merge
        self._is_sole_writer = True

    def disk(self, slot):
        return self._disk

    def position(self, slot):
        return self._disk.position + self._producer.unacknowledged(self._changelog)

    def is_sole_writer(self, slot):
        return self._is_sole_writer

    def put(self, slot, key, value):
        self._producer.send(self._changelog, key, value)

    def send_to_aggregator(self, definition_id, shard, record):
        self._producer.send(self._merge[shard], definition_id, record)

    def forward(self, join_topic, partition, record):
        self._producer.send(self._world.join, None, record)

    def publish(self, topic, outputs):
        self._world.published[topic] += outputs

    async def make_room(self):
        if self._world.random.random() < 0.1:
            await self.flush()

    async def flush(self):
        await self._producer.flush()
        landed = self._producer.landed.pop(self._changelog, [])
        for *_, offset in landed:
            self._is_sole_writer &= offset == self._disk.position
            self._disk.position += self._is_sole_writer
        self._disk.apply(change_of(*record) for record in landed)
