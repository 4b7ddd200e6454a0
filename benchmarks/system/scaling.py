"""What more workers gain, and what more partitions cost."""

from collections import Counter
from contextlib import closing

from benchmarks.reference.job import Job
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.rig import ALL_ROLES, rig_for
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition


def workers(options, broker):
    print_header("Workers", "Events", "Events a second", "Events a CPU-second", "CPU s of each")
    for roles in [ALL_ROLES], [ALL_ROLES, ["ingest"]]:
        with rig_for(Job(), broker, roles) as rig:
            wall_s, cpu_s = rig.burst(options.events)
        rates = (f"{options.events / seconds:,.0f}" for seconds in (1, wall_s, sum(cpu_s)))
        print_row(len(roles), *rates, ", ".join(f"{seconds:.1f}" for seconds in cpu_s))


def partitions(options, broker):
    cpu = "Ingest µs", "Aggregator µs", "Query role µs", "Aggregator's share"
    print_header("Partitions", *cpu, "Ingest changelog bytes", "Merge bytes", "Aggregator changelog bytes")
    for count in options.partitions:
        with (
            rig_for(Job(partitions=count), broker, [["query"], ["ingest"], ["aggregate"]]) as rig,
            closing(Meter(rig.cluster)) as meter,
        ):
            query, ingest, aggregate = rig.burst(options.events, meanwhile=meter.read).cpu_s
            print_row(
                count,
                *(f"{seconds / options.events * 1e6:.2f}" for seconds in (ingest, aggregate, query)),
                f"{aggregate / (query + ingest + aggregate):.0%}",
                *(f"{size / options.events:.1f}" for size in meter.totals()),
            )


class Meter:
    """Adds up the keys and values written to a pipeline's own topics, as they come and before compaction."""

    def __init__(self, cluster):
        layout = Layout(cluster.name)
        self._topics = layout.changelog("ingest"), layout.merge, layout.changelog("aggregate")
        self._sizes = Counter()
        self._reader = PartitionReader(Connection(cluster.broker), cluster.name)
        places = [
            TopicPartition(t, p) for t in self._topics for p in range(cluster.topics.find(t).partitions)
        ]
        self._reader.assign({place: self._reader.bounds(place)[1] for place in places})

    def read(self):
        for place, records, _ in self._reader.read(100_000, 0.1):
            self._sizes[place.topic] += sum(len(r.key() or b"") + len(r.value() or b"") for r in records)

    def totals(self):
        self.read()
        while self._reader.behind:
            self.read()
        return [self._sizes[topic] for topic in self._topics]

    def close(self):
        self._reader.close()
