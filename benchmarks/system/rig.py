"""Workers that have finished starting, on an empty topic."""

import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from confluent_kafka import Producer

from benchmarks.reference.bench import cluster_for, unique_name, until_counted
from benchmarks.reference.processes import cpu_s
from sketchwood.workers.kafka.layout import Layout

PRIMER = 1024  # events that make workers load their kernels before anything is measured
ALL_ROLES = ()


class Spent(NamedTuple):
    wall_s: float
    cpu_s: list[float]  # a worker each


class Rig:
    def __init__(self, job, cluster, topic):
        self.job, self.cluster, self.topic = job, cluster, topic
        self.workers = cluster.workers
        self.records = job.records()
        self.sent = 0
        self._bursts = Producer(
            {
                "bootstrap.servers": cluster.broker,
                "transactional.id": topic,
                "transaction.timeout.ms": 900_000,
            }
        )
        self._bursts.init_transactions()

    def burst(self, events, **waiting):
        """Shows workers these events all at once, and returns what counting them took."""
        return self.spent_on(self.staged(events, **waiting))

    def staged(self, events, **waiting):
        """Writes events in a transaction. The result commits it, and waits until they are counted."""
        self._bursts.begin_transaction()
        self.job.send(self._bursts, self.topic, islice(self.records, events))
        self.sent += events

        def release():
            self._bursts.commit_transaction()
            until_counted(self.cluster, self.job, self.sent, **waiting)

        return release

    def send_paced(self, records, rate):
        """Returns the time at which each was sent."""
        producer = Producer({"bootstrap.servers": self.cluster.broker, "queue.buffering.max.messages": 0})
        sent, step, started = np.empty(len(records)), max(1, int(rate / 100)), time.monotonic()
        for first in range(0, len(records), step):
            time.sleep(max(0, started + first / rate - time.monotonic()))
            sent[first : first + step] = time.monotonic()
            for number, record in enumerate(records[first : first + step], first):
                producer.produce(self.topic, record, partition=number % self.job.partitions)
            producer.poll(0)
        producer.flush()
        self.sent += len(records)
        return sent

    def spent_on(self, action):
        before, started = [cpu_s(worker.process) for worker in self.workers], time.monotonic()
        action()
        used = [cpu_s(worker.process) - cpu for worker, cpu in zip(self.workers, before, strict=True)]
        return Spent(time.monotonic() - started, used)


@contextmanager
def rig_for(job, broker, roles=(ALL_ROLES,), flags=()):
    """A worker for each entry of `roles`; the first must answer queries. The job's events never run out."""
    with unique_name(broker) as topic, cluster_for(job, broker, topic) as cluster:
        cluster.topics.ensure(topic, job.partitions)
        for own in roles:
            cluster.start(*(f"--role={role}" for role in own), *flags, quick=False)
        ingesting = sum(not own or "ingest" in own for own in roles)
        cluster.until(lambda: _owners(cluster) == ingesting and all(w.is_ready() for w in cluster.workers))
        rig = Rig(replace(job, events=2**62), cluster, topic)
        rig.burst(PRIMER)
        yield rig


def _owners(cluster):
    (request,) = cluster.topics.admin.describe_consumer_groups(
        [Layout(cluster.name).group("ingest")]
    ).values()
    members = [] if request.exception() else request.result().members
    return sum(bool(member.assignment and member.assignment.topic_partitions) for member in members)
