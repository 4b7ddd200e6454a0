"""The inputs and the table of docs/sizing.md: `python -m benchmarks.sizing --rate N`."""

import argparse
import math
import time
from itertools import islice
from typing import NamedTuple

import numpy as np
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.reference.bench import cluster_for, unique_name
from benchmarks.reference.job import Job
from sketchwood.workers.kafka.aggregate import AggregateJob
from sketchwood.workers.state.pacer import UNSAVED_LIMIT
from tests.support.broker import real_broker
from tests.support.web import call

ROLES = ("ingest", "aggregate", "query")
BACKLOG, STEADY_RATE, STEADY_S, IDLE_S = 800_000, 10_000, 30, 8  # the backlog fills every cell's sketches
INTERVAL_S, BUCKET_S, BUCKETS_KEPT, BUSY_SHARE = 2, 60, 24 * 60, 0.5
SCALES = {10_000: 2, 1_000_000: 10, 10_000_000: 30, 100_000_000: 60}  # events a second: checkpoint interval
METRICS = (
    "process_cpu_seconds_total",
    "sketchwood_written_bytes_total",
    "sketchwood_checkpoints_total",
    "process_resident_memory_bytes",
)


class Use(NamedTuple):
    """Of one role's process, each second."""

    cores: float
    written: float
    checkpoints: float
    memory: float


def use_during(workers, work):
    def read(worker):
        families = text_string_to_metric_families(call(worker.url, "/metrics").body.decode())
        found = {sample.name: sample.value for family in families for sample in family.samples}
        return np.array([found.get(name, 0) for name in METRICS])

    before, started = [read(worker) for worker in workers], time.monotonic()
    work()
    after, seconds = [read(worker) for worker in workers], time.monotonic() - started
    return [Use(*(end - start)[:3] / seconds, end[3]) for start, end in zip(before, after, strict=True)]


def measure(job, broker, topic):
    records, producer = list(job.records()), Producer({"bootstrap.servers": broker, "linger.ms": 20})
    unsent = enumerate(records)

    def send(count):
        for number, record in islice(unsent, count):
            producer.produce(topic, record, partition=number % job.partitions)
        producer.flush()

    def steadily():
        started = time.monotonic()
        for tenth in range(1, STEADY_S * 10 + 1):
            send(STEADY_RATE // 10)
            time.sleep(max(0, started + tenth / 10 - time.monotonic()))

    with cluster_for(job, broker, topic) as cluster:
        cluster.define(cluster.file.read_text().replace('every = "1m"', 'every = "1h"'))
        cluster.topics.ensure(topic, job.partitions)
        for _ in range(BACKLOG // 50_000):
            send(50_000)
        workers = [cluster.start("--role", role, quick=False) for role in ROLES]
        cluster.until(
            lambda: time.sleep(1) or cluster.client(workers[2]).describe("tree")["seen"] == BACKLOG, 600
        )
        time.sleep(2 * INTERVAL_S)
        busy = use_during(workers, steadily)
        cluster.until(
            lambda: time.sleep(1) or cluster.client(workers[2]).describe("tree")["seen"] == job.events
        )
        time.sleep(2 * INTERVAL_S)
        idle = use_during(workers, lambda: time.sleep(IDLE_S))
        client = cluster.client()
        with client.backend.open_view() as view:
            cell = np.mean([len(cell.data) for cell in view.cells(*client.pipeline.rollups_of("events"))])
    return idle, busy, cell, np.mean([len(record) for record in records[:10_000]])


def report(job, rate, idle, busy, cell, event):
    checkpoints = busy[0].checkpoints * job.partitions
    ingest = max(0, busy[0].cores - idle[0].cores - STEADY_RATE / rate) / checkpoints
    aggregate = (busy[1].cores - idle[1].cores) / checkpoints
    written = (busy[0].written + busy[1].written) / checkpoints
    print("| Input | | Measured |\n|---|---|--:|")
    print(f"| Events a CPU-second | *r* | {rate:,} |")
    print(f"| An event | *e* | {event:.0f} B |")
    print(f"| A full cell | *c* | {cell / 1e3:.0f} kB |")
    print(f"| A partition's checkpoint: ingest's CPU | *i* | {ingest:.3f} s |")
    print(f"| A partition's checkpoint: the aggregator's CPU | *a* | {aggregate:.3f} s |")
    print(f"| A partition's checkpoint: snapshots and changelogs | *w* | {size(written)} |")
    print(f"| Memory: {', '.join(ROLES)} | | {', '.join(f'{use.memory / 1e6:.0f}' for use in busy)} MB |\n")
    columns = []
    for events, interval_s in SCALES.items():
        pace = 1 / interval_s + 1 / BUCKET_S  # a checkpoint that spans two buckets writes both
        workers = math.ceil(events / (BUSY_SHARE * rate))
        partitions = max(job.partitions, workers)
        merges = max(
            min(workers, 1 / AggregateJob.share_of_interval), partitions * job.sites * cell / UNSAVED_LIMIT
        )
        state = BUCKETS_KEPT * job.sites * cell
        columns.append(
            {
                "Events a second": f"{events:,}",
                "Checkpoint interval": f"{interval_s} s",
                "Partitions": f"{partitions:,}",
                "Ingest workers": f"{workers:,}",
                "Ingest's busy cores": f"{events / rate + partitions * ingest * pace:,.1f}",
                "Ingest's memory, all workers": size(workers * busy[0].memory),
                "The aggregator's busy cores": f"{partitions * aggregate * pace * merges:,.2f}",
                "Input, a second": size(events * event),
                "Snapshots and changelogs, a second": size(partitions * written * pace),
                "Ingest's disk, each worker": size(state * partitions / workers),
                "The aggregator's disk": size(state * (partitions + 1)),
                "A query replica's disk": size(state),
            }
        )
    for number, row in enumerate(columns[0]):
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")
        if number == 0:
            print("|---|" + "--:|" * len(columns))


def size(count):
    unit, scale = next(
        (unit, scale) for unit, scale in {"TB": 1e12, "GB": 1e9, "MB": 1e6}.items() if count >= scale
    )
    return f"{count / scale:.{count < 10 * scale:d}f} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rate", type=int, required=True, help="events a CPU-second, from benchmarks.reference"
    )
    rate, job = parser.parse_args().rate, Job(BACKLOG + STEADY_RATE * STEADY_S)
    with real_broker() as broker, unique_name(broker) as topic:
        report(job, rate, *measure(job, broker, topic))


if __name__ == "__main__":
    main()
