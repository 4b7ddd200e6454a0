"""What a worker writes to Kafka, against its input: `python -m benchmarks.writes --help`."""

import argparse
import asyncio
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
from aiokafka.client import AIOKafkaClient
from confluent_kafka import Producer

from benchmarks.reference.job import Job
from benchmarks.reference.tables import print_header, print_row
from benchmarks.reference.written import new_batches, records_of, uncompressed_size
from benchmarks.system.latency import COUNT
from benchmarks.system.rig import rig_for
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.input.records import Decoder
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import own_topics
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition
from tests.support.broker import real_broker
from tests.support.metered import INTERVAL_S, MeteredRun
from tests.support.records import record

INPUT, OFFSETS = "input", "__consumer_offsets"
LATEST_P99_S = 5
_AFTER_TIME = len(b'{"ts":1767225600000')

_ROLLUPS = [
    {"by": by, "every": every, **summaries}
    for by, every in [([], "1m"), ([], "1h"), (["site"], "1m"), (["site"], "1h"), (["label"], "5m")]
    for summaries in [
        {"totals": ["amount"]},
        {"hll": ["user"]},
        {"quantiles": ["amount"], "totals": ["x0"]},
        {"frequent": ["item"]},
        {"distinct": ["user"]},
    ]
] + [
    {"by": ["item"], "every": "1h", "totals": ["amount"]},
    {"by": ["site", "label"], "every": "1m", "totals": ["amount", "x1"]},
    {"by": ["site"], "every": "1d", "weighted": {"item": ["amount"]}},
    {"every": "1h", "sample": ["user", "item", "amount"]},
]
_NUMBERS = [f"x{n}" for n in range(10)]
_MODELS = [
    {"kind": "cvfdt", "features": [*_NUMBERS[:4], "site", "amount"], "label": "label"},
    {"kind": "vfdt", "features": _NUMBERS, "label": "label"},
    {"kind": "vfdt", "features": [*_NUMBERS[4:], "site"], "label": "label"},
    {"kind": "linear", "features": _NUMBERS, "label": "label"},
    {"kind": "linear", "features": ["item", "site", "amount"], "label": "label"},
    {"kind": "kmeans", "features": _NUMBERS, "k": 8},
    {"kind": "kmeans", "features": ["amount", "x0", "x1"], "k": 20},
    {"kind": "pca", "features": _NUMBERS, "k": 3},
    {"kind": "ski_rental", "features": ["amount"], "key": "item", "price": 500},
]


@dataclass(frozen=True)
class BusyJob(Job):
    """The reference job, with 29 more rollups and 9 more models."""

    def pipeline(self, name, topic):
        tables = [("[[streams.events.rollups]]", rollup) for rollup in _ROLLUPS]
        tables += [(f"[models.m{n}]", {"stream": "events", **model}) for n, model in enumerate(_MODELS)]
        return super().pipeline(name, topic) + "".join(
            f"{header}\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())
            for header, table in tables
        )


class Load(NamedTuple):
    job: Job
    limit: float  # times the input


LOADS = {
    "steady": Load(Job(rate=5000), 0.5),
    "trickle": Load(Job(rate=100), 3),
    "busy": Load(BusyJob(rate=500), 10),
}


class Writes(NamedTuple):
    """Bytes by topic. `uncompressed` counts keys, values and headers."""

    appended: Counter
    uncompressed: Counter
    p99_s: float | None = None

    @property
    def ratios(self):
        return [(sizes.total() - sizes[INPUT]) / sizes[INPUT] for sizes in (self.appended, self.uncompressed)]


def simulate(job, preload, settle_s, seconds):
    """The real tasks with no broker, on a simulated clock."""
    run, records = MeteredRun(job.pipeline("bench", "events"), job.partitions), _endless(job)
    decoder, end = Decoder(run.pipeline.stream("events"), None), 0

    def step(events):
        nonlocal end
        values, each = _stamped(islice(records, events), run.now // 1000), events // job.partitions
        run.appended[INPUT] = run.uncompressed[INPUT] = run.uncompressed[INPUT] + sum(map(len, values))
        shares = (values[partition :: job.partitions] for partition in range(job.partitions))
        run.step(*(decoder.decode(list(map(record, s, range(end, end + each)))).batch for s in shares))
        end += each

    for events in [preload] * bool(preload) + [job.rate * INTERVAL_S] * (settle_s // INTERVAL_S):
        step(events)
    run.appended.clear()
    run.uncompressed.clear()
    for _ in range(seconds // INTERVAL_S):
        step(job.rate * INTERVAL_S)
    return Writes(run.appended, run.uncompressed)


def measure(job, preload, settle_s, seconds, broker):
    """One worker with default settings."""
    with rig_for(job, broker) as rig:
        if preload:
            rig.burst(preload)
        return asyncio.run(_Measurement(rig).run(settle_s, seconds))


class _Measurement:
    def __init__(self, rig):
        self._rig, self._name = rig, rig.cluster.name
        names = [rig.topic, OFFSETS, *own_topics(load_pipeline(rig.cluster.file))]
        topics = filter(None, map(rig.cluster.topics.find, names))
        self._partitions = [
            TopicPartition(topic.name, p) for topic in topics for p in range(topic.partitions)
        ]
        self._writes = Writes(Counter(), Counter())

    async def run(self, settle_s, seconds):
        rig, reader = self._rig, PartitionReader(Connection(self._rig.cluster.broker), self._name)
        client = AIOKafkaClient(bootstrap_servers=rig.cluster.broker)
        await client.bootstrap()
        before = reader.edges(self._partitions, latest=True)
        sending = asyncio.ensure_future(asyncio.to_thread(self._send, settle_s + seconds))
        await asyncio.sleep(settle_s)
        offsets = reader.edges(self._partitions, latest=True)
        answering = asyncio.ensure_future(asyncio.to_thread(self._ask, sending))
        while not sending.done():
            await asyncio.sleep(0.5)
            async for topic, batch in new_batches(client, offsets):
                self._count(topic, batch)
        await client.close()
        reader.close()
        sent, (times, covered) = await sending, await answering
        number, partitions = np.arange(settle_s * rig.job.rate, len(sent)), rig.job.partitions
        delays = [
            times[np.searchsorted(covered[:, p], before[rig.topic, p] + own // partitions, "right")]
            - sent[own]
            for p in range(partitions)
            for own in [number[number % partitions == p]]
        ]
        return self._writes._replace(p99_s=np.percentile(np.concatenate(delays), 99))

    def _send(self, seconds):
        """Returns the time at which each event was sent."""
        rig, job = self._rig, self._rig.job
        producer = Producer({"bootstrap.servers": rig.cluster.broker})
        sent, step, started = np.empty(seconds * job.rate), job.rate // 100, time.monotonic()
        for first in range(0, len(sent), step):
            values = list(islice(rig.records, step))
            time.sleep(max(0, started + first / job.rate - time.monotonic()))
            sent[first : first + step] = time.monotonic()
            for number, value in enumerate(_stamped(values, time.time_ns() // 10**6), first):
                producer.produce(rig.topic, value, partition=number % job.partitions)
            producer.poll(0)
        producer.flush()
        rig.sent += len(sent)
        return sent

    def _ask(self, sending):
        """When each answer came, and the offsets that it covered, until one has every event."""
        rig, times, covered, deadline = self._rig, [], [], None
        client = rig.cluster.client(rig.workers[0])
        while True:
            time.sleep(0.1)
            is_sent, answer = sending.done(), client.query(COUNT)
            times.append(time.monotonic())
            covered.append([answer.covers.offsets["events"].get(p, 0) for p in range(rig.job.partitions)])
            if is_sent:
                if answer.rows[0][0] == rig.sent:
                    return np.array(times), np.maximum.accumulate(covered)
                deadline = deadline or times[-1] + 120
                assert times[-1] < deadline, f"{rig.sent} events were sent, and the answer is {answer}"

    def _count(self, topic, batch):
        keys = (each.key or b"" for each in records_of(batch))
        if topic == OFFSETS and not any(self._name.encode() in key for key in keys):
            return
        name = INPUT if topic == self._rig.topic else topic.removeprefix(f"{self._name}.")
        self._writes.appended[name] += len(batch)
        self._writes.uncompressed[name] += uncompressed_size(batch)


def _endless(job):
    return replace(job, events=2**62).records()


def _stamped(values, time_ms):
    start = b'{"ts":%d' % time_ms
    return [start + value[_AFTER_TIME:] for value in values]


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return msgspec.json.encode(value).decode()


def _show(name, load, writes, seconds):
    print(f"\n{name}: {load.job.rate:,} events a second, for {seconds} s\n")
    print_header("Topic", "Appended, kB/s", "Uncompressed, kB/s")
    for topic in sorted(writes.appended, key=lambda topic: (topic != INPUT, topic)):
        print_row(topic, *(f"{sizes[topic] / seconds / 1000:,.1f}" for sizes in writes[:2]))
    print_row(f"Times the input (at most {load.limit})", *(f"{ratio:.2f}" for ratio in writes.ratios))
    if writes.p99_s is not None:
        print(f"\n99% of events showed in answers within {writes.p99_s:.2f} s (at most {LATEST_P99_S}).")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=f"{', '.join(LOADS)}. Default: all")
    parser.add_argument("--seconds", type=int, default=1800, help="1800 includes a store of every learner")
    parser.add_argument("--preload", type=int, default=400_000, help="events that first fill trees' windows")
    parser.add_argument("--settle", type=int, default=60, help="seconds of load before measuring")
    parser.add_argument("--simulated", action="store_true", help="in memory, on a simulated clock")
    options = parser.parse_args()
    if unknown := set(options.loads) - set(LOADS):
        parser.error(f"no load {unknown.pop()}: choose from {', '.join(LOADS)}")
    with nullcontext() if options.simulated else real_broker() as broker:
        for name in options.loads or LOADS:
            arguments = LOADS[name].job, options.preload, options.settle, options.seconds
            writes = simulate(*arguments) if options.simulated else measure(*arguments, broker)
            _show(name, LOADS[name], writes, options.seconds)


if __name__ == "__main__":
    main()
