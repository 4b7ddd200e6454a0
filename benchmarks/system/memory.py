"""A worker's peak memory as events and groups grow."""

from confluent_kafka import OFFSET_END, TopicPartition

from benchmarks.reference.job import Job
from benchmarks.reference.processes import peak_mb
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.rig import rig_for

_LARGEST_STEP = 5_000_000  # the broker holds one step of the input at a time


def over_events(options, broker):
    _grow(Job(keep=options.keep), options.events, broker)


def over_groups(options, broker):
    _grow(Job(sites=options.groups, keep=options.keep), options.events, broker)


def _grow(job, events, broker):
    print_header("Groups", "Events so far", "Peak MB so far", "Events a CPU-second")
    steps = max(2, -(-events // _LARGEST_STEP))
    with rig_for(job, broker) as rig:
        (worker,) = rig.workers
        for step in range(1, steps + 1):
            (cpu_s,) = rig.burst(events // steps).cpu_s
            figures = job.sites, events * step // steps, peak_mb(worker.process), events / steps / cpu_s
            print_row(*(f"{figure:,.0f}" for figure in figures))
            read = [TopicPartition(rig.topic, partition, OFFSET_END) for partition in range(job.partitions)]
            for deletion in rig.cluster.topics.admin.delete_records(read).values():
                deletion.result()
