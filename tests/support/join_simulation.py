"""The simulation, for one model with late labels and one learner. Each input partition has a slot."""

import numpy as np

from sketchwood.schemas.duration import SECOND
from sketchwood.workers.agents.ingest import Arrival, Source, restore_task
from tests.support.simulated_kafka import Log
from tests.support.simulation import NOW, Aggregator, Worker, World


class Forwarder(Worker):
    def restore_tasks(self, writer):
        is_labels, partition = divmod(self.slot, self.world.each)
        side = self.world.model.sides[is_labels]
        return [restore_task(side, Source(partition, self.world.each), self.journal, 0, writer)]

    def read(self):
        (task,), rows = self.tasks, self.world.partitions[self.slot]
        end = len(rows) if self.last else min(len(rows), task.offset + self.random.randint(0, len(rows) // 8))
        task.receive(Arrival(rows.take(np.arange(task.offset, end)), end), self.world.now)
        task.is_idle = end == len(rows)


class Joiner(Worker):
    def restore_tasks(self, writer):
        return [restore_task(self.world.model, Source(0, 1), self.journal, 0, writer)]

    def read(self):
        """A checkpoint may come at any step of a release."""
        (task,), log = self.tasks, self.world.join
        for offset, _, value in () if task.is_busy else log.between(task.offset, log.end):
            task.receive_forwarded(offset, NOW + offset * SECOND // 10, value)
        steps = self.random.randint(0, 12)
        while task.is_busy and (self.last or (steps := steps - 1) >= 0):
            task.work()
        self.world.seen["checkpoint amid work"] += task.is_busy


class JoinWorld(World):
    """`partitions` has the rows' and then as many of the labels'."""

    def __init__(self, pipeline, partitions, seed):
        super().__init__(pipeline, partitions, seed)
        (self.model,), self.each, self.join = pipeline.definitions, len(partitions) // 2, Log()
        self.slots = [*((Forwarder, n) for n in range(len(partitions))), (Joiner, 0), (Aggregator, 0)]
        self.changelogs = {slot: Log() for slot in self.slots}
        self._unlucky = self.random.choice([(Joiner, 0), self.random.choice(self.slots)])

    def finish(self):
        """Returns the join's task. Heartbeats go on until it has stopped waiting for more."""
        for slot in 8 * list(range(len(self.partitions))):
            Forwarder(self, slot, last=True).run_to_its_end()
        return self.join_all()

    def join_all(self):
        for _ in range(2):  # the first may restore in the middle of a release
            (worker := Joiner(self, 0, last=True)).run_to_its_end()
        self.aggregate_all()
        return worker.tasks[0]
