"""The peer that keeps nothing: confluent-kafka, msgspec, DataSketches and River's Hoeffding tree by hand."""

import sys
from collections import defaultdict
from operator import attrgetter

import datasketches
import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from river.tree import HoeffdingTreeClassifier

from benchmarks.reference.job import Job


def new_cell():
    return (
        datasketches.update_theta_sketch(12),
        datasketches.kll_doubles_sketch(200),
        datasketches.frequent_strings_sketch(10),
    )


def main(job, broker, topic):
    fields = [(name, float if kind == "number" else str) for name, kind in job.fields.items()]
    decode = (
        getattr(msgspec, job.format)
        .Decoder(msgspec.defstruct("Event", [("ts", int), *fields], gc=False))
        .decode
    )
    names, features_of = list(job.features), attrgetter(*job.features)
    consumer = Consumer({"bootstrap.servers": broker, "group.id": topic, "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(job.partitions)])
    cells, tree = defaultdict(new_cell), HoeffdingTreeClassifier()
    sketches, model = job.sketches, job.model
    seen = right = 0
    while seen < job.events:
        messages = consumer.consume(10_000, 0.1)
        for message in messages:
            event = decode(message.value())
            if sketches:
                users, amounts, items = cells[event.ts // 60_000, event.site]
                users.update(event.user)
                amounts.update(event.amount)
                items.update(event.item)
            if model:
                row = dict(zip(names, features_of(event)))  # noqa: B905 - the check would slow the peer
                right += tree.predict_one(row) == event.label
                tree.learn_one(row, event.label)
        seen += len(messages)
    consumer.close()
    print(right / seen if model else "")


if __name__ == "__main__":
    main(msgspec.json.decode(sys.argv[1], type=Job), *sys.argv[2:])
